//! `insert`, `update` and `delete`: each runs a query, and adds its rows to the transaction's writes.

use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use weir_graph::sql::Planned;
use weir_graph::sql::statement::{Change, Name, Verb, WRITTEN};
use weir_graph::{Job, nearest};
use weir_snapshot::{Chunk, Epoch};

use super::{Outcome, Parameter, Rows, Session, Then, TransactionState};
use crate::read::{MAX_ANSWER_BYTES, Read};
use crate::write::check_writable;
use crate::{Column, Error, Result, Type, sql_state};

/// The table of a statement, and the columns that it gives values.
#[derive(Debug)]
pub(super) struct Target {
    pub table: Arc<Job>,
    pub places: Vec<usize>,
}

impl Target {
    /// With no `names`, it is all columns.
    pub fn new(table: Arc<Job>, names: &[Name], deletes: bool) -> Result<Self> {
        check_writable(&table, deletes)?;
        let known = table.schema.columns.iter().map(|column| column.name.as_str());
        let mut places = Vec::new();
        for name in names {
            let Some(place) = name.find(known.clone()) else {
                let help = nearest(&name.text, known).map(|near| format!("did you mean `{near}`?"));
                return Err(
                    Error::invalid(format!("table `{}`: unknown column `{}`", table.name, name.text)).with_help(help)
                );
            };
            if places.contains(&place) {
                let error = Error::invalid(format!("column `{}` is given twice", name.text));
                return Err(error.with_state(sql_state::DUPLICATE_COLUMN));
            }
            places.push(place);
        }
        let places = if names.is_empty() { (0..table.schema.columns.len()).collect() } else { places };
        Ok(Self { table, places })
    }

    pub fn columns(&self) -> impl Iterator<Item = &Column> {
        self.places.iter().map(|place| &self.table.schema.columns[*place])
    }

    /// Rows of the table: `values` in their places, and elsewhere what `old` rows have, or else NULL.
    pub fn rows(&self, values: &[ArrayRef], old: Option<&Chunk>, count: usize) -> Chunk {
        let null = |column: &Column| new_null_array(&column.ty.arrow(), count);
        let nulls = || self.table.schema.columns.iter().map(null).collect();
        let mut columns: Vec<_> = old.map_or_else(nulls, |old| old.columns().to_vec());
        self.places.iter().zip(values).for_each(|(place, values)| columns[*place] = values.clone());
        Chunk::from_columns(columns, vec![1; count])
    }

    /// The types of what the statement's query gives.
    fn types(&self, verb: Verb) -> Vec<Type> {
        let old = self.table.schema.columns.iter().filter(|_| verb != Verb::Insert);
        let new = self.columns().filter(|_| matches!(verb, Verb::Insert | Verb::Update));
        old.chain(new).map(|column| column.ty.clone()).collect()
    }

    /// An insert that lists no columns may leave out the last. Otherwise the graph has changed under the statement.
    fn check_width(&self, change: &Change, given: &[Column]) -> Result<()> {
        let (wanted, may_lack) =
            (self.types(change.verb).len(), change.verb == Verb::Insert && change.columns.is_empty());
        if given.len() == wanted || given.len() < wanted && may_lack {
            return Ok(());
        }
        let message = format!("table `{}`: {} values are given for {wanted} columns", self.table.name, given.len());
        Err(Error::invalid(message).with_state(sql_state::SYNTAX_ERROR))
    }
}

impl Session {
    pub(super) async fn change(&mut self, change: &Change, parameters: &[Parameter], then: Then) -> Result<Outcome> {
        self.check_not_read_only()?;
        let target = self.target(change)?;
        let (table, verb) = (&target.table, change.verb);
        if let Some(flat) = &change.flat {
            self.read(flat, parameters).describe().await?;
        }
        // A statement that commits at once can keep others out meanwhile, and so never has to be run again.
        let is_alone = self.transaction.state == TransactionState::Idle && self.transaction.writes.is_empty();
        let is_guarded = is_alone && then == Then::Commit && verb != Verb::Insert;
        let turn = if is_guarded { Some(self.runtime.turn_at(table.id, true).await?) } else { None };

        let types = target.types(verb);
        let found = Read { targets: &types, ..self.read(&change.rows, parameters) }.answer(MAX_ANSWER_BYTES).await?;
        target.check_width(change, &found.columns)?;
        let (width, count) = (if verb == Verb::Insert { 0 } else { table.schema.columns.len() }, found.len());
        let old = (verb != Verb::Insert).then(|| found.rows.project(&(0..width).collect::<Vec<_>>()));
        let written = target.rows(&found.rows.columns()[width..], old.as_ref(), count);

        let mut rows = None;
        if let Some(returning) = &change.returning {
            let read = Read { written: Some((&unkeyed(table), &written)), ..self.read(returning, parameters) };
            rows = Some(Rows::of(read.answer(self.max_bytes.unwrap_or(MAX_ANSWER_BYTES)).await?));
        }
        if let Some(old) = &old {
            self.transaction.writes.delete(table, old, Epoch(found.epoch))?;
        }
        if verb == Verb::Update && count > 0 {
            self.check_new_keys(&target, &written).await?;
            self.transaction.writes.claim(table, &written, Epoch(found.epoch));
        }
        if matches!(verb, Verb::Insert | Verb::Update) {
            self.transaction.writes.insert(table, written, |row| format!("table `{}`, row {}", table.name, row + 1))?;
        }
        self.account_for_writes()?;
        self.transaction.turn = turn;
        let (command, count) = match verb {
            Verb::Insert => ("INSERT", Some(count as u64)),
            Verb::Update => ("UPDATE", Some(count as u64)),
            Verb::Delete => ("DELETE", Some(count as u64)),
            Verb::Truncate => ("TRUNCATE TABLE", None),
        };
        Ok(Outcome { count, rows, ..Outcome::done(command) })
    }

