//! The routes that show and change jobs.

use std::path::PathBuf;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Refusal;
use super::request::{JsonBody, Parameters, Segments};
use crate::{Apply, Error, Graph, JobStatus, Outline, Runtime, Status, View};

type Reply<T> = Result<Json<T>, Refusal>;

pub(super) async fn list(State(runtime): State<Runtime>) -> Json<Status> {
    Json(runtime.status().await)
}

pub(super) async fn show(State(runtime): State<Runtime>, Segments(name): Segments<String>) -> Reply<JobStatus> {
    Ok(Json(runtime.job(&name)?.status().await?))
}

pub(super) async fn outline(State(runtime): State<Runtime>, Segments(name): Segments<String>) -> Reply<Outline> {
    Ok(Json(runtime.outline(&name)?))
}

pub(super) async fn add_view(
    State(runtime): State<Runtime>,
    Segments(name): Segments<String>,
    body: JsonBody,
) -> Reply<JobStatus> {
    let view = View::from_json(&body.parse()?).map_err(Error::from)?;
    Ok(Json(runtime.add_view(&name, view).await?.status().await?))
}

pub(super) async fn remove(State(runtime): State<Runtime>, Segments(name): Segments<String>) -> Reply<Value> {
    runtime.job(&name)?.remove().await?;
    Ok(Json(json!({ "dropped": name })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pace {
    /// Naming the deserializer makes the key required: null lifts the limit, and its absence must not.
    #[serde(deserialize_with = "Option::deserialize")]
    rate_limit: Option<u64>,
}

pub(super) async fn set_rate(
    State(runtime): State<Runtime>,
    Segments(name): Segments<String>,
    body: JsonBody,
) -> Reply<JobStatus> {
    let job = runtime.job(&name)?;
    let Pace { rate_limit } = body.parse()?;
    job.set_rate(rate_limit).await?;
    Ok(Json(job.status().await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AllowDrop {
    /// Names, with commas between them.
    #[serde(default)]
    allow_drop: String,
}

pub(super) async fn command(
    State(runtime): State<Runtime>,
    Segments((name, command)): Segments<(String, String)>,
    Parameters(AllowDrop { allow_drop }): Parameters<AllowDrop>,
) -> Reply<JobStatus> {
    let job = runtime.job(&name)?;
    match command.as_str() {
        "pause" => job.pause().await?,
        "resume" => job.resume().await?,
        "skip" => job.skip().await?,
        "reset" => job.reset_dropping(allow_drop.split_terminator(',')).await?,
        _ => {
            let message = format!("there is no command `{command}`; expected `pause`, `resume`, `skip` or `reset`");
            return Err(Refusal::new(StatusCode::NOT_FOUND, message));
        }
    }
    Ok(Json(job.status().await?))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GraphFile {
    text: String,
    path: PathBuf,
    #[serde(default)]
    allow_drop: Vec<String>,
    #[serde(default)]
    dry_run: bool,
}

pub(super) async fn apply(State(runtime): State<Runtime>, body: JsonBody) -> Reply<Value> {
    let GraphFile { text, path, allow_drop, dry_run } = body.parse()?;
    if !path.is_absolute() {
        return Err(Refusal::invalid("`path` must be absolute, since the paths in the file are relative to it"));
    }
    let graph = Graph::from_toml(&text, path).map_err(Error::from)?;
    let fates = runtime.apply(&graph, Apply::new().allow_drop(allow_drop).dry_run(dry_run)).await?;
    Ok(Json(json!({ "fates": fates })))
}
