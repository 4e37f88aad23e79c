//! `weir query`

use clap::{Args, ValueEnum};
use serde_json::json;
use serde_json::value::RawValue;
use ureq::http::Method;
use weir::sql::{Effect, Reply, Statement};

use crate::arguments::Target;
use crate::client::Client;
use crate::failure::{Failure, Result};
use crate::terminal::diagnostic::Excerpt;
use crate::terminal::{self, counted, table};

const CELL_CHARS: usize = 1_000;

#[derive(Args)]
pub struct Query {
    #[command(flatten)]
    target: Target,
    /// The statement. One that changes anything needs the graph to be running
    #[arg(allow_hyphen_values = true)]
    sql: String,
    /// How the rows are written
    #[arg(long, default_value = "table")]
    format: Format,
    /// In CSV, put a ' before text that a spreadsheet would run as a formula
    #[arg(long)]
    escape_formulas: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Csv,
    Json,
}

impl Query {
    pub async fn execute(self) -> Result {
        let (graph, data_dir) = self.target.load()?;
        let statements = Statement::parse(&self.sql).map_err(|error| self.in_sql(error))?;
        let is_reading = statements.iter().all(|statement| statement.effect() == Effect::None);
        // Only the running process knows what its jobs are doing.
        let client = match is_reading {
            true if !statements.iter().any(Statement::shows_jobs) => None,
            true => Client::find(&self.target.file, &graph, &data_dir)?,
            false => Some(Client::require(&self.target.file, &graph, &data_dir)?),
        };
        let reply = match client {
            Some(client) => {
                let reply: Box<RawValue> =
                    client.call(Method::POST, "/api/v1/query", Some(&json!({ "sql": self.sql })))?;
                Reply::from_json(reply.get())?
            }
            // The store itself needs no token, and has none of the limits of a query over HTTP.
            None => {
                let mut session = data_dir.read().await?.session();
                session.run(&self.sql, &[]).await.map_err(|error| self.in_sql(error))?
            }
        };
        self.print(&reply)
    }

    /// The failure, with the place in the SQL if the error has one.
    fn in_sql(&self, error: weir::Error) -> Failure {
        let excerpt = error.position().and_then(|(line, column)| {
            let above: usize = self.sql.split_inclusive('\n').take(line - 1).map(str::len).sum();
            let start = above + self.sql[above..].char_indices().nth(column - 1)?.0;
            Some(Excerpt::new("SQL", &self.sql, start..start + 1))
        });
        Failure::from(error.clone()).detailed(error.help(), excerpt)
    }

    fn print(&self, reply: &Reply) -> Result {
        let answer = &reply.answer;
        match self.format {
            Format::Json => terminal::print(reply.to_json()).and_then(|()| terminal::print("\n")),
            _ if answer.columns.is_empty() => {
                let count = reply.count.map(|count| format!(": {}", counted(count, "row"))).unwrap_or_default();
                terminal::tell(&format!("{}{count}, at epoch {}\n", reply.command, answer.epoch));
                Ok(())
            }
            Format::Table => {
                terminal::print(table::of_answer(answer, CELL_CHARS))?;
                terminal::tell(&format!("{} at epoch {}\n", counted(answer.len() as u64, "row"), answer.epoch));
                Ok(())
            }
            Format::Csv if self.escape_formulas => terminal::print(answer.to_csv_escaping_formulas()),
            Format::Csv => terminal::print(answer.to_csv()),
        }
    }
}
