//! Transactions: `begin`, `commit`, `rollback` and savepoints.

use weir_actors::Account;

use super::interrupt::Interrupt;
use super::{Outcome, Session, Variables, Writes};
use crate::turns::Turn;
use crate::{Error, ErrorKind, Result, sql_state};

const MAX_SAVEPOINTS: usize = 1_000;

/// Where a session stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum TransactionState {
    /// Outside `begin` and `commit`.
    #[default]
    Idle,
    /// After `begin`.
    Open,
    /// After an error in a transaction, which can now only be rolled back.
    Failed,
}

#[derive(Default)]
pub(super) struct Transaction {
    pub state: TransactionState,
    pub writes: Writes,
    /// The turn of a lone statement that has had its table to itself since before it read.
    pub turn: Option<Turn>,
    /// The settings as they were, once one has been changed.
    variables: Option<Variables>,
    savepoints: Vec<(String, Writes, Variables)>,
    account: Option<Account>,
}

impl Session {
    /// Where it stands.
    pub fn transaction_state(&self) -> TransactionState {
        self.transaction.state
    }

    /// Commits what statements have written outside `begin` and `commit`, as they leave it to under [`Then::More`].
    ///
    /// [`Then::More`]: super::Then::More
    pub async fn finish(&mut self) -> Result<()> {
        self.fail_unfinished();
        if self.transaction.state == TransactionState::Idle { self.commit(None).await } else { Ok(()) }
    }

    /// Notes that a statement has failed elsewhere than in [`execute`](Self::execute), as in giving its rows.
    /// What it and those before it wrote is then never applied.
    pub fn fail(&mut self) {
        match self.transaction.state {
            TransactionState::Idle => self.roll_back(),
            _ => self.transaction.state = TransactionState::Failed,
        }
    }

    pub(super) fn begin(&mut self, is_read_only: Option<bool>) -> Result<Outcome> {
        if self.transaction.state == TransactionState::Open {
            self.warn("there is already a transaction in progress");
        }
        self.transaction.state = TransactionState::Open;
        self.set_read_only(is_read_only, false).map(|()| Outcome::done("BEGIN"))
    }

    pub(super) fn set_read_only(&mut self, is_read_only: Option<bool>, is_default: bool) -> Result<()> {
        let name = if is_default { "default_transaction_read_only" } else { "transaction_read_only" };
        is_read_only.map_or(Ok(()), |is_on| self.variables_mut().set(name, Some(&is_on.to_string()), !is_default))
    }

    /// `commit`, or `rollback`.
    pub(super) async fn end(&mut self, commits: bool, interrupt: &mut Interrupt) -> Result<Outcome> {
        if self.transaction.state == TransactionState::Idle {
            self.warn("there is no transaction in progress");
        }
        if commits && self.transaction.state != TransactionState::Failed {
            return self.commit(Some(interrupt)).await.map(|()| Outcome::done("COMMIT"));
        }
        self.roll_back();
        Ok(Outcome::done("ROLLBACK"))
    }

    /// Ends the transaction, whether or not its writes can be applied.
    pub(super) async fn commit(&mut self, interrupt: Option<&mut Interrupt>) -> Result<()> {
        let Transaction { writes, turn, variables, account: _account, .. } = std::mem::take(&mut self.transaction);
        let (runtime, is_empty) = (&self.runtime, writes.is_empty());
        let applied = async {
            let turns = match (turn, interrupt) {
                (Some(turn), _) => vec![turn],
                (None, Some(interrupt)) => interrupt.race(writes.take_turns(runtime)).await?,
                (None, None) => writes.take_turns(runtime).await?,
            };
            writes.apply(runtime, turns).await
        };
        let outcome =
            if is_empty { Ok(()) } else { Box::pin(applied).await.map(|epoch| self.written_at = Some(epoch.0)) };
        match (variables, &outcome) {
            (Some(before), Err(_)) => self.variables = before,
            (Some(_), Ok(())) => self.variables.end_transaction(),
            (None, _) => {}
        }
        outcome
    }

    pub(super) fn roll_back(&mut self) {
        if let Some(before) = std::mem::take(&mut self.transaction).variables {
            self.variables = before;
        }
    }

    pub(super) fn savepoint(&mut self, name: &str) -> Result<Outcome> {
        self.check_in_block("savepoint")?;
        if self.transaction.savepoints.len() == MAX_SAVEPOINTS {
            return Err(Error::new(ErrorKind::TooLarge, format!("there can be {MAX_SAVEPOINTS} savepoints at once")));
        }
        self.transaction.savepoints.push((name.into(), self.transaction.writes.clone(), self.variables.clone()));
        Ok(Outcome::done("SAVEPOINT"))
    }

    /// `release`, or `rollback to`.
    pub(super) fn leave_savepoint(&mut self, name: &str, keeps_writes: bool) -> Result<Outcome> {
        self.check_in_block(if keeps_writes { "release" } else { "rollback to" })?;
        let transaction = &mut self.transaction;
        let Some(place) = transaction.savepoints.iter().rposition(|(known, ..)| known == name) else {
            return Err(
                Error::invalid(format!("there is no savepoint `{name}`")).with_state(sql_state::INVALID_SAVEPOINT)
            );
        };
        if keeps_writes {
            transaction.savepoints.truncate(place);
            return Ok(Outcome::done("RELEASE"));
        }
        transaction.savepoints.truncate(place + 1);
        (_, transaction.writes, self.variables) = transaction.savepoints[place].clone();
        transaction.state = TransactionState::Open;
        Ok(Outcome::done("ROLLBACK"))
    }

    /// The settings, for a change that a rollback undoes.
    pub(super) fn variables_mut(&mut self) -> &mut Variables {
        self.transaction.variables.get_or_insert_with(|| self.variables.clone());
        &mut self.variables
    }

    /// Counts what has been written against `memory_limit`.
    pub(super) fn account_for_writes(&mut self) -> Result<()> {
        let memory = &self.runtime.inner.shared.memory;
        // The commit joins the rows into one chunk, which is a second copy.
        let bytes = 2 * self.transaction.writes.bytes() as u64;
        if self.transaction.account.get_or_insert_with(|| memory.open(None)).report(bytes) {
            let limit = bytesize::ByteSize(memory.for_queries());
            let message = format!("the writes need more than the {limit} that memory_limit leaves for all statements");
            return Err(Error::new(ErrorKind::TooLarge, message).with_help(Some("write them in smaller parts".into())));
        }
        Ok(())
    }

    pub(super) fn check_not_read_only(&self) -> Result<()> {
        let is_said = self.variables.has("transaction_read_only");
        if self.variables.is_on(if is_said { "transaction_read_only" } else { "default_transaction_read_only" }) {
            return Err(Error::invalid("the transaction is read-only").with_state(sql_state::READ_ONLY_TRANSACTION));
        }
        Ok(())
    }

    /// Refuses what a rollback could not undo, if there may be one.
    pub(super) fn check_outside_block(&self, what: &str) -> Result<()> {
        if self.transaction.state == TransactionState::Idle {
            return Ok(());
        }
        let error = Error::invalid(format!("{what} cannot be rolled back, so it cannot be part of a transaction"));
        let help = "commit first; in a driver, turn autocommit on";
        Err(error.with_help(Some(help.into())).with_state(sql_state::ACTIVE_TRANSACTION))
    }

    fn check_in_block(&self, what: &str) -> Result<()> {
        if self.transaction.state != TransactionState::Idle {
            return Ok(());
        }
        Err(Error::invalid(format!("`{what}` needs a transaction")).with_state(sql_state::NO_ACTIVE_TRANSACTION))
    }
}
