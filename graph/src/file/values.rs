//! Typed values out of one TOML table, with errors that name the key.

use std::collections::BTreeMap;
use std::time::Duration;

use toml::{Table, Value};

use crate::definition::units::{parse_duration, parse_size};
use crate::error::{Part, shortened};
use crate::{Error, Template};

/// One table of the file.
#[derive(Clone, Copy)]
pub(super) struct Section<'a>(pub(super) &'a Table);

impl<'a> Section<'a> {
    /// Refuses any key but `known`.
    pub(super) fn allow(self, known: &[&str]) -> Result<(), Error> {
        let Some(key) = self.0.keys().find(|key| !known.contains(&key.as_str())) else { return Ok(()) };
        let error = Error::new(format!("unknown key `{}`", shortened(key)));
        let error = match key.as_str() {
            "rate_limit" if known.contains(&"backfill") => error.with_help("did you mean `backfill.rate_limit`?"),
            _ => error.suggest(key, known.iter().copied()),
        };
        Err(error.on(Part::Key).under(key))
    }

    pub(super) fn optional<T>(
        self,
        key: &str,
        read: impl FnOnce(&'a Value) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        let in_key = |error: Error| error.about(format_args!("`{key}`")).under(key);
        self.0.get(key).map(read).transpose().map_err(in_key)
    }

    pub(super) fn required<T>(self, key: &str, read: impl FnOnce(&'a Value) -> Result<T, Error>) -> Result<T, Error> {
        self.optional(key, read)?.ok_or_else(|| Error::new(format!("`{key}` is missing")))
    }
}

pub(super) fn section(value: &Value) -> Result<Section<'_>, Error> {
    value.as_table().map(Section).ok_or_else(|| expected("a section", value))
}

/// A string as it was written.
pub(super) fn verbatim(value: &Value) -> Result<&str, Error> {
    value.as_str().ok_or_else(|| expected("a string", value))
}

pub(super) fn template(value: &Value) -> Result<Template, Error> {
    verbatim(value).map(Template::from)
}

/// The name of a job or a column. A name is stored, so a variable may only pick one of those in `written`, which the
/// file spells out anyway.
pub(super) fn name(value: &Value, written: &[&str]) -> Result<String, Error> {
    parsed(value, |name| {
        if reads_environment(value) && !written.iter().any(|other| other.eq_ignore_ascii_case(name)) {
            return Err(Error::new("is not a name that this file declares"));
        }
        Ok(name.to_owned())
    })
}

/// A list of strings, or a single one.
pub(super) fn list<T>(value: &Value, read: impl Fn(&Value) -> Result<T, Error>) -> Result<Vec<T>, Error> {
    match value {
        Value::String(_) => Ok(vec![read(value)?]),
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| read(item).map_err(|error| error.under(index))).collect()
        }
        _ => Err(expected("a list of strings", value)),
    }
}

/// A table whose keys are the user's to choose.
pub(super) fn entries<T>(
    value: &Value,
    read: impl Fn(&Value) -> Result<T, Error>,
) -> Result<BTreeMap<String, T>, Error> {
    let keys = section(value)?;
    keys.0.keys().map(|key| Ok((key.clone(), keys.required(key, &read)?))).collect()
}

/// What `parse` makes of a string. Its error's message goes on from the string as written, not as expanded.
pub(super) fn parsed<T>(value: &Value, parse: impl FnOnce(&str) -> Result<T, Error>) -> Result<T, Error> {
    parse(&template(value)?.expand()?).map_err(|mut error| {
        error.message = format!("{} {}", shown(value), error.message);
        error
    })
}

pub(super) fn boolean(value: &Value) -> Result<bool, Error> {
    if has_variable(value) {
        return parsed(value, |text| text.parse().map_err(|_| Error::new("is not true or false")));
    }
    value.as_bool().ok_or_else(|| expected("true or false", value))
}

/// A whole number, from zero.
pub(super) fn count<T: TryFrom<i64>>(value: &Value) -> Result<T, Error> {
    let number = if has_variable(value) {
        parsed(value, |text| text.trim().parse().map_err(|_| Error::new("is not a whole number")))?
    } else {
        value.as_integer().ok_or_else(|| expected("a whole number", value))?
    };
    T::try_from(number).map_err(|_| Error::new(format!("{} is out of range: it cannot be negative", shown(value))))
}

pub(super) fn duration(value: &Value) -> Result<Duration, Error> {
    match value {
        Value::String(_) => parsed(value, parse_duration),
        Value::Integer(0) => Ok(Duration::ZERO),
        _ => Err(expected(r#"a duration with its unit, such as "30s""#, value)),
    }
}

/// A size with its unit, or a number of bytes.
pub(super) fn size(value: &Value) -> Result<u64, Error> {
    if value.is_str() { parsed(value, parse_size) } else { count(value) }
}

/// One of a few words.
pub(super) fn choice<T: Copy>(value: &Value, known: &[(&str, T)]) -> Result<T, Error> {
    parsed(value, |word| match known.iter().find(|(name, _)| name.eq_ignore_ascii_case(word)) {
        Some(&(_, chosen)) => Ok(chosen),
        None => Err(Error::new("is not known").suggest(word, known.iter().map(|(name, _)| *name))),
    })
}

pub(super) fn has_variable(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.contains("${"))
}

/// Whether it has a `${` that is not escaped.
pub(super) fn reads_environment(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.replace("$${", "").contains("${"))
}

fn expected(what: &str, found: &Value) -> Error {
    let found = match found {
        Value::String(_) => "a string",
        Value::Integer(_) => "a whole number",
        Value::Float(_) => "a float",
        Value::Boolean(_) => "a boolean",
        Value::Datetime(_) => "a time",
        Value::Array(_) => "a list",
        Value::Table(_) => "a section",
    };
    Error::new(format!("expected {what}, found {found}"))
}

fn shown(value: &Value) -> String {
    shortened(&value.to_string())
}
