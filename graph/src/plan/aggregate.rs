//! The plan of a `group by`.

use arrow::datatypes::DataType;

use super::{Expiry, SortKey};
use crate::logic::Merge;

/// A `group by`, or with no calls a `distinct`.
#[derive(Clone, Debug)]
pub struct Aggregate {
    /// The types of the rows that are grouped.
    pub input: Vec<DataType>,
    /// The columns to group by. With none there is always exactly one row.
    pub key: Vec<usize>,
    /// What is computed for each group.
    pub calls: Vec<Call>,
    /// Whether no input row is ever retracted.
    pub append_only: bool,
    /// When a group is closed. Its column is a place in `key`.
    pub expiry: Option<Expiry>,
}

/// One aggregate function of one column.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    /// Which function.
    pub function: Function,
    /// The column it reads, or none for `count(*)`.
    pub argument: Option<usize>,
    /// The order in which `string_agg`, `array_agg` or a percentile takes its values. Ties break on the value.
    pub order: Vec<SortKey>,
    /// The type of its value.
    pub output: DataType,
    /// How an error names it, such as `sum(total)`.
    pub label: String,
    /// The code of a [`Function::Custom`].
    pub merge: Option<Merge>,
}

/// An aggregate function. All but `array_agg` pass over NULL.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Function {
    /// `count`
    Count,
    /// `sum`
    Sum,
    /// `avg`
    Avg,
    /// `min`
    Min,
    /// `max`
    Max,
    /// `var_pop` of any kind of number, as a `double precision`.
    VarPop,
    /// `var_samp`, likewise.
    VarSamp,
    /// `string_agg`
    StringAgg {
        /// The column of the text that goes before each value but the first.
        separator: usize,
    },
    /// `array_agg`
    ArrayAgg {
        /// A column that must be true for a row to count.
        filter: Option<usize>,
    },
    /// `percentile_cont` of a `double precision` or an `interval`, at this fraction.
    PercentileCont(f64),
    /// `percentile_disc`, at this fraction.
    PercentileDisc(f64),
    /// The sum of the states of an aggregate that the embedding program registered, each a `bytea`.
    Custom,
}

impl Function {
    /// Its name in SQL. Fingerprints hold it too, so a new one would rebuild views.
    pub fn name(self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::Sum => "sum",
            Self::Avg => "avg",
            Self::Min => "min",
            Self::Max => "max",
            Self::VarPop => "var_pop",
            Self::VarSamp => "var_samp",
            Self::StringAgg { .. } => "string_agg",
            Self::ArrayAgg { .. } => "array_agg",
            Self::PercentileCont(_) => "percentile_cont",
            Self::PercentileDisc(_) => "percentile_disc",
            Self::Custom => "custom",
        }
    }
}
