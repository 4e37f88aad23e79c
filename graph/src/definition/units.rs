//! Durations and sizes, as people write them.

use std::time::Duration;

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use crate::Error;

/// Reads `250ms`, `5m` or `1h 30m`. Errors leave the text out, as it may have come from the environment.
pub(crate) fn parse_duration(text: &str) -> Result<Duration, Error> {
    humantime::parse_duration(text.trim())
        .map_err(|_| Error::new("is not a duration").with_help(r#"write one as "250ms", "30s", "5m", "1h" or "7d""#))
}

/// Reads `512MiB` or `10GB`.
pub(crate) fn parse_size(text: &str) -> Result<u64, Error> {
    match text.trim().parse::<ByteSize>() {
        // The parser saturates.
        Ok(size) if size.as_u64() < u64::MAX => Ok(size.as_u64()),
        _ => Err(Error::new("is not a size").with_help(r#"write one as "512MiB" or "10GiB""#)),
    }
}

/// A duration in JSON is the same string as in the graph file.
pub(crate) mod duration {
    use super::*;

    pub(crate) fn serialize<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&humantime::format_duration(*duration))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
        let text = String::deserialize(deserializer)?;
        parse_duration(&text).map_err(|error| de::Error::custom(format!("{text:?} {}", error.message)))
    }
}

/// The same, or null.
pub(crate) mod optional_duration {
    use super::*;

    #[derive(Serialize, Deserialize)]
    struct Written(#[serde(with = "duration")] Duration);

    pub(crate) fn serialize<S: Serializer>(duration: &Option<Duration>, serializer: S) -> Result<S::Ok, S::Error> {
        duration.map(Written).serialize(serializer)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
        Ok(Option::<Written>::deserialize(deserializer)?.map(|written| written.0))
    }
}
