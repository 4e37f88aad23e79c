//! Reading a request within its limits. Whatever is wrong with one becomes a [`Refusal`].

use std::time::Duration;

use axum::body::{BodyDataStream, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::header::EXPECT;
use axum::http::request::Parts;
use futures::StreamExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::Refusal;

const MAX_BODY_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 64;
/// How long a client may send nothing in the middle of a body.
const MAX_SILENCE: Duration = Duration::from_secs(30);
/// How long the body of a refused request is read and thrown away.
const LINGER: Duration = Duration::from_secs(2);
/// serde quotes an unexpected key or string whole.
const MAX_CAUSE_CHARS: usize = 300;

/// A request's body, whatever its `Content-Type` says.
pub(super) struct JsonBody(Vec<u8>);

impl JsonBody {
    /// The body as a `T`, which may borrow from it.
    pub(super) fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Refusal> {
        if is_too_deep(&self.0) {
            return Err(Refusal::invalid(format!("JSON may nest to a depth of at most {MAX_DEPTH}")));
        }
        // serde would fill a struct from an array, too.
        if !self.0.trim_ascii_start().starts_with(b"{") {
            return Err(Refusal::invalid("the body must be a JSON object"));
        }
        serde_json::from_slice(&self.0).map_err(|error| {
            let mut cause = error.to_string();
            if let Some((end, _)) = cause.char_indices().nth(MAX_CAUSE_CHARS) {
                cause.replace_range(end.., &format!("… at line {} column {}", error.line(), error.column()));
            }
            let fault = if error.is_data() { "the body is not what this route takes" } else { "the body is not JSON" };
            Refusal::invalid(format!("{fault}: {cause}"))
        })
    }
}

impl<S: Sync> FromRequest<S> for JsonBody {
    type Rejection = Refusal;

    async fn from_request(request: Request, _: &S) -> Result<Self, Refusal> {
        let too_large = || {
            let message = format!("a request's body may have at most {} MiB", MAX_BODY_BYTES >> 20);
            Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, message)
        };
        let stalled = |_| {
            let message = format!("no more of the body came for {} s", MAX_SILENCE.as_secs());
            Refusal::new(StatusCode::REQUEST_TIMEOUT, message)
        };
        if request.body().size_hint().lower() > MAX_BODY_BYTES as u64 {
            discard(request);
            return Err(too_large());
        }
        let (mut parts, mut body) = (request.into_body().into_data_stream(), Vec::new());
        while let Some(part) = timeout(MAX_SILENCE, parts.next()).await.map_err(stalled)? {
            let part = part.map_err(|error| Refusal::invalid(format!("the body cannot be read: {error}")))?;
            if body.len() + part.len() > MAX_BODY_BYTES {
                linger(parts);
                return Err(too_large());
            }
            body.extend_from_slice(&part);
        }
        Ok(Self(body))
    }
}

/// Throws a refused request away. Closing on unread bytes resets a connection, and most clients then lose the reply.
pub(super) fn discard(request: Request) {
    if !request.body().is_end_stream() && !request.headers().contains_key(EXPECT) {
        linger(request.into_body().into_data_stream());
    }
}

fn linger(mut parts: BodyDataStream) {
    tokio::spawn(timeout(LINGER, async move { while let Some(Ok(_)) = parts.next().await {} }));
}

/// serde_json does not measure the rows that it passes on as text, and its own limit is another number.
fn is_too_deep(json: &[u8]) -> bool {
    let (mut depth, mut in_string) = (0_usize, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match (byte, in_string) {
            (b'"', _) => in_string = !in_string,
            (b'\\', true) => _ = bytes.next(),
            (b'[' | b'{', false) if depth == MAX_DEPTH => return true,
            (b'[' | b'{', false) => depth += 1,
            (b']' | b'}', false) => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}

/// The variable segments of the path.
pub(super) struct Segments<T>(pub(super) T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Segments<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Refusal> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|rejection| Refusal::new(rejection.status(), rejection.body_text()))
    }
}

/// The query string.
pub(super) struct Parameters<T>(pub(super) T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Parameters<T> {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Refusal> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|rejection| Refusal::new(rejection.status(), rejection.body_text()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn depth_counts_open_brackets_outside_strings() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(!is_too_deep(nested(64).repeat(3).as_bytes()));
        assert!(is_too_deep(nested(65).as_bytes()));
        assert!(!is_too_deep(format!(r#"["\"{}"]"#, nested(100)).as_bytes()));
        assert!(is_too_deep(format!(r#"["\\", {}]"#, nested(64)).as_bytes()));
    }
}
