//! Running a `select` on the last commit: planning it, checking what it names, and choosing how it runs.

mod direct;
mod inputs;
mod overlay;

use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use weir_actors::{Committed, QueryError, QueryInput, run_query, stream_query};
use weir_graph::sql::statement::WRITTEN;
use weir_graph::sql::{Parameter, Planned, Request, mentions_system};
use weir_graph::{Column, Job, Schema, Type, plan};
use weir_snapshot::{Chunk, Epoch};

pub(crate) use self::direct::Lookups;
use crate::error_log::{self, WEIR_ERRORS};
use crate::sql::{Variables, Writes};
use crate::system::System;
use crate::{Answer, Error, ErrorKind, Result, Runtime, sql_state};

/// An answer's columns must each fit in one Arrow array.
pub(crate) const MAX_ANSWER_BYTES: usize = 1000 << 20;

/// A `select`, and what it is run with.
#[derive(Clone, Copy)]
pub(crate) struct Read<'a> {
    pub runtime: &'a Runtime,
    pub sql: &'a str,
    /// Where it begins in what the user wrote, if it is part of that.
    pub start: Option<(usize, usize)>,
    pub parameters: &'a [Parameter],
    /// If its rows are to be stored, the types of its first columns.
    pub targets: &'a [Type],
    /// What it reads as [`WRITTEN`].
    pub written: Option<(&'a Schema, &'a Chunk)>,
    /// What its transaction has written so far.
    pub writes: Option<&'a Writes>,
    pub variables: Option<&'a Variables>,
}

/// A query that is ready to run, or has.
enum Ready {
    Answered(Answer),
    Planned(plan::Query, Vec<QueryInput>, Epoch),
}

impl<'a> Read<'a> {
    pub fn new(runtime: &'a Runtime, sql: &'a str) -> Self {
        let start = Some((1, 1));
        Self { runtime, sql, start, parameters: &[], targets: &[], written: None, writes: None, variables: None }
    }

    /// Plans it, and reads nothing.
    pub async fn describe(self) -> Result<Planned> {
        Ok(self.plan(&self.runtime.committed()).await?.0)
    }

    /// All of its rows.
    pub async fn answer(self, max_bytes: usize) -> Result<Answer> {
        self.gather(self.prepare(max_bytes).await?, max_bytes).await
    }

    /// Its columns, and its rows in parts. Those that need no sorting are passed on as they are found.
    pub async fn stream(self) -> Result<(Vec<Column>, BoxStream<'static, Result<Answer>>)> {
        match self.prepare(MAX_ANSWER_BYTES).await? {
            Ready::Planned(query, inputs, epoch) if query.order.is_empty() && query.plan.schema.append_only => {
                let (columns, runtime) = (query.columns.clone(), self.runtime.clone());
                let (shown, parts) = (columns.clone(), stream_query(runtime.inner.shared.clone(), query, inputs));
                let parts = parts.map_err(|error| refusal(error, MAX_ANSWER_BYTES));
                let parts = stream::try_unfold((parts, runtime), async |(mut parts, runtime)| {
                    let rows = runtime.unless_closed(parts.try_next()).await?;
                    Ok(rows.map(|rows| (rows, (parts, runtime))))
                });
                Ok((shown, parts.map_ok(move |rows| Answer { epoch: epoch.0, columns: columns.clone(), rows }).boxed()))
            }
            ready => {
                let answer = self.gather(ready, MAX_ANSWER_BYTES).await?;
                Ok((answer.columns.clone(), in_parts(answer)))
            }
        }
    }

    async fn gather(self, ready: Ready, max_bytes: usize) -> Result<Answer> {
        let (query, inputs, epoch) = match ready {
            Ready::Answered(answer) => return Ok(answer),
            Ready::Planned(query, inputs, epoch) => (query, inputs, epoch),
        };
        // Boxed, or every lookup would carry room for it.
        let answered = Box::pin(run_query(&self.runtime.inner.shared, &query, inputs, max_bytes));
        let rows = self.runtime.unless_closed(async { answered.await.map_err(|error| refusal(error, max_bytes)) });
        let rows = rows.await?;
        Ok(Answer { epoch: epoch.0, columns: query.columns, rows })
    }

