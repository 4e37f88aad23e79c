//! `GET /api/v1/relations/NAME/changes`

use std::convert::Infallible;

use axum::body::Body;
use axum::extract::State;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::IntoResponse;
use futures::StreamExt;
use serde::Deserialize;
use serde_json::json;

use super::Refusal;
use super::request::{Parameters, Segments};
use crate::Runtime;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Range {
    since: Option<u64>,
    history_id: Option<String>,
    #[serde(default)]
    follow: bool,
}

pub(super) async fn changes(
    State(runtime): State<Runtime>,
    Segments(name): Segments<String>,
    Parameters(range): Parameters<Range>,
) -> Result<impl IntoResponse, Refusal> {
    let subscription =
        runtime.subscribe(&name).since(range.since).history_id(range.history_id).follow(range.follow).await?;
    let lines = subscription.map(|event| {
        Ok::<_, Infallible>(match event {
            Ok(event) => event.to_json_lines(),
            // The status has been sent, so the error that ends a subscription is its last line.
            Err(error) => format!("{}\n", json!({ "error": error.to_string() })).into_bytes(),
        })
    });
    let history = [("weir-history-id", runtime.history_id())];
    Ok(([(CONTENT_TYPE, "application/x-ndjson"), (CACHE_CONTROL, "no-store")], history, Body::from_stream(lines)))
}
