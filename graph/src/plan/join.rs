//! The plans of joins, and of comparisons with a value that changes.

use arrow::datatypes::DataType;

use super::{Expiry, Expr, Watermark};

/// A join on equal keys, of which there may be none.
#[derive(Clone, Debug)]
pub struct Join {
    /// Which rows it emits.
    pub kind: JoinKind,
    /// Port 0.
    pub left: JoinSide,
    /// Port 1.
    pub right: JoinSide,
    /// For each column of the key, whether NULL matches NULL. If not, it matches nothing.
    pub null_safe: Vec<bool>,
    /// What else a pair must satisfy, over the left columns and then the right ones, applied as a `Filter` is.
    pub conditions: Vec<Expr>,
}

/// Which rows a join emits. A right join is a left join with its sides swapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    /// Matching pairs: the left columns, then the right ones.
    Inner,
    /// Matching pairs, and left rows with no match beside NULLs.
    Left,
    /// Matching pairs, and the rows of either side with no match beside NULLs.
    Full,
    /// The left rows that have a match.
    Semi,
    /// The left rows that have none.
    Anti,
    /// Each left row, and then a boolean, never NULL, that says whether it has a match.
    Mark,
}

impl JoinKind {
    /// Its name in a plan's text. Fingerprints hold it too, so a new one would rebuild views.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Inner => "inner join",
            Self::Left => "left join",
            Self::Full => "full join",
            Self::Semi => "semi join",
            Self::Anti => "anti join",
            Self::Mark => "mark join",
        }
    }
}

/// One input of a join.
#[derive(Clone, Debug)]
pub struct JoinSide {
    /// The types of its rows.
    pub input: Vec<DataType>,
    /// The columns that must equal the other side's, which are of the same types.
    pub key: Vec<usize>,
    /// Whether no row of it is ever retracted.
    pub append_only: bool,
    /// When a row can neither be retracted nor gain or lose a match.
    pub expiry: Option<Expiry>,
}

/// Keeps the rows on one side of a bound that moves, and touches only those that it crosses. One actor runs it.
#[derive(Clone, Debug)]
pub struct Threshold {
    /// The types of its rows.
    pub input: Vec<DataType>,
    /// The column that is compared. No NULL is kept, and nothing is kept while the bound is NULL or absent.
    pub column: usize,
    /// Whether it keeps values above the bound, or those below.
    pub keeps_above: bool,
    /// Whether it keeps values equal to the bound.
    pub keeps_equal: bool,
    /// The bound, which has the column's type.
    pub bound: Bound,
}

/// What a [`Threshold`] compares with.
#[derive(Clone, Debug)]
pub enum Bound {
    /// What enters port 1: one column, and at the end of an epoch at most one row.
    Input,
    /// An expression of one column, which is `now()`. It never falls as time passes.
    Now(Expr),
    /// A watermark.
    Watermark(Watermark),
}