    /// The types of the parameters, and the columns of `returning`.
    pub(super) async fn describe_change(
        &self,
        change: &Change,
        parameters: &[Parameter],
    ) -> Result<(Vec<Type>, Option<Vec<Column>>)> {
        let mut types = self.plan_change(change, parameters).await?.parameters;
        let Some(returning) = &change.returning else { return Ok((types, None)) };
        let (schema, rows) = (unkeyed(&self.target(change)?.table), Chunk::concat(&[]));
        let planned = Read { written: Some((&schema, &rows)), ..self.read(returning, parameters) }.describe().await?;
        types.resize(types.len().max(planned.parameters.len()), Type::Text);
        types
            .iter_mut()
            .zip(planned.parameters)
            .filter(|(ty, _)| **ty == Type::Text)
            .for_each(|(ty, other)| *ty = other);
        Ok((types, Some(planned.query.columns)))
    }

    pub(super) async fn plan_change(&self, change: &Change, parameters: &[Parameter]) -> Result<Planned> {
        let target = self.target(change)?;
        let types = target.types(change.verb);
        let planned = Read { targets: &types, ..self.read(&change.rows, parameters) }.describe().await?;
        target.check_width(change, &planned.query.columns).map(|()| planned)
    }

    fn target(&self, change: &Change) -> Result<Target> {
        let target = Target::new(self.find(&change.table)?, &change.columns, change.verb != Verb::Insert)?;
        let schema = &target.table.schema;
        // The new row could be late where the old one is not, and then there would be neither.
        if let Some(place) =
            schema.watermark.filter(|place| change.verb == Verb::Update && target.places.contains(place))
        {
            let name = &schema.columns[place].name;
            return Err(Error::invalid(format!("an update of `{name}`, which has the watermark, is not supported")));
        }
        if change.verb == Verb::Truncate && schema.watermark.is_some() {
            return Err(Error::invalid(
                "`truncate` of a table with a watermark, whose old rows are final, is not supported",
            ));
        }
        Ok(target)
    }

    /// An update must not move a row onto another's key, which would replace that row. The old rows are deleted by now.
    async fn check_new_keys(&self, target: &Target, rows: &Chunk) -> Result<()> {
        let (table, schema) = (&target.table.name, &target.table.schema);
        let Some(key) = schema.key.as_ref().filter(|key| key.iter().any(|place| target.places.contains(place))) else {
            return Ok(());
        };
        let quoted = |place: &usize| weir_graph::sql::quoted(&schema.columns[*place].name);
        let key = key.iter().map(quoted).collect::<Vec<_>>().join(", ");
        let sql = format!(
            "select {key} from \"{WRITTEN}\" group by {key} having count(*) > 1 \
             union all select {key} from \"{table}\" join \"{WRITTEN}\" using ({key}) limit 1"
        );
        let (written, writes) = (Some((&unkeyed(&target.table), rows)), Some(&self.transaction.writes));
        let read = Read { start: None, written, writes, ..Read::new(&self.runtime, &sql) };
        let Some(values) = read.answer(MAX_ANSWER_BYTES).await?.text_rows().next() else { return Ok(()) };
        let values = values.into_iter().flatten().collect::<Vec<_>>().join(", ");
        let message =
            format!("table `{table}`: two rows would have the key ({})", &values[..values.floor_char_boundary(200)]);
        Err(Error::invalid(message).with_state(sql_state::UNIQUE_VIOLATION))
    }
}

/// The columns of rows that are about to be written, of which nothing has been checked.
fn unkeyed(table: &Job) -> weir_graph::Schema {
    let columns = table.schema.columns.iter().map(|column| Column::new(&column.name, column.ty.clone())).collect();
    weir_graph::Schema { columns, ..Default::default() }
}
