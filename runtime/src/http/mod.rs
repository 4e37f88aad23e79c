//! The HTTP API: writes, queries, jobs, changes, metrics, health and the dashboard.
//!
//! [`Ports`] serves it on the addresses in a graph's [`Settings`](crate::Settings). [`router`] gives the routes
//! alone, to nest in a server of your own.
//!
//! ```no_run
//! # async fn example(weir: weir::Runtime, mut graph: weir::Graph) -> weir::Result<()> {
//! graph.runtime.listen = Some("127.0.0.1:9464".into());
//! let server = weir::http::Ports::bind(&graph).await?.serve(&weir);
//! // ...
//! server.stop().await;
//! # Ok(())
//! # }
//! ```

mod changes;
mod connections;
mod dashboard;
mod guard;
mod health;
mod jobs;
mod query;
mod refusal;
mod request;
mod server;
mod write;

use axum::Router;
use axum::http::{Method, StatusCode, Uri};
use axum::routing::{get, post};

use self::guard::Guard;
use self::refusal::Refusal;
pub use self::server::{Ports, Server};
use crate::Runtime;

/// Every route of the API.
///
/// With a `token`, all but `/healthz` and `/readyz` ask for it. Without one, only requests that are addressed to
/// loopback and come from no other site's page are answered; serve such a router on loopback alone.
pub fn router(runtime: &Runtime, token: Option<&str>) -> Router {
    let routes = Router::new()
        .route("/", get(dashboard::page))
        .route("/api/v1/write", post(write::write))
        .route("/api/v1/query", post(query::query))
        .route("/api/v1/apply", post(jobs::apply))
        .route("/api/v1/jobs", get(jobs::list))
        .route("/api/v1/jobs/{name}", get(jobs::show).put(jobs::add_view).patch(jobs::set_rate).delete(jobs::remove))
        .route("/api/v1/jobs/{name}/{command}", post(jobs::command))
        .route("/api/v1/outlines/{name}", get(jobs::outline))
        .route("/api/v1/relations/{name}/changes", get(changes::changes));
    complete(routes, runtime, token.map_or(Guard::Loopback, Guard::token))
        .layer(axum::middleware::from_fn(dashboard::ask_for_token))
}

/// Adds what every port has: health, metrics, refusals for all else, and the guard.
fn complete(routes: Router<Runtime>, runtime: &Runtime, guard: Guard) -> Router {
    routes
        .merge(health::routes())
        .fallback(async |uri: Uri| Refusal::new(StatusCode::NOT_FOUND, format!("there is no route {}", uri.path())))
        .method_not_allowed_fallback(async |method: Method, uri: Uri| {
            Refusal::new(StatusCode::METHOD_NOT_ALLOWED, format!("{} does not take {method}", uri.path()))
        })
        .layer(axum::middleware::from_fn_with_state(guard, guard::admit))
        .with_state(runtime.clone())
}
