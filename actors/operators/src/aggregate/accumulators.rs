//! The accumulators that some aggregate calls need. Calls that can share one do.

use std::iter::once;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, NullArray};
use arrow::datatypes::{DataType, Int64Type};
use weir_graph::Type;
use weir_graph::plan::{Call, Function};
use weir_snapshot::Chunk;

use super::accumulator::Accumulator;
use super::concat::{self, RESULT_BYTES};
use super::custom::States;
use super::extreme::extreme;
use super::sums::{DecimalSum, FloatSum, IntegerSum, IntervalSum};
use super::totals::{Counts, Totals};
use super::variance::Moments;
use crate::state::{Sizes, Slot};

/// The pages of a multiset count no more copies than this.
const RANKED_ROWS: u128 = 1 << 62;

/// Which accumulator a call reads.
#[derive(Clone, Copy)]
enum Source {
    Rows,
    Packed(usize),
    /// None: a multiset gives its value.
    Multiset,
    /// A multiset gives its value, and this accumulator the size that it would have.
    Concat(usize),
}

/// A small state for each slot, from which the calls' values follow.
pub(crate) struct Accumulators {
    slots: usize,
    /// Each group's rows. It is the first packed column, whether or not a call counts them.
    rows: Counts,
    /// The other packed columns, each with the function that it serves and the input column that it reads.
    packed: Vec<(Function, usize, Box<dyn Accumulator>)>,
    calls: Vec<(Call, Source)>,
}

fn accumulator(function: Function, input: &DataType) -> Box<dyn Accumulator> {
    match (function, input) {
        (Function::Count, _) => Box::new(Counts::default()),
        (Function::Min | Function::Max, _) => extreme(input, function),
        (Function::VarPop, _) => Box::new(Totals::<Moments>::new(input)),
        (Function::StringAgg { .. } | Function::ArrayAgg { .. }, _) => {
            Box::new(Totals::<IntegerSum>::new(&DataType::Int64))
        }
        (_, DataType::Float32 | DataType::Float64) => Box::new(Totals::<FloatSum>::new(input)),
        (_, DataType::Decimal128(..)) => Box::new(Totals::<DecimalSum>::new(input)),
        (_, DataType::Interval(_)) => Box::new(Totals::<IntervalSum>::new(input)),
        _ => Box::new(Totals::<IntegerSum>::new(input)),
    }
}

/// The message for a call that [`Accumulators::finish`] says has failed.
pub(crate) fn failure(Call { function, label, output, .. }: &Call) -> String {
    if matches!(function, Function::StringAgg { .. } | Function::ArrayAgg { .. }) {
        return format!("{label} is larger than the limit of {} MiB", RESULT_BYTES >> 20);
    }
    let output = Type::from_arrow(output).map_or_else(|| output.to_string(), |output| output.to_string());
    format!("overflow: {label} is out of range for {output}")
}

/// Where `item` is in `items`, to which it is added if it is new.
pub(super) fn position<T: PartialEq>(items: &mut Vec<T>, item: T) -> usize {
    items.iter().position(|other| *other == item).unwrap_or_else(|| {
        items.push(item);
        items.len() - 1
    })
}

impl Accumulators {
    /// For `calls` over rows of `input`. It answers `min` and `max` only if those rows are `append_only`, and never
    /// `string_agg`, `array_agg` or a percentile.
    pub fn new(input: &[DataType], calls: &[Call], append_only: bool) -> Self {
        let mut functions = Vec::new();
        let mut source = |call: &Call| {
            let Some(column) = call.argument else { return Source::Rows };
            let mut shared = |function| position(&mut functions, (function, column));
            match call.function {
                Function::Min | Function::Max if !append_only => Source::Multiset,
                Function::PercentileCont(_) | Function::PercentileDisc(_) => Source::Multiset,
                Function::StringAgg { .. } | Function::ArrayAgg { .. } => Source::Concat(shared(call.function)),
                Function::Avg => Source::Packed(shared(Function::Sum)),
                Function::VarSamp => Source::Packed(shared(Function::VarPop)),
                function => Source::Packed(shared(function)),
            }
        };
        let packed = |(function, column): (Function, usize)| {
            let mut served = calls.iter().filter(|call| call.function == function && call.argument == Some(column));
            let custom = served.find_map(|call| Some(Box::new(States::new(call.merge.clone()?)) as _));
            (function, column, custom.unwrap_or_else(|| accumulator(function, &input[column])))
        };
        let calls = calls.iter().map(|call| (call.clone(), source(call))).collect();
        Self { slots: 0, rows: Counts::default(), packed: functions.into_iter().map(packed).collect(), calls }
    }

    /// How many columns [`Accumulators::pack`] gives.
    pub fn packed_columns(&self) -> usize {
        1 + self.packed.len()
    }

