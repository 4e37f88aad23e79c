//! A hash of how a plan lays out its state.

use arrow::datatypes::DataType;
use xxhash_rust::xxh3::xxh3_64;

use super::{Bound, Call, Edge, Expiry, Frame, FrameBound, Function, Origin, Partitions, Plan, Ranking, SortKey};
use super::{Step, WindowCall};
use crate::Type;

impl Plan {
    /// Equal for two plans if the stored state of one fits the operators of the other. So it covers where each column
    /// comes from too: two of one type that changed places would fit, and be wrong.
    ///
    /// It is stored with the state, so it is made only of words and numbers that Weir itself defines.
    pub fn fingerprint(&self) -> u64 {
        let mut layout = Layout::default();
        // A plan with no state is free to change.
        if self.fragments.iter().flat_map(|fragment| &fragment.steps).any(Step::keeps_state) {
            for fragment in &self.fragments {
                layout.numbers(&[fragment.edges.len(), fragment.steps.len(), fragment.single.into()]);
                fragment.edges.iter().for_each(|edge| layout.edge(edge));
                fragment.steps.iter().for_each(|step| layout.step(step));
            }
        }
        self.schema.columns.iter().for_each(|column| layout.word(&column.ty.to_string()));
        xxh3_64(&layout.0)
    }
}

#[derive(Default)]
struct Layout(Vec<u8>);

impl Layout {
    fn edge(&mut self, edge: &Edge) {
        self.numbers(&[edge.port]);
        match &edge.from {
            Origin::Relation { name, columns } => {
                self.word(&name.to_lowercase());
                self.numbers(columns);
            }
            Origin::Fragment(number) => self.numbers(&[*number]),
            Origin::Values(_) | Origin::Changes => self.numbers(&[]),
        }
    }

    fn step(&mut self, step: &Step) {
        match step {
            Step::Filter(_) | Step::Expand(_) | Step::Repeat(_) | Step::Combine(_) => self.word("stateless"),
            Step::Project(exprs) => {
                self.word("project");
                exprs.iter().for_each(|expr| self.numbers(&expr.columns().collect::<Vec<_>>()));
            }
            Step::Threshold(threshold) => {
                self.word(match threshold.bound {
                    Bound::Input => "threshold of an input",
                    Bound::Now(_) => "threshold of now",
                    Bound::Watermark(_) => "threshold of a watermark",
                });
                self.rows(&threshold.input, &[threshold.column], threshold.keeps_above);
            }
            Step::Top(top) => {
                self.partitions("top", &top.rows);
                self.ranking(top.ranking);
                self.word(&format!("{} {} {}", top.offset, top.limit.unwrap_or(u64::MAX), top.is_numbered));
            }
            Step::Window(window) => {
                self.partitions("window", &window.rows);
                window.calls.iter().for_each(|call| self.window_call(call));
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
                self.numbers(&[join.conditions.is_empty().into()]);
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

    fn window_call(&mut self, call: &WindowCall) {
        match call {
            WindowCall::Rank(ranking) => self.ranking(*ranking),
            WindowCall::Shift { argument, by, .. } => self.word(&format!("shift {argument} by {by}")),
            WindowCall::First(argument, frame) => self.frame(&format!("first {argument}"), frame),
            WindowCall::Last(argument, frame) => self.frame(&format!("last {argument}"), frame),
            WindowCall::Aggregate(call, frame) => {
                self.frame("aggregate", frame);
                self.call(call);
            }
        }
    }

    fn ranking(&mut self, ranking: Ranking) {
        self.word(match ranking {
            Ranking::RowNumber => "row_number",
            Ranking::Rank => "rank",
            Ranking::DenseRank => "dense_rank",
        });
    }

    fn frame(&mut self, call: &str, frame: &Frame) {
        self.word(call);
        for bound in [frame.start, frame.end] {
            self.word(&match bound {
                FrameBound::Unbounded => "unbounded".into(),
                FrameBound::Rows(rows) => format!("{rows} rows"),
                FrameBound::Peers => "peers".into(),
                FrameBound::Value(column) => format!("value of {column}"),
            });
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
