//! `POST /api/v1/write`

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Refusal;
use super::request::JsonBody;
use crate::{Runtime, Write};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request<'a> {
    #[serde(borrow)]
    changes: Vec<Change<'a>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with `table`, `op` and `rows`")]
struct Change<'a> {
    table: String,
    op: Operation,
    /// Rows stay text until their columns' types are known, so that no number is rounded on the way.
    #[serde(borrow)]
    rows: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Operation {
    Insert,
    Delete,
}

#[derive(Serialize)]
pub(super) struct Reply {
    epoch: u64,
}

pub(super) async fn write(
    State(runtime): State<Runtime>,
    headers: HeaderMap,
    body: JsonBody,
) -> Result<Json<Reply>, Refusal> {
    let mut write = Write::new();
    for Change { table, op, rows } in body.parse::<Request>()?.changes {
        write = match op {
            Operation::Insert => write.insert(&table, rows),
            Operation::Delete => write.delete(&table, rows),
        };
    }
    drop(body);
    if let Some(key) = headers.get("idempotency-key") {
        let key = str::from_utf8(key.as_bytes()).ok().filter(|key| !key.is_empty());
        write = write.idempotency_key(key.ok_or_else(|| Refusal::invalid("`Idempotency-Key` is empty or not UTF-8"))?);
    }
    Ok(Json(Reply { epoch: runtime.write(write).await? }))
}
