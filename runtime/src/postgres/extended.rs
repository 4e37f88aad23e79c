//! The extended protocol: prepared statements and portals.

use std::sync::Arc;
use std::time::Duration;

use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{
    Bind, BindComplete, Close, CloseComplete, Describe, Execute, MESSAGE_TYPE_BYTE_SYNC, Parse, ParseComplete,
    PortalSuspended, TARGET_TYPE_BYTE_PORTAL, TARGET_TYPE_BYTE_STATEMENT,
};
use pgwire::messages::response::{CommandComplete, EmptyQueryResponse};

use super::connection::{Connection, Progress, no_statement};
use super::failure::{
    AMBIGUOUS_COLUMN, DUPLICATE_PORTAL, DUPLICATE_STATEMENT, FEATURE_NOT_SUPPORTED, Failure, INVALID_PORTAL_NAME,
    LIMIT_EXCEEDED, NOT_IN_STATE, PROTOCOL_VIOLATION, Result, SYNTAX_ERROR, UNDEFINED_COLUMN, UNDEFINED_TABLE,
    WRONG_OBJECT_TYPE,
};
use super::parameters;
use super::rows::{self, Formats, Sending};
use crate::sql::{Description, Effect, Parameter, Statement, TypeId};
use crate::{Column, Type};

const MAX_STATEMENTS: usize = 4_096;
const MAX_PORTALS: usize = 64;

/// The numbers by which a client leaves a parameter's type open.
const OPEN: [u32; 2] = [0, 705];

pub(super) struct Prepared {
    sql: String,
    /// None if the text is empty.
    statement: Option<Statement>,
    /// The number by which the client knows each parameter's type, and that type.
    parameters: Vec<(u32, Type)>,
    /// Some statements cannot be planned until their parameters have values, as `date_trunc($1, at)` cannot.
    columns: Result<Option<Vec<Column>>>,
}

pub(super) struct Portal {
    prepared: Arc<Prepared>,
    parameters: Vec<Parameter>,
    formats: Formats,
    state: State,
}

enum State {
    Bound,
    Suspended(Box<Sending>),
    /// With what it says if it is run again.
    Over(Result<String>),
}

impl Portal {
    pub fn holds_rows(&self) -> bool {
        matches!(self.state, State::Suspended(_))
    }

    pub fn expire(&mut self, idle: Duration) {
        if self.holds_rows() {
            let message = format!("the portal's rows were let go, as none were asked for in {} s", idle.as_secs());
            self.state = State::Over(Err(Failure::error(NOT_IN_STATE, message)));
        }
    }
}

impl Connection {
    pub(super) async fn parse(&mut self, Parse { name, query: sql, type_oids, .. }: Parse) -> Result {
        let name = name.unwrap_or_default();
        if name.is_empty() {
            self.statements.remove("");
        } else if self.statements.contains_key(&name) {
            return Err(Failure::error(DUPLICATE_STATEMENT, format!("there is already a prepared statement `{name}`")));
        } else if self.statements.len() >= MAX_STATEMENTS {
            return Err(Failure::error(
                LIMIT_EXCEEDED,
                format!("a connection can have {MAX_STATEMENTS} prepared statements"),
            ));
        }
        let mut statements = Statement::parse(&sql).map_err(|error| Failure::from(error).within(&sql))?;
        if statements.len() > 1 {
            return Err(Failure::error(SYNTAX_ERROR, "a prepared statement can have only one statement in it"));
        }
        let (statement, mut given) =
            (statements.pop(), (1..).zip(&type_oids).map(declared).collect::<Result<Vec<_>>>()?);
        given.resize(given.len().max(statement.as_ref().map_or(0, Statement::parameters)), Parameter::Open);
        let described = match &statement {
            Some(statement) => self.client.attend(self.session.describe(statement, &given)).await?,
            None => Ok(Description::default()),
        };
        let (found, columns) = match described.map_err(|error| Failure::from(error).within(&sql)) {
            Ok(Description { parameters, columns, .. }) => (parameters, Ok(columns)),
            Err(Failure::Error(told)) if !given.is_empty() && !is_regardless_of_values(told.state) => {
                (Vec::new(), Err(Failure::Error(told)))
            }
            Err(failure) => return Err(failure),
        };
        let typed = |(place, given): (usize, Parameter)| match given {
            Parameter::Typed(ty, _) => (type_oids[place], ty),
            _ => found
                .get(place)
                .map_or((TypeId::of(&Type::Text).oid, Type::Text), |ty| (TypeId::of(ty).oid, ty.clone())),
        };
        let parameters = given.into_iter().enumerate().map(typed).collect();
        self.statements.insert(name, Arc::new(Prepared { sql, statement, parameters, columns }));
        self.client.wire.send(ParseComplete::new());
        Ok(())
    }

