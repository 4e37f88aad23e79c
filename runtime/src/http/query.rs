//! `POST /api/v1/query`

use std::time::Duration;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::Refusal;
use super::request::JsonBody;
use crate::Runtime;
use crate::sql::{Effect, Statement, parameter};

const MAX_ANSWER_BYTES: usize = 64 << 20;
const MAX_TIME: Duration = Duration::from_secs(30);
/// An answer with more rows is encoded where it keeps no other request waiting.
const MAX_INLINE_ROWS: usize = 1_000;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Request {
    sql: String,
    params: Option<Vec<Box<RawValue>>>,
}

/// A statement is cancelled when its future is dropped: at the time limit, and when the client goes away.
pub(super) async fn query(
    State(runtime): State<Runtime>,
    headers: HeaderMap,
    body: JsonBody,
) -> Result<impl IntoResponse, Refusal> {
    let Request { sql, params } = body.parse()?;
    let parameters = params.iter().flatten().map(parameter).collect::<Result<Vec<_>, _>>()?;
    let statements = Statement::parse(&sql)?;
    let (effect, mut session) = (statements.iter().map(Statement::effect).max(), runtime.session());
    if headers.contains_key("idempotency-key") && effect > Some(Effect::None) {
        return Err(Refusal::invalid("a statement would ignore `Idempotency-Key`; use /api/v1/write"));
    }
    let running = session.run_parsed(&statements, &parameters, MAX_ANSWER_BYTES);
    let reply = match effect {
        // A backfill takes what it takes.
        Some(Effect::Graph) => running.await?,
        _ => timeout(MAX_TIME, running).await.map_err(|_| {
            let message = format!("a query over HTTP may take at most {} s", MAX_TIME.as_secs());
            Refusal::new(StatusCode::GATEWAY_TIMEOUT, message)
        })??,
    };

    let json = if reply.answer.len() <= MAX_INLINE_ROWS {
        reply.to_json()
    } else {
        let encoded = spawn_blocking(move || reply.to_json()).await;
        encoded.map_err(|error| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?
    };
    // A write has been made by now, which a refusal would deny.
    if json.len() > MAX_ANSWER_BYTES && effect == Some(Effect::None) {
        let message = format!("an answer over HTTP may have at most {} MiB", MAX_ANSWER_BYTES >> 20);
        return Err(Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message));
    }
    Ok(([(CONTENT_TYPE, "application/json")], json))
}

#[cfg(test)]
mod tests {
    use axum::body::Body;
    use axum::extract::FromRequest;
    use serde_json::json;

    use super::*;
    use crate::Graph;

    #[tokio::test]
    async fn a_query_that_takes_too_long_is_given_up() {
        let runtime = Runtime::in_memory(Graph::builder().table("t", "n bigint").build().unwrap()).await.unwrap();
        runtime.table("t").unwrap().insert((0..1_000).map(|n| json!({ "n": n }))).await.unwrap();
        let sql = json!({ "sql": "select sum(a.n * b.n * c.n) from t a, t b, t c" }).to_string();
        let body = JsonBody::from_request(axum::extract::Request::new(Body::from(sql)), &()).await.ok().unwrap();
        // The query runs on other threads, so this one is idle and its clock skips to the limit.
        tokio::time::pause();
        let refusal = query(State(runtime), HeaderMap::new(), body).await.into_response();
        assert_eq!(refusal.status(), StatusCode::GATEWAY_TIMEOUT);
    }
}
