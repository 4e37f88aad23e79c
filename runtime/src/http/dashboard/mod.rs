//! The dashboard: one page with its styles and scripts inside it.
//!
//! A browser sends no bearer token for a page's parts, so there are none to fetch. The page holds no data. It reads
//! the API like any client, and asks for the token when that is refused.

use std::sync::LazyLock;

use axum::extract::Request;
use axum::http::header::{ACCEPT, CACHE_CONTROL, CONTENT_SECURITY_POLICY, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::{Digest, Sha256};

const STYLES: [&str; 3] =
    [include_str!("styles/theme.css"), include_str!("styles/page.css"), include_str!("styles/graph.css")];

/// Each comes after those that it imports. They are joined into one module, so an `import` takes one line and
/// renames nothing, and no two files have a top-level name in common.
const SCRIPTS: [&str; 16] = [
    include_str!("scripts/dom.js"),
    include_str!("scripts/format.js"),
    include_str!("scripts/api.js"),
    include_str!("scripts/history.js"),
    include_str!("scripts/chart.js"),
    include_str!("scripts/layout.js"),
    include_str!("scripts/diagram.js"),
    include_str!("scripts/graph.js"),
    include_str!("scripts/attention.js"),
    include_str!("scripts/jobs.js"),
    include_str!("scripts/backfill.js"),
    include_str!("scripts/details.js"),
    include_str!("scripts/fragments.js"),
    include_str!("scripts/query.js"),
    include_str!("scripts/live.js"),
    include_str!("scripts/main.js"),
];

struct Page {
    html: String,
    /// Lets it run its own style and script and call its own server, and nothing else: not even parse HTML.
    policy: String,
}

static PAGE: LazyLock<Page> = LazyLock::new(|| {
    // Line by line, since a browser hashes the text with its line endings made plain.
    let join = |files: &[&str]| {
        let lines = files.iter().flat_map(|file| file.lines());
        lines.filter(|line| !line.starts_with("import ")).collect::<Vec<_>>().join("\n")
    };
    let hash = |text: &str| BASE64_STANDARD.encode(Sha256::digest(text));
    let (style, script) = (join(&STYLES), join(&SCRIPTS));
    Page {
        html: include_str!("index.html")
            .replace("<!-- styles -->", &format!("<style>{style}</style>"))
            .replace("<!-- scripts -->", &format!("<script type=\"module\">{script}</script>")),
        policy: format!(
            "default-src 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'; connect-src 'self'; img-src data:; \
             base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
             require-trusted-types-for 'script'; trusted-types 'none'",
            hash(&style),
            hash(&script)
        ),
    }
});

pub(super) async fn page() -> Response {
    let Page { html, policy } = &*PAGE;
    let headers =
        [(CONTENT_SECURITY_POLICY, &**policy), (X_CONTENT_TYPE_OPTIONS, "nosniff"), (CACHE_CONTROL, "no-store")];
    (headers, Html(html.as_str())).into_response()
}

/// Gives a browser that is refused `/` the page as the body of its 401.
pub(super) async fn ask_for_token(request: Request, next: Next) -> Response {
    let accepted = request.headers().get(ACCEPT).and_then(|types| types.to_str().ok());
    let wants_page = request.method() == Method::GET
        && request.uri().path() == "/"
        && accepted.is_some_and(|types| types.contains("text/html"));
    match next.run(request).await {
        refusal if wants_page && refusal.status() == StatusCode::UNAUTHORIZED => {
            (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], page().await).into_response()
        }
        response => response,
    }
}
