//! Debezium's change events, and the encodings that Kafka Connect gives their values.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use chrono::{DateTime, NaiveTime};
use serde::Deserialize;
use weir_graph::{Column, EpochUnit, Type};

use super::Rules;
use super::json::Cell;
use crate::json::object::{cell, for_each_member};
use crate::value::{bytea_text, excerpt};

/// What an event has in place of a large value that it did not change: as text, and as bytes in base64.
const UNAVAILABLE: [&str; 2] = ["__debezium_unavailable_value", "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="];

pub(super) fn is_unavailable(text: &str) -> bool {
    UNAVAILABLE.contains(&text.trim_matches(['[', ']', '"']))
}

/// An event that changes a row. Its parts are JSON text.
pub(crate) struct Event<'a> {
    pub(crate) schema: Option<&'a str>,
    pub(crate) before: Option<&'a str>,
    pub(crate) after: Option<&'a str>,
    /// Whether it is an update or a delete.
    pub(super) changes_a_row: bool,
}

impl<'a> Event<'a> {
    /// Nothing for a tombstone, or for a message that is about no row.
    pub(crate) fn parse(text: &'a str) -> Result<Option<Self>, String> {
        let [schema, payload] = members(text, ["schema", "payload"])?;
        let envelope = payload.unwrap_or(text);
        if envelope.trim_ascii() == "null" {
            return Ok(None);
        }
        let [op, before, after] =
            members(envelope, ["op", "before", "after"])?.map(|value| value.filter(|value| *value != "null"));
        let op = op
            .map(cell)
            .transpose()?
            .flatten()
            .ok_or(r#"the record has no `op`, so it is not a Debezium change event"#)?;
        let (before, after, changes_a_row) = match (&*op, before, after) {
            ("c" | "r", _, Some(_)) => (None, after, false),
            ("u", _, Some(_)) => (before, after, true),
            ("d", Some(_), _) => (before, None, true),
            ("c" | "r" | "u", ..) => return Err("the event has no `after`".into()),
            ("d", ..) => return Err("the event is a delete, and has no `before` to say of what".into()),
            ("m", ..) => return Ok(None),
            ("t", ..) => return Err("the event is a truncate, which a stream of events cannot apply".into()),
            _ => return Err(format!("the event's `op` is {:?}, and none of c, r, u and d", excerpt(&op))),
        };
        Ok(Some(Self { schema: schema.filter(|schema| *schema != "null"), before, after, changes_a_row }))
    }

    /// The columns that its schema states.
    pub(crate) fn columns(&self) -> Vec<Column> {
        let column = |field: &Field| Some(Column::new(field.field.as_ref()?.to_lowercase(), field.ty()?));
        self.schema.map(row_fields).unwrap_or_default().iter().filter_map(column).collect()
    }
}

fn members<'a, const N: usize>(text: &'a str, names: [&str; N]) -> Result<[Option<&'a str>; N], String> {
    let mut values = [None; N];
    if text.trim_ascii() != "null" {
        for_each_member(text, |key, value| {
            names.iter().position(|name| *name == key).into_iter().for_each(|place| values[place] = Some(value))
        })?;
    }
    Ok(values)
}

/// A schema of Kafka Connect's.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Field {
    field: Option<String>,
    r#type: String,
    name: Option<String>,
    fields: Vec<Field>,
    parameters: serde_json::Map<String, serde_json::Value>,
}

fn row_fields(schema: &str) -> Vec<Field> {
    let envelope = serde_json::from_str::<Field>(schema).unwrap_or_default();
    let image = envelope.fields.into_iter().find(|field| matches!(field.field.as_deref(), Some("after" | "before")));
    image.unwrap_or_default().fields
}

/// How a value is written, where that is not as Weir reads it.
#[derive(Clone, Copy)]
enum Encoding {
    Moment(EpochUnit),
    Time(EpochUnit),
    Microseconds,
    /// In base64, with this scale, or else in an object that says its own.
    Decimal(Option<i32>),
    Bytes,
    JsonText,
}

impl Field {
    fn encoding(&self) -> Option<Encoding> {
        Some(match self.name.as_deref().and_then(|name| name.rsplit('.').next()).unwrap_or(&self.r#type) {
            "Date" => Encoding::Moment(EpochUnit::Days),
            "Timestamp" => Encoding::Moment(EpochUnit::Milliseconds),
            "MicroTimestamp" => Encoding::Moment(EpochUnit::Microseconds),
            "NanoTimestamp" => Encoding::Moment(EpochUnit::Nanoseconds),
            "Time" => Encoding::Time(EpochUnit::Milliseconds),
            "MicroTime" => Encoding::Time(EpochUnit::Microseconds),
            "NanoTime" => Encoding::Time(EpochUnit::Nanoseconds),
            "MicroDuration" => Encoding::Microseconds,
            "Decimal" => Encoding::Decimal(Some(self.number("scale")?)),
            "VariableScaleDecimal" => Encoding::Decimal(None),
            "Json" => Encoding::JsonText,
            "bytes" => Encoding::Bytes,
            _ => return None,
        })
    }

    fn number<T: std::str::FromStr>(&self, parameter: &str) -> Option<T> {
        self.parameters.get(parameter)?.as_str()?.parse().ok()
    }

