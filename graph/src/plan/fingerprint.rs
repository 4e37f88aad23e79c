//! A hash of how a plan lays out its state.

use arrow::datatypes::DataType;
use xxhash_rust::xxh3::xxh3_64;

use super::{Call, Expiry, Function, Partitions, Plan, SortKey, Step, WindowCall};
use crate::Type;

impl Plan {
    /// Equal for two plans if the stored state of one fits the operators of the other.
    ///
    /// It is stored with the state, so it is made only of words and numbers that Weir itself defines.
    pub fn fingerprint(&self) -> u64 {
        let mut layout = Layout::default();
        for (fragment_index, fragment) in self.fragments.iter().enumerate() {
            for (step_index, step) in fragment.steps.iter().enumerate() {
                if step.keeps_state() {
                    layout.numbers(&[fragment_index, step_index, fragment.single.into()]);
                    layout.step(step);
                }
            }
        }
        self.schema.columns.iter().for_each(|column| layout.word(&column.ty.to_string()));
        xxh3_64(&layout.0)
    }
}

#[derive(Default)]
struct Layout(Vec<u8>);

impl Layout {
    fn step(&mut self, step: &Step) {
        match step {
            Step::Filter(_) | Step::Project(_) | Step::Expand(_) | Step::Repeat(_) | Step::Combine(_) => {}
            Step::Threshold(threshold) => {
                self.word("threshold");
                self.rows(&threshold.input, &[threshold.column], threshold.keeps_above);
            }
            Step::Top(top) => {
                self.partitions("top", &top.rows);
                self.word(&format!("{} {}", top.offset, top.limit.unwrap_or(u64::MAX)));
            }
            Step::Window(window) => {
                self.partitions("window", &window.rows);
                for call in &window.calls {
                    match call {
                        WindowCall::Rank(_) => self.word("rank"),
                        WindowCall::Shift { .. } => self.word("shift"),
                        WindowCall::First(..) => self.word("first"),
                        WindowCall::Last(..) => self.word("last"),
                        WindowCall::Aggregate(call, _) => self.call(call),
                    }
                }
            }
            Step::Session(session) => self.partitions("session", &session.rows),
            Step::Aggregate(aggregate) => {
                self.word("aggregate");
                self.rows(&aggregate.input, &aggregate.key, aggregate.append_only);
                self.expiry(aggregate.expiry.as_ref());
                aggregate.calls.iter().for_each(|call| self.call(call));
            }
            Step::Join(join) => {
                self.word(join.kind.name());
                for side in [&join.left, &join.right] {
                    self.rows(&side.input, &side.key, side.append_only);
                    self.expiry(side.expiry.as_ref());
                }
                self.numbers(&join.null_safe.iter().copied().map(usize::from).collect::<Vec<_>>());
            }
            Step::Custom(custom) => {
                self.word("custom");
                custom.ports.iter().for_each(|(_, key)| self.numbers(key));
            }
            Step::Upsert(schema) => {
                self.word("upsert");
                let types: Vec<_> = schema.columns.iter().map(|column| column.ty.arrow()).collect();
                self.rows(&types, schema.key.as_deref().unwrap_or_default(), schema.append_only);
            }
        }
    }

    fn call(&mut self, call: &Call) {
        self.word(call.function.name());
        self.numbers(call.argument.as_slice());
        match call.function {
            Function::StringAgg { separator } => self.numbers(&[separator]),
            Function::ArrayAgg { filter } => self.numbers(filter.as_slice()),
            _ => {}
        }
        self.order(&call.order);
        self.data_type(&call.output);
    }

    fn partitions(&mut self, step: &str, rows: &Partitions) {
        self.word(step);
        self.rows(&rows.input, &rows.key, rows.append_only);
        self.order(&rows.order);
        self.expiry(rows.expiry.as_ref());
    }

    fn order(&mut self, order: &[SortKey]) {
        let terms = order.iter().flat_map(|term| [term.column, term.descending.into(), term.nulls_first.into()]);
        self.numbers(&terms.collect::<Vec<_>>());
    }

    fn expiry(&mut self, expiry: Option<&Expiry>) {
        self.numbers(expiry.map(|expiry| expiry.column).as_slice());
    }

    fn rows(&mut self, types: &[DataType], key: &[usize], append_only: bool) {
        self.numbers(&[types.len(), append_only.into()]);
        types.iter().for_each(|data_type| self.data_type(data_type));
        self.numbers(key);
    }

    fn data_type(&mut self, data_type: &DataType) {
        self.word(&Type::from_arrow(data_type).map(|ty| ty.to_string()).unwrap_or_default());
    }

    fn word(&mut self, word: &str) {
        self.0.extend(word.bytes().chain([0]));
    }

    fn numbers(&mut self, numbers: &[usize]) {
        self.0.extend([numbers.len()].iter().chain(numbers).flat_map(|&number| (number as u64).to_le_bytes()));
    }
}
