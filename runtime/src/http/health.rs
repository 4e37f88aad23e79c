//! The routes that monitoring reads.

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};
use serde_json::{Value, json};

use super::Refusal;
use crate::{Error, ErrorKind, Runtime};

pub(super) const ALIVE: &str = "/healthz";
pub(super) const READY: &str = "/readyz";

pub(super) fn routes() -> Router<Runtime> {
    Router::new().route(ALIVE, get(alive)).route(READY, get(ready)).route("/metrics", get(metrics))
}

/// With the id, a client can tell that it has the right store before it shows its token.
async fn alive(State(runtime): State<Runtime>) -> Json<Value> {
    Json(json!({ "status": "up", "history_id": runtime.history_id() }))
}

async fn ready(State(runtime): State<Runtime>) -> Result<Json<Value>, Refusal> {
    // This route asks for no token, so it gives the kind of trouble and none of its particulars.
    let unready = |error: Error| {
        let cause = if error.kind() == ErrorKind::Full { "the disk is full" } else { "the runtime cannot commit" };
        Refusal::new(StatusCode::SERVICE_UNAVAILABLE, format!("writes are not taken: {cause}"))
    };
    runtime.health().map_err(unready)?;
    Ok(Json(json!({ "status": "ready" })))
}

async fn metrics(State(runtime): State<Runtime>) -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], runtime.metrics().await)
}