    pub(super) fn bind(&mut self, bind: Bind) -> Result {
        let (name, of) = (bind.portal_name.unwrap_or_default(), bind.statement_name.unwrap_or_default());
        let prepared = self.statements.get(&of).ok_or_else(|| no_statement(&of))?.clone();
        if !name.is_empty() && self.portals.contains_key(&name) {
            return Err(Failure::error(DUPLICATE_PORTAL, format!("there is already a portal `{name}`")));
        } else if !name.is_empty() && self.portals.len() >= MAX_PORTALS {
            return Err(Failure::error(LIMIT_EXCEEDED, format!("a connection can have {MAX_PORTALS} portals")));
        }
        let (taken, given) = (prepared.parameters.len(), bind.parameters.len());
        if taken != given {
            return Err(Failure::error(
                PROTOCOL_VIOLATION,
                format!("the statement takes {taken} parameters, and was given {given}"),
            ));
        }
        let formats = Formats::new(bind.parameter_format_codes)?;
        formats.check(given)?;
        let used = prepared
            .parameters
            .iter()
            .zip(&bind.parameters)
            .take(prepared.statement.as_ref().map_or(0, Statement::parameters));
        let read = used.enumerate().map(|(place, ((oid, ty), bytes))| {
            let text =
                bytes.as_ref().map(|bytes| parameters::text(bytes, formats.is_binary(place).then_some((*oid, ty))));
            let text = text.transpose().map_err(|failure| failure.about(format_args!("parameter ${}", place + 1)))?;
            let respelled = text.as_deref().filter(|_| *oid == parameters::UUID).and_then(parameters::uuid);
            Ok(Parameter::Typed(ty.clone(), respelled.or(text)))
        });
        let (parameters, formats) = (read.collect::<Result<_>>()?, Formats::new(bind.result_column_format_codes)?);
        self.portals.insert(name, Portal { prepared, parameters, formats, state: State::Bound });
        self.client.wire.send(BindComplete::new());
        Ok(())
    }

    pub(super) async fn describe(&mut self, Describe { target_type, name, .. }: Describe) -> Result {
        let (name, text) = (name.unwrap_or_default(), Formats::default());
        let (columns, formats) = match target_type {
            TARGET_TYPE_BYTE_STATEMENT => {
                let prepared = self.statements.get(&name).ok_or_else(|| no_statement(&name))?;
                let columns = prepared.columns.as_ref().map_err(Failure::clone)?;
                self.client
                    .wire
                    .send(ParameterDescription::new(prepared.parameters.iter().map(|(oid, _)| *oid).collect()));
                (columns, &text)
            }
            TARGET_TYPE_BYTE_PORTAL => {
                let Portal { prepared, parameters, formats, .. } =
                    self.portals.get_mut(&name).ok_or_else(|| no_portal(&name))?;
                if let (Err(_), Some(statement)) = (&prepared.columns, &prepared.statement) {
                    let described = self.client.attend(self.session.describe(statement, parameters)).await?;
                    let columns = Ok(described.map_err(|error| Failure::from(error).within(&prepared.sql))?.columns);
                    let (sql, statement) = (prepared.sql.clone(), prepared.statement.clone());
                    *prepared = Arc::new(Prepared { sql, statement, parameters: Vec::new(), columns });
                }
                (prepared.columns.as_ref().map_err(Failure::clone)?, &*formats)
            }
            _ => return Err(Failure::malformed("only a statement or a portal can be described")),
        };
        match columns {
            Some(columns) => self.client.wire.send(rows::description(columns, formats)?),
            None => self.client.wire.send(NoData::new()),
        }
        Ok(())
    }

    pub(super) async fn execute(&mut self, Execute { name, max_rows, .. }: Execute) -> Result {
        let name = name.unwrap_or_default();
        // A portal that fails is not put back.
        let mut portal = self.portals.remove(&name).ok_or_else(|| no_portal(&name))?;
        let max_rows = usize::try_from(max_rows).ok().filter(|rows| *rows > 0).unwrap_or(usize::MAX);
        self.advance(&mut portal, max_rows).await.map_err(|failure| failure.within(&portal.prepared.sql))?;
        self.portals.insert(name, portal);
        Ok(())
    }