    async fn prepare(self, max_bytes: usize) -> Result<Ready> {
        let (runtime, committed) = (self.runtime, self.runtime.committed());
        let writes = self.writes.filter(|writes| !writes.is_empty());
        let fits = |answer: &Answer| answer.rows.bytes() <= max_bytes;
        if writes.is_none()
            && self.written.is_none()
            && self.targets.is_empty()
            && let Some(answer) = direct::look_up(runtime, &committed, self.sql, self.parameters).await?.filter(fits)
        {
            return Ok(Ready::Answered(answer));
        }
        let (Planned { query, references, .. }, system) = self.plan(&committed).await?;

        // All that it names is checked, whether or not the plan still reads it.
        let is_named = |job: &&Arc<Job>| {
            references.iter().any(|name| name.eq_ignore_ascii_case(&job.name))
                && committed.catalog.named(&job.name).is_some_and(|named| named.id == job.id)
        };
        let relations: Vec<_> = committed.catalog.jobs.values().filter(is_named).collect();
        let epoch = self.epoch_of(&committed, &relations).await?;
        if relations.iter().all(|job| writes.is_none_or(|writes| writes.of(job.id).is_none()))
            && let Some(answer) = direct::run(runtime, &committed, &query, epoch).await?.filter(fits)
        {
            return Ok(Ready::Answered(answer));
        }

        let input = |name: &str| match (relations.iter().find(|job| job.name == name), self.written) {
            (Some(job), _) => {
                let stored = inputs::stored(&committed, job, epoch, &query)?;
                let changes = writes.and_then(|writes| writes.of(job.id));
                Some(if let Some(changes) = changes { overlay::apply(stored, changes) } else { stored })
            }
            (None, Some((schema, rows))) if name == WRITTEN => Some(inputs::given(name, schema, rows.clone())),
            (None, _) if name == WEIR_ERRORS => Some(error_log::input(&committed)),
            (None, _) => system.as_ref()?.table(name).map(|(schema, rows)| inputs::given(name, schema, rows)),
        };
        let inputs = query.plan.relations().into_iter().filter_map(input).collect();
        Ok(Ready::Planned(query, inputs, epoch))
    }

    async fn plan(self, committed: &Arc<Committed>) -> Result<(Planned, Option<Arc<System>>)> {
        let environment = &self.runtime.inner.shared.environment;
        let (catalog, now, logic) = (committed.catalog.clone(), (environment.clock)().0, environment.logic.clone());
        let (sql, parameters, targets) = (self.sql.to_owned(), self.parameters.to_vec(), self.targets.to_vec());
        let written = self.written.map(|(schema, _)| (WRITTEN.to_owned(), schema.clone()));
        let (committed, variables) = (committed.clone(), self.variables.cloned());
        let planned = environment.foreground.pool.run(move || {
            let (mut schemas, mut logic) = (catalog.schemas(), logic);
            schemas.extend([(WEIR_ERRORS.into(), error_log::schema())].into_iter().chain(written));
            let system = mentions_system(&sql).then(|| System::new(&committed, variables.unwrap_or_default()));
            if let Some(system) = &system {
                system.extend(&mut schemas, Arc::make_mut(&mut logic));
            }
            let (parameters, targets, is_of_system) = (&parameters, &targets, system.is_some());
            let request = Request { parameters, now, targets, is_of_system, ..Request::new(&sql, &schemas, &logic) };
            request.plan().map(|planned| (planned, system))
        });
        planned.await.map_err(|error| Error::from_sql(error, self.start))
    }

    /// The one epoch at which all of `relations` can be read.
    async fn epoch_of(self, committed: &Committed, relations: &[&Arc<Job>]) -> Result<Epoch> {
        let mut epoch = committed.epoch();
        for job in relations {
            let (kind, name, last) = (job.kind(), &job.name, committed.epoch());
            let is_written = |input: &&Arc<Job>| self.writes.is_some_and(|writes| writes.of(input.id).is_some());
            if let Some(table) = committed.upstream(job.id).skip(1).find(is_written) {
                let message = format!("{kind} `{name}` cannot show this transaction's writes to `{}`", table.name);
                let help = Some("commit, and then read it".into());
                return Err(Error::conflict(message).with_help(help).with_state(sql_state::FEATURE_NOT_SUPPORTED));
            }
            epoch = self.runtime.readable_at(committed, job).await?;
            if relations.len() > 1 && epoch < last {
                let message =
                    format!("{kind} `{name}` is behind, at epoch {epoch} of {last}, so it can only be read alone");
                return Err(Error::conflict(message));
            }
        }
        Ok(epoch)
    }
}

/// An answer, in parts of a bounded size.
pub(crate) fn in_parts(answer: Answer) -> BoxStream<'static, Result<Answer>> {
    if answer.len() == 1 {
        return stream::iter([Ok(answer)]).boxed();
    }
    stream::iter(answer.rows.split().map(move |rows| Ok(Answer { rows, ..answer.clone() }))).boxed()
}

fn refusal(error: QueryError, max_bytes: usize) -> Error {
    match error {
        QueryError::Row(cause) => Error::invalid(cause),
        QueryError::TooLarge => {
            let limit = bytesize::ByteSize(max_bytes as u64).to_string().replace(".0 ", " ");
            let message = format!("the answer is over the limit of {limit}");
            Error::new(ErrorKind::TooLarge, message).with_help(Some("ask for fewer rows or columns".into()))
        }
        QueryError::Fault(fault) => Error::from_fault(fault),
    }
}
