//! A view's section, sent as JSON.

use serde_json::Value as Json;
use toml::Value;

use super::{sections, values};
use crate::{Error, View};

const MAX_DEPTH: usize = 64;

impl View {
    /// Reads a view's section as JSON, with the same errors as in a file. A null is an absent key.
    ///
    /// `${NAME}` is refused outside `sql`: whoever sends the JSON has no claim to this process's environment.
    pub fn from_json(json: &Json) -> Result<Self, Error> {
        sections::view(values::section(&to_toml(json, "", 0)?)?, &[])
    }
}

fn to_toml(json: &Json, key: &str, depth: usize) -> Result<Value, Error> {
    Ok(match json {
        _ if depth > MAX_DEPTH => return Err(Error::new(format!("JSON may nest at most {MAX_DEPTH} deep"))),
        Json::Null => return Err(Error::new("expected a value, found null")),
        Json::Bool(boolean) => Value::Boolean(*boolean),
        Json::Number(number) => {
            number.as_i64().map_or(Value::Float(number.as_f64().unwrap_or(f64::NAN)), Value::Integer)
        }
        Json::String(text) if key != "sql" && text.contains("${") => {
            return Err(Error::new("environment variables can be used only in the graph file"));
        }
        Json::String(text) => Value::String(text.clone()),
        Json::Array(items) => {
            Value::Array(items.iter().map(|item| to_toml(item, "", depth + 1)).collect::<Result<_, _>>()?)
        }
        Json::Object(keys) => {
            let present = keys.iter().filter(|(_, value)| !value.is_null());
            let entries = present.map(|(key, value)| Ok((key.clone(), to_toml(value, key, depth + 1)?)));
            Value::Table(entries.collect::<Result<_, Error>>()?)
        }
    })
}