    async fn advance(&mut self, portal: &mut Portal, max_rows: usize) -> Result {
        let Some(statement) = &portal.prepared.statement else {
            self.client.wire.send(EmptyQueryResponse::new());
            return Ok(());
        };
        let progress = match std::mem::replace(&mut portal.state, State::Bound) {
            State::Bound => {
                // A write may have committed by the time that its rows are seen.
                if statement.effect() == Effect::Rows && matches!(portal.prepared.columns, Ok(Some(_))) {
                    let described = self.client.attend(self.session.describe(statement, &portal.parameters)).await??;
                    let columns = described.columns.unwrap_or_default();
                    portal.formats.check(columns.len())?;
                    check_unchanged(&portal.prepared, &columns)?;
                }
                let is_last = self.client.wire.next_tag() == Some(MESSAGE_TYPE_BYTE_SYNC);
                let progress = self.run(statement, &portal.parameters, is_last, portal.formats.clone()).await?;
                if let Progress::Rows(sending) = &progress {
                    portal.formats.check(sending.columns().len())?;
                    check_unchanged(&portal.prepared, sending.columns())?;
                }
                progress
            }
            State::Suspended(sending) => Progress::Rows(sending),
            State::Over(outcome) => {
                self.client.wire.send(CommandComplete::new(outcome.clone()?));
                portal.state = State::Over(outcome);
                return Ok(());
            }
        };
        let (tag, again) = match progress {
            Progress::Done(tag) => (tag, Err(Failure::error(NOT_IN_STATE, "the portal has been run"))),
            Progress::Rows(mut sending) => match sending.send(&mut self.client, max_rows).await? {
                Some(tag) => (tag, Ok("SELECT 0".into())),
                None => {
                    self.client.wire.send(PortalSuspended::new());
                    portal.state = State::Suspended(sending);
                    return Ok(());
                }
            },
        };
        self.client.wire.send(CommandComplete::new(tag));
        portal.state = State::Over(again);
        Ok(())
    }

    pub(super) fn close(&mut self, Close { target_type, name, .. }: Close) -> Result {
        match (target_type, name.unwrap_or_default()) {
            (TARGET_TYPE_BYTE_STATEMENT, name) => drop(self.statements.remove(&name)),
            (TARGET_TYPE_BYTE_PORTAL, name) => drop(self.portals.remove(&name)),
            _ => return Err(Failure::malformed("only a statement or a portal can be closed")),
        }
        self.client.wire.send(CloseComplete::new());
        Ok(())
    }
}

fn declared((number, oid): (usize, &u32)) -> Result<Parameter> {
    match TypeId::held_as(*oid) {
        Some(ty) => Ok(Parameter::Typed(ty, None)),
        None if OPEN.contains(oid) => Ok(Parameter::Open),
        None => Err(Failure::error(
            FEATURE_NOT_SUPPORTED,
            format!("parameter ${number}: the type with the oid {oid} is not supported"),
        )),
    }
}

/// Whether an error is one of syntax, or of a name, which no values would mend.
fn is_regardless_of_values(state: &str) -> bool {
    matches!(state, SYNTAX_ERROR | UNDEFINED_TABLE | UNDEFINED_COLUMN | AMBIGUOUS_COLUMN | WRONG_OBJECT_TYPE)
}

/// The client reads rows by what it was told when the statement was prepared.
fn check_unchanged(prepared: &Prepared, columns: &[Column]) -> Result {
    let Ok(Some(told)) = &prepared.columns else { return Ok(()) };
    let is_alike =
        |(told, now): (&Column, &Column)| told.ty == now.ty || TypeId::of(&told.ty).oid == TypeId::of(&now.ty).oid;
    if told.len() == columns.len() && told.iter().zip(columns).all(is_alike) {
        return Ok(());
    }
    // Drivers know these words, and prepare the statement again.
    Err(Failure::error(FEATURE_NOT_SUPPORTED, "cached plan must not change result type"))
}

fn no_portal(name: &str) -> Failure {
    Failure::error(INVALID_PORTAL_NAME, format!("there is no portal `{name}`"))
}