    fn ty(&self) -> Option<Type> {
        Some(match (self.encoding(), self.r#type.as_str()) {
            (Some(Encoding::Moment(EpochUnit::Days)), _) => Type::Date,
            (Some(Encoding::Moment(_)), _) => Type::Timestamp,
            (Some(Encoding::Time(_)), _) => Type::Time,
            (Some(Encoding::Microseconds), _) => Type::Interval,
            (Some(Encoding::Decimal(_)), _) => match self.number("connect.decimal.precision").zip(self.number("scale"))
            {
                Some((precision @ 1..=38, scale)) => Type::Decimal { precision, scale },
                _ => Type::Numeric,
            },
            (Some(Encoding::Bytes), _) => Type::Bytea,
            (Some(Encoding::JsonText), _) | (_, "struct" | "array" | "map") => Type::Jsonb,
            _ if self.name.as_deref() == Some("io.debezium.time.ZonedTimestamp") => Type::Timestamptz,
            (_, "int8" | "int16") => Type::Smallint,
            (_, "int32") => Type::Int,
            (_, "int64") => Type::Bigint,
            (_, "float" | "float32") => Type::Real,
            (_, "double" | "float64") => Type::Double,
            (_, "boolean") => Type::Boolean,
            (_, "string") => Type::Text,
            _ => return None,
        })
    }
}

/// The encoding of each column, under the schema that was seen last. Events mostly repeat theirs.
#[derive(Default)]
pub(super) struct Encodings<'a> {
    schema: Option<&'a str>,
    columns: Vec<Option<Encoding>>,
}

impl<'a> Encodings<'a> {
    /// Respells the cells of a row that came with `schema`. `object` is the row's JSON.
    pub(super) fn decode(
        &mut self,
        schema: Option<&'a str>,
        rules: &Rules,
        object: &str,
        row: &mut [Cell<'_>],
    ) -> Result<(), String> {
        if self.columns.is_empty() || self.schema != schema {
            let fields = schema.map(row_fields).unwrap_or_default();
            let encoding = |column: &Column| {
                let named =
                    |field: &&Field| field.field.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(&column.name));
                // These have one encoding only. A timestamp has three, so its unit must be stated.
                fields.iter().find(named).and_then(Field::encoding).or(match column.ty {
                    Type::Date if rules.unit_of(&column.name).is_none() => Some(Encoding::Moment(EpochUnit::Days)),
                    Type::Bytea => Some(Encoding::Bytes),
                    _ => None,
                })
            };
            *self = Self { schema, columns: rules.columns.iter().map(encoding).collect() };
        }
        for ((cell, encoding), column) in row.iter_mut().zip(&self.columns).zip(&rules.columns) {
            let (Some(text), Some(encoding)) = (cell.as_deref().filter(|text| !is_unavailable(text)), encoding) else {
                continue;
            };
            // With `decimal.format = NUMERIC` it is a plain number. In quotes, the same digits are base64.
            if matches!(encoding, Encoding::Decimal(_))
                && text.parse::<f64>().is_ok()
                && !is_quoted(object, &column.name)
            {
                continue;
            }
            if let Some(plain) = encoding.decode(text, &column.ty) {
                *cell = Some(plain.into());
            } else if matches!(encoding, Encoding::Decimal(_)) && text.parse::<f64>().is_err() {
                return Err(format!(
                    "column `{}`: {:?} is not a decimal of up to 38 digits",
                    column.name,
                    excerpt(text)
                ));
            }
        }
        Ok(())
    }
}

fn is_quoted(object: &str, name: &str) -> bool {
    let mut is_quoted = false;
    drop(for_each_member(object, |key, value| {
        is_quoted |= key.eq_ignore_ascii_case(name) && value.starts_with('"');
    }));
    is_quoted
}

impl Encoding {
    /// Nothing if `text` is not in this encoding, or is wanted as it is.
    fn decode(self, text: &str, ty: &Type) -> Option<String> {
        let nanos = |unit: EpochUnit| Some(i128::from(text.parse::<i64>().ok()?) * unit.duration().as_nanos() as i128);
        let split = |nanos: i128| {
            Some((nanos.div_euclid(1_000_000_000).try_into().ok()?, nanos.rem_euclid(1_000_000_000) as u32))
        };
        match self {
            Self::Moment(_) | Self::Time(_) | Self::Microseconds if matches!(ty, Type::Int | Type::Bigint) => None,
            Self::Moment(unit) => {
                let (seconds, nanos) = split(nanos(unit)?)?;
                let moment = DateTime::from_timestamp(seconds, nanos)?.naive_utc();
                Some(if unit == EpochUnit::Days { moment.date().to_string() } else { moment.to_string() })
            }
            Self::Time(unit) => {
                let (seconds, nanos) = split(nanos(unit)?)?;
                Some(NaiveTime::from_num_seconds_from_midnight_opt(seconds.try_into().ok()?, nanos)?.to_string())
            }
            Self::Microseconds => Some(format!("{} microseconds", text.parse::<i64>().ok()?)),
            Self::Decimal(Some(scale)) => {
                let bytes = STANDARD.decode(text).ok()?;
                let mut wide = [if *bytes.first()? >= 0x80 { 0xff } else { 0 }; 16];
                wide[16_usize.checked_sub(bytes.len())?..].copy_from_slice(&bytes);
                Some(format!("{}e{}", i128::from_be_bytes(wide), -i64::from(scale)))
            }
            Self::Decimal(None) => {
                let [scale, value] = members(text, ["scale", "value"]).ok()?;
                Self::Decimal(Some(scale?.parse().ok()?)).decode(&cell(value?).ok()??, ty)
            }
            Self::Bytes => Some(bytea_text(&STANDARD.decode(text).ok()?)),
            Self::JsonText => serde_json::from_str(text).ok().filter(|_| *ty == Type::Jsonb),
        }
    }
}
