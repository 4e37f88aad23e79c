//! Types, columns, and what is known of a relation's rows.

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, IntervalUnit, SchemaRef, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::value::numeric;

/// A column's SQL type. Each has exactly one Arrow type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Type {
    /// `boolean`
    Boolean,
    /// `smallint`
    Smallint,
    /// `int`
    Int,
    /// `bigint`
    Bigint,
    /// `real`
    Real,
    /// `double precision`
    Double,
    /// `decimal(precision, scale)`
    Decimal {
        /// Digits in all, up to 38.
        precision: u8,
        /// Digits after the point.
        scale: i8,
    },
    /// `numeric` with no stated precision: up to 20 digits before the point and 18 after it.
    Numeric,
    /// `text`
    Text,
    /// `bytea`
    Bytea,
    /// `date`
    Date,
    /// `time`, to the microsecond.
    Time,
    /// `timestamp`, to the microsecond.
    Timestamp,
    /// `timestamptz`, to the microsecond, shown in UTC.
    Timestamptz,
    /// `interval`
    Interval,
    /// `jsonb`
    Jsonb,
    /// An array of one dimension, such as `int[]`. Its elements may be NULL, and are not arrays.
    Array(Box<Type>),
}

impl Type {
    /// The array of `element`, unless that is an array itself.
    #[doc(hidden)]
    pub fn array_of(element: Self) -> Option<Self> {
        element.element().is_none().then(|| Self::Array(Box::new(element)))
    }

    /// The type of its elements, if it is an array.
    #[doc(hidden)]
    pub fn element(&self) -> Option<&Self> {
        match self {
            Self::Array(element) => Some(element),
            _ => None,
        }
    }

    /// How values of this type are held.
    pub fn arrow(&self) -> DataType {
        match self {
            Self::Boolean => DataType::Boolean,
            Self::Smallint => DataType::Int16,
            Self::Int => DataType::Int32,
            Self::Bigint => DataType::Int64,
            Self::Real => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale),
            Self::Numeric => DataType::Decimal128(numeric::PRECISION, numeric::SCALE),
            Self::Text => DataType::Utf8,
            Self::Bytea => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Time => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::Timestamptz => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
            Self::Interval => DataType::Interval(IntervalUnit::MonthDayNano),
            Self::Jsonb => DataType::LargeBinary,
            Self::Array(element) => DataType::new_list(element.arrow(), true),
        }
    }

    /// The type that can hold the values of an Arrow type, after a cast to [`Type::arrow`].
    ///
    /// `LargeBinary` is taken for Weir's own form of `jsonb`, which bytes from elsewhere are not in.
    pub fn from_arrow(data_type: &DataType) -> Option<Self> {
        Some(match data_type {
            DataType::Boolean => Self::Boolean,
            DataType::Int8 | DataType::Int16 | DataType::UInt8 => Self::Smallint,
            DataType::Int32 | DataType::UInt16 => Self::Int,
            DataType::Int64 | DataType::UInt32 | DataType::UInt64 => Self::Bigint,
            DataType::Float16 | DataType::Float32 => Self::Real,
            DataType::Float64 => Self::Double,
            DataType::Decimal32(precision, scale)
            | DataType::Decimal64(precision, scale)
            | DataType::Decimal128(precision, scale) => Self::Decimal { precision: *precision, scale: *scale },
            DataType::Null | DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Self::Text,
            DataType::Binary | DataType::BinaryView | DataType::FixedSizeBinary(_) => Self::Bytea,
            DataType::LargeBinary => Self::Jsonb,
            DataType::List(element) => Self::array_of(Self::from_arrow(element.data_type())?)?,
            DataType::Date32 | DataType::Date64 => Self::Date,
            DataType::Time32(_) | DataType::Time64(_) => Self::Time,
            DataType::Timestamp(_, None) => Self::Timestamp,
            DataType::Timestamp(_, Some(_)) => Self::Timestamptz,
            DataType::Interval(_) | DataType::Duration(_) => Self::Interval,
            DataType::Dictionary(_, values) => return Self::from_arrow(values),
            _ => return None,
        })
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Boolean => "boolean",
            Self::Smallint => "smallint",
            Self::Int => "int",
            Self::Bigint => "bigint",
            Self::Real => "real",
            Self::Double => "double precision",
            Self::Decimal { precision, scale } => return write!(f, "decimal({precision},{scale})"),
            Self::Numeric => "numeric",
            Self::Text => "text",
            Self::Bytea => "bytea",
            Self::Date => "date",
            Self::Time => "time",
            Self::Timestamp => "timestamp",
            Self::Timestamptz => "timestamptz",
            Self::Interval => "interval",
            Self::Jsonb => "jsonb",
            Self::Array(element) => return write!(f, "{element}[]"),
        })
    }
}

/// A named, typed column.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Column {
    /// Its name.
    pub name: String,
    /// Its type.
    #[serde(rename = "type")]
    pub ty: Type,
    /// Whether it may hold NULL.
    pub nullable: bool,
}

impl Column {
    /// A column that may hold NULL.
    pub fn new(name: impl Into<String>, ty: Type) -> Self {
        Self { name: name.into(), ty, nullable: true }
    }
}

/// A relation's columns, and what holds of its rows at every epoch.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schema {
    /// The columns, in order.
    pub columns: Vec<Column>,
    /// Columns on which no two rows agree, if any are known.
    pub key: Option<Vec<usize>>,
    /// Whether no row is ever retracted, not even between two barriers.
    pub append_only: bool,
    /// The column of times that has a watermark, if one does.
    #[serde(default)]
    pub watermark: Option<usize>,
}

impl Schema {
    /// The columns as Arrow describes them.
    pub fn arrow(&self) -> SchemaRef {
        let field = |column: &Column| Field::new(&column.name, column.ty.arrow(), column.nullable);
        Arc::new(arrow::datatypes::Schema::new(self.columns.iter().map(field).collect::<Vec<_>>()))
    }
}
