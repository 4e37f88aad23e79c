//! The accumulators that an aggregate's calls need. Calls that can share one do.

use std::iter::once;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use weir_graph::plan::{self, Call, Function};
use weir_snapshot::Chunk;

use super::accumulator::{Accumulator, Packed};
use super::extreme::Extreme;
use super::multiset::Multiset;
use super::ranked::{Float, Interval};
use super::sums::{DecimalSum, FloatSum, IntegerSum, IntervalSum};
use super::totals::{Counts, Totals};
use crate::state::{Sizes, Slot};

/// Which accumulator a call reads.
#[derive(Clone, Copy)]
enum Source {
    Rows,
    Packed(usize),
    Multiset(usize),
}

pub(super) struct Accumulators {
    /// Each group's rows. It is the first packed column, whether or not a call counts them.
    rows: Counts,
    /// The other packed columns, each with the input column that it reads.
    packed: Vec<(usize, Box<dyn Packed>)>,
    multisets: Vec<(usize, Box<dyn Accumulator>)>,
    calls: Vec<(Call, Source)>,
}

/// Makes a `$accumulator<V>`, where `V` is how values of `$data_type` are ranked.
macro_rules! ranked {
    ($accumulator:ident, $data_type:expr $(, $argument:expr)?) => {
        match $data_type {
            DataType::Float32 | DataType::Float64 => Box::new($accumulator::<Float>::new($data_type $(, $argument)?)),
            DataType::Decimal128(..) => Box::new($accumulator::<i128>::new($data_type $(, $argument)?)),
            DataType::Interval(_) => Box::new($accumulator::<Interval>::new($data_type $(, $argument)?)),
            DataType::Utf8 | DataType::Binary => Box::new($accumulator::<[u8]>::new($data_type $(, $argument)?)),
            _ => Box::new($accumulator::<i64>::new($data_type $(, $argument)?)),
        }
    };
}

fn packed(function: Function, input: &DataType) -> Box<dyn Packed> {
    match (function, input) {
        (Function::Count, _) => Box::new(Counts::default()),
        (Function::Min | Function::Max, _) => ranked!(Extreme, input, function),
        (_, DataType::Float32 | DataType::Float64) => Box::new(Totals::<FloatSum>::new(input)),
        (_, DataType::Decimal128(..)) => Box::new(Totals::<DecimalSum>::new(input)),
        (_, DataType::Interval(_)) => Box::new(Totals::<IntervalSum>::new(input)),
        _ => Box::new(Totals::<IntegerSum>::new(input)),
    }
}

fn multiset(input: &DataType) -> Box<dyn Accumulator> {
    ranked!(Multiset, input)
}

/// Where `item` is in `items`, to which it is added if it is new.
fn position<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|other| *other == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

impl Accumulators {
    pub fn new(plan: &plan::Aggregate) -> Self {
        let (mut functions, mut ranked) = (Vec::new(), Vec::new());
        let mut source = |call: &Call| match (call.function, call.argument) {
            (_, None) => Source::Rows,
            (Function::Min | Function::Max, Some(column)) if !plan.append_only => {
                Source::Multiset(position(&mut ranked, column))
            }
            (Function::Avg, Some(column)) => Source::Packed(position(&mut functions, (Function::Sum, column))),
            (function, Some(column)) => Source::Packed(position(&mut functions, (function, column))),
        };
        let calls = plan.calls.iter().map(|call| (call.clone(), source(call))).collect();
        let packed = |(function, column): (Function, usize)| (column, packed(function, &plan.input[column]));
        Self {
            rows: Counts::default(),
            packed: functions.into_iter().map(packed).collect(),
            multisets: ranked.into_iter().map(|column| (column, multiset(&plan.input[column]))).collect(),
            calls,
        }
    }

    /// The input column that each multiset holds.
    pub fn multiset_arguments(&self) -> impl Iterator<Item = usize> {
        self.multisets.iter().map(|(column, _)| *column)
    }