    /// The sum of the weights of a group's rows.
    pub fn rows(&self, group: Slot) -> i128 {
        self.rows.get(group)
    }

    /// Adds empty groups until there are `slots`.
    pub fn grow(&mut self, slots: usize) {
        if slots > self.slots {
            self.slots = slots;
            self.all_mut().for_each(|accumulator| accumulator.grow(slots));
        }
    }

    /// Adds each input row to the group beside it.
    pub fn add(&mut self, groups: &[Slot], rows: &Chunk) {
        self.rows.add(groups, None, rows.weights());
        for (function, column, accumulator) in &mut self.packed {
            let sizes = concat::sizes(*function, *column, rows.columns());
            accumulator.add(groups, Some(sizes.as_ref().unwrap_or(&rows.columns()[*column])), rows.weights());
        }
    }

    /// The state of each of `groups`. Equal states have equal bits.
    pub fn pack(&self, groups: &[Slot]) -> Vec<ArrayRef> {
        self.all().map(|accumulator| accumulator.pack(groups)).collect()
    }

    /// Adds what [`Accumulators::pack`] gave, as many times as its weight.
    pub fn merge(&mut self, groups: &[Slot], packed: &[ArrayRef], weights: &[i64]) {
        self.all_mut().zip(packed).for_each(|(accumulator, column)| accumulator.merge(groups, column, weights));
    }

    /// Each call's values, and for each group the first call that failed, if one did. A call that it does not answer
    /// has a column of the null type.
    pub fn finish(&self, groups: &[Slot]) -> (Vec<ArrayRef>, Vec<Option<i32>>) {
        let (mut columns, mut failures) = (Vec::new(), vec![None; groups.len()]);
        for (index, (call, source)) in (0..).zip(&self.calls) {
            let mut failed = Vec::new();
            columns.push(match *source {
                Source::Rows => self.rows.finish(groups, call, &mut failed),
                Source::Packed(at) => self.packed[at].2.finish(groups, call, &mut failed),
                Source::Multiset => {
                    if !matches!(call.function, Function::Min | Function::Max) {
                        failed.extend(
                            (0..groups.len()).filter(|at| self.rows(groups[*at]).unsigned_abs() >= RANKED_ROWS),
                        );
                    }
                    Arc::new(NullArray::new(groups.len()))
                }
                Source::Concat(at) => {
                    let sum = Call { function: Function::Sum, output: DataType::Int64, ..call.clone() };
                    let sizes = self.packed[at].2.finish(groups, &sum, &mut failed);
                    let sizes = sizes.as_primitive::<Int64Type>().iter().enumerate();
                    failed.extend(sizes.filter(|(_, size)| *size > Some(RESULT_BYTES as i64)).map(|(at, _)| at));
                    Arc::new(NullArray::new(groups.len()))
                }
            });
            failed.into_iter().for_each(|position| failures[position] = failures[position].or(Some(index)));
        }
        (columns, failures)
    }

    /// Makes `groups` as new groups would be.
    pub fn reset(&mut self, groups: &[Slot]) {
        self.all_mut().for_each(|accumulator| accumulator.reset(groups));
    }

    /// Whether each group has anything to pack. With negative weights, one with no rows may.
    pub fn occupied(&self, groups: &[Slot]) -> Vec<bool> {
        let mut occupied = vec![false; groups.len()];
        self.all().for_each(|accumulator| accumulator.mark_occupied(groups, &mut occupied));
        occupied
    }

    /// Those of `groups` that are as new groups would be.
    pub fn vacant(&self, groups: &[Slot]) -> Vec<Slot> {
        let groups: Vec<Slot> = groups.iter().copied().filter(|group| self.rows(*group) == 0).collect();
        let occupied = self.occupied(&groups);
        groups.into_iter().zip(occupied).filter_map(|(group, occupied)| (!occupied).then_some(group)).collect()
    }

    /// Adds the bytes of what it would give for `groups`.
    pub fn measure(&self, groups: &[Slot], sizes: &mut Sizes) {
        self.all().for_each(|accumulator| accumulator.measure(groups, sizes));
    }

    pub fn memory_bytes(&self) -> usize {
        self.all().map(Accumulator::memory_bytes).sum()
    }

    fn all(&self) -> impl Iterator<Item = &dyn Accumulator> {
        once(&self.rows as &dyn Accumulator).chain(self.packed.iter().map(|(.., packed)| packed.as_ref()))
    }

    fn all_mut(&mut self) -> impl Iterator<Item = &mut (dyn Accumulator + 'static)> {
        once(&mut self.rows as &mut dyn Accumulator).chain(self.packed.iter_mut().map(|(.., packed)| packed.as_mut()))
    }
}
