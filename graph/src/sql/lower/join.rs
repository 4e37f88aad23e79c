//! Joins.

use super::stream::{Stream, locate, places};
use super::{Lowering, Needed, threshold};
use crate::plan::{Expr, Join, JoinKind, JoinSide, Step};
use crate::sql::relation::JoinNode;

impl Lowering {
    pub(super) fn join(&mut self, mut join: JoinNode, needed: &Needed) -> Stream {
        if let Some(crossing) = threshold::take_crossing(&mut join, needed) {
            return self.bounded_by_row(join, crossing, needed);
        }
        let emits_right = join.emits_right();
        let JoinNode { kind, left, right, keys, conditions, mark } = join;
        let (left_key, right_key): (Vec<_>, Vec<_>) = keys.iter().map(|key| (key.left, key.right)).unzip();
        let (mut edges, mut columns) = (Vec::new(), Vec::new());
        let [left, right] = [(0, left, &left_key), (1, right, &right_key)].map(|(port, relation, key)| {
            let stream = self.narrowly(relation, needed, conditions.iter().flat_map(Expr::columns).chain(key.clone()));
            let key = places(key, &stream.columns);
            edges.extend(self.close(stream.open, &key, port));
            columns.extend(&stream.columns);
            JoinSide { input: self.types(&stream.columns), key, append_only: stream.append_only, expiry: None }
        });
        let append_only = matches!(kind, JoinKind::Inner | JoinKind::Semi) && left.append_only && right.append_only;
        let mut stream = Stream::new(self.start(edges, keys.is_empty(), &columns), Vec::new(), append_only);
        stream.placed_by = match kind {
            JoinKind::Inner => vec![left_key, right_key],
            JoinKind::Full => Vec::new(),
            _ => vec![left_key],
        };
        let conditions = locate(&conditions, &columns);
        if !emits_right {
            columns.splice(left.input.len().., mark);
        }
        let null_safe = keys.iter().map(|key| key.null_safe).collect();
        self.push(&mut stream, &Step::Join(Join { kind, left, right, null_safe, conditions }), columns);
        stream
    }
}
