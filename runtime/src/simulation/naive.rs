//! The queries that a simulation runs, and their answers by plain recomputation. Every relation is (k, v).

use std::collections::BTreeMap;
use std::fmt;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use fastrand::Rng;
use weir_snapshot::Chunk;

pub type Row = (Option<i64>, Option<i64>);

/// Rows with their weights, none of them zero.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rows(pub BTreeMap<Row, i64>);

impl Rows {
    pub fn add(&mut self, row: Row, weight: i64) {
        let sum = self.0.entry(row).or_default();
        *sum += weight;
        if *sum == 0 {
            self.0.remove(&row);
        }
    }

    pub fn add_chunk(&mut self, chunk: &Chunk) {
        let column = |number: usize| chunk.columns()[number].as_primitive::<Int64Type>().iter();
        if !chunk.is_empty() {
            column(0).zip(column(1)).zip(chunk.weights()).for_each(|(row, weight)| self.add(row, *weight));
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (Row, i64)> + Clone {
        self.0.iter().map(|(row, weight)| (*row, *weight))
    }

    pub fn minus(&self, other: &Self) -> Self {
        self.iter().chain(other.iter().map(|(row, weight)| (row, -weight))).collect()
    }

    pub fn count(&self) -> i64 {
        self.0.values().sum()
    }
}

impl FromIterator<(Row, i64)> for Rows {
    fn from_iter<I: IntoIterator<Item = (Row, i64)>>(weighted: I) -> Self {
        let mut rows = Self::default();
        weighted.into_iter().for_each(|(row, weight)| rows.add(row, weight));
        rows
    }
}

/// Each operator is in at least one of these. A new operator adds a shape.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Constant,
    Filter,
    Divide,
    Sum,
    Max,
    Total,
    Distinct,
    Union,
    Join,
    LeftJoin,
    /// Fails for a pair, and so for one that exists only between two barriers.
    JoinAndDivide,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    pub shape: Shape,
    pub left: String,
    pub right: String,
}

impl Shape {
    pub fn pick(dice: &mut Rng, may_join: bool) -> Self {
        use Shape::*;
        let shapes =
            [Constant, Filter, Filter, Divide, Sum, Max, Total, Distinct, Union, Join, Join, LeftJoin, JoinAndDivide];
        shapes[dice.usize(..if may_join { shapes.len() } else { 9 })]
    }

    pub fn is_join(self) -> bool {
        matches!(self, Self::Join | Self::LeftJoin | Self::JoinAndDivide)
    }
}

impl fmt::Display for Query {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { left, right, .. } = self;
        match self.shape {
            Shape::Constant => write!(f, "select 1::bigint as k, 2::bigint as v"),
            Shape::Filter => write!(f, "select k, v from {left} where v > 1"),
            Shape::Divide => write!(f, "select k, 12 / v as v from {left}"),
            Shape::Sum => write!(f, "select k, sum(v) as v from {left} group by k"),
            Shape::Max => write!(f, "select k, max(v) as v from {left} group by k"),
            Shape::Total => write!(f, "select count(*) as k, min(v) as v from {left}"),
            Shape::Distinct => write!(f, "select distinct v as k, k as v from {left}"),
            Shape::Union => write!(f, "select k, v from {left} union all select k, v from {right}"),
            Shape::Join => write!(f, "select x.k, x.v + y.v as v from {left} x join {right} y on x.k = y.k"),
            Shape::LeftJoin => write!(f, "select x.k, y.v from {left} x left join {right} y on x.v = y.k"),
            Shape::JoinAndDivide => write!(f, "select x.k, x.v / y.v as v from {left} x join {right} y on x.k = y.k"),
        }
    }
}

impl Query {
    pub fn inputs(&self) -> Vec<&str> {
        match self.shape {
            Shape::Constant => vec![],
            shape if shape.is_join() || shape == Shape::Union => vec![&self.left, &self.right],
            _ => vec![&self.left],
        }
    }

    /// The rows, and how many errors there are.
    pub fn answer(&self, left: &Rows, right: &Rows) -> (Rows, i64) {
        let mut errors = 0;
        let mut divide = |k, dividend: Option<i64>, divisor: Option<i64>, weight| match dividend.zip(divisor) {
            Some((_, 0)) => {
                errors += weight;
                None
            }
            operands => Some(((k, operands.map(|(dividend, divisor)| dividend / divisor)), weight)),
        };
        let matches = |key: Option<i64>| right.iter().filter(move |((k, _), _)| key.is_some() && *k == key);
        let pairs = || left.iter().flat_map(|((k, x), n)| matches(k).map(move |((_, y), m)| (k, x, y, n * m)));
        let grouped = |fold: fn(i64, i64) -> i64, scale: fn(i64, i64) -> i64| {
            let mut groups = BTreeMap::<_, Option<i64>>::new();
            for ((k, v), weight) in left.iter() {
                let group = groups.entry(k).or_default();
                *group = group.iter().copied().chain(v.map(|v| scale(v, weight))).reduce(fold);
            }
            groups.into_iter().map(|row| (row, 1)).collect()
        };
        let rows = match self.shape {
            Shape::Constant => [((Some(1), Some(2)), 1)].into_iter().collect(),
            Shape::Filter => left.iter().filter(|((_, v), _)| *v > Some(1)).collect(),
            Shape::Divide => left.iter().filter_map(|((k, v), weight)| divide(k, Some(12), v, weight)).collect(),
            Shape::Sum => grouped(|a, b| a + b, |v, weight| v * weight),
            Shape::Max => grouped(i64::max, |v, _| v),
            Shape::Total => {
                [((Some(left.count()), left.iter().filter_map(|((_, v), _)| v).min()), 1)].into_iter().collect()
            }
            Shape::Distinct => left.iter().map(|((k, v), _)| ((v, k), 1)).collect(),
            Shape::Union => left.iter().chain(right.iter()).collect(),
            Shape::Join => pairs().map(|(k, x, y, weight)| ((k, x.zip(y).map(|(x, y)| x + y)), weight)).collect(),
            Shape::JoinAndDivide => pairs().filter_map(|(k, x, y, weight)| divide(k, x, y, weight)).collect(),
            Shape::LeftJoin => {
                let joined = left.iter().flat_map(|((k, v), n)| {
                    let alone = matches(v).next().is_none().then_some(((k, None), n));
                    matches(v).map(move |((_, y), m)| ((k, y), n * m)).chain(alone)
                });
                joined.collect()
            }
        };
        (rows, errors)
    }
}