    pub fn packed_columns(&self) -> usize {
        1 + self.packed.len()
    }

    pub fn rows(&self, group: Slot) -> i128 {
        self.rows.get(group)
    }

    pub fn grow(&mut self, groups: usize) {
        self.rows.grow(groups);
        self.packed.iter_mut().for_each(|(_, packed)| packed.grow(groups));
        self.multisets.iter_mut().for_each(|(_, multiset)| multiset.grow(groups));
    }

    /// Adds input rows to all but the multisets.
    pub fn add(&mut self, groups: &[Slot], rows: &Chunk) {
        self.rows.add(groups, None, rows.weights());
        for (column, packed) in &mut self.packed {
            packed.add(groups, Some(&rows.columns()[*column]), rows.weights());
        }
    }

    pub fn pack(&self, groups: &[Slot]) -> Vec<ArrayRef> {
        self.all_packed().map(|packed| packed.pack(groups)).collect()
    }

    /// Adds what `pack` gave.
    pub fn merge_packed(&mut self, groups: &[Slot], columns: &[ArrayRef], weights: &[i64]) {
        self.rows.merge(groups, &columns[0], weights);
        for ((_, packed), column) in self.packed.iter_mut().zip(&columns[1..]) {
            packed.merge(groups, column, weights);
        }
    }

    pub fn merge_values(&mut self, multiset: usize, groups: &[Slot], values: &ArrayRef, weights: &[i64]) {
        self.multisets[multiset].1.merge(groups, values, weights);
    }

    /// Each call's values, and for each group the first call that is out of range, if one is.
    pub fn finish(&self, groups: &[Slot]) -> (Vec<ArrayRef>, Vec<Option<i32>>) {
        let (mut columns, mut failures) = (Vec::new(), vec![None; groups.len()]);
        for (index, (call, source)) in (0..).zip(&self.calls) {
            let accumulator: &dyn Accumulator = match *source {
                Source::Rows => &self.rows,
                Source::Packed(at) => self.packed[at].1.as_ref(),
                Source::Multiset(at) => self.multisets[at].1.as_ref(),
            };
            let mut failed = Vec::new();
            columns.push(accumulator.finish(groups, call, &mut failed));
            failed.into_iter().for_each(|position| failures[position] = failures[position].or(Some(index)));
        }
        (columns, failures)
    }

    /// Whether each group has anything to pack.
    pub fn packable(&self, groups: &[Slot]) -> Vec<bool> {
        let mut occupied = vec![false; groups.len()];
        self.all_packed().for_each(|packed| packed.mark_occupied(groups, &mut occupied));
        occupied
    }

    /// Those of `groups` that are as new groups would be. With negative weights, having no rows is not enough.
    pub fn vacant(&self, groups: &[Slot]) -> Vec<Slot> {
        let groups: Vec<Slot> = groups.iter().copied().filter(|group| self.rows(*group) == 0).collect();
        let mut occupied = vec![false; groups.len()];
        self.all().for_each(|accumulator| accumulator.mark_occupied(&groups, &mut occupied));
        groups.into_iter().zip(occupied).filter_map(|(group, occupied)| (!occupied).then_some(group)).collect()
    }

    pub fn measure(&self, groups: &[Slot], sizes: &mut Sizes) {
        self.all().for_each(|accumulator| accumulator.measure(groups, sizes));
    }

    pub fn memory_bytes(&self) -> usize {
        self.all().map(Accumulator::memory_bytes).sum()
    }

    fn all_packed(&self) -> impl Iterator<Item = &dyn Packed> {
        once(&self.rows as &dyn Packed).chain(self.packed.iter().map(|(_, packed)| packed.as_ref()))
    }

    fn all(&self) -> impl Iterator<Item = &dyn Accumulator> {
        let packed = self.all_packed().map(|packed| packed as &dyn Accumulator);
        packed.chain(self.multisets.iter().map(|(_, multiset)| multiset.as_ref()))
    }
}
