//! The ids of a statement's columns.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::Type;
use crate::plan::expr::Operation;
use crate::plan::{Call, Expr, Function, Set};
use crate::sql::terms::bigint;

pub(in crate::sql) type ColumnId = usize;

/// New columns and their values.
pub(in crate::sql) type Computed = Vec<(ColumnId, Expr)>;

/// The columns of a relation that are read further on.
pub(in crate::sql) type Needed = BTreeSet<ColumnId>;

pub(in crate::sql) fn with(needed: &Needed, more: impl IntoIterator<Item = ColumnId>) -> Needed {
    needed.iter().copied().chain(more).collect()
}

pub(in crate::sql) fn with_reads<'a>(needed: &Needed, exprs: impl IntoIterator<Item = &'a Expr>) -> Needed {
    with(needed, exprs.into_iter().flat_map(Expr::columns))
}

/// The name and type of each id. Placeholders take their ids from here too.
#[derive(Default)]
pub(in crate::sql) struct Columns(Vec<(Arc<str>, Type)>);

impl Columns {
    pub fn add(&mut self, name: &str, ty: Type) -> ColumnId {
        const LONGEST_NAME: usize = 100;
        let cut = name.floor_char_boundary(LONGEST_NAME);
        self.0.push((if cut < name.len() { format!("{}…", &name[..cut]).into() } else { name.into() }, ty));
        self.0.len() - 1
    }

    /// A new id with the name and type of another.
    pub fn add_like(&mut self, id: ColumnId) -> ColumnId {
        self.0.push(self.0[id].clone());
        self.0.len() - 1
    }

    pub fn name(&self, id: ColumnId) -> &Arc<str> {
        &self.0[id].0
    }

    pub fn ty(&self, id: ColumnId) -> &Type {
        &self.0[id].1
    }

    pub fn read(&self, id: ColumnId) -> Expr {
        Expr::column(id, self.name(id).clone(), self.ty(id).clone())
    }

    pub fn placeholder(&self, id: ColumnId, arguments: Vec<Expr>) -> Expr {
        Expr::apply(Operation::Placeholder { id, name: self.name(id).clone() }, arguments, self.ty(id).clone())
    }

    /// The column that holds `value`: the one that it is, or a new one, which is added to `computed`.
    pub fn holding(&mut self, value: Expr, name: Option<&str>, computed: &mut Computed) -> ColumnId {
        value.as_column().unwrap_or_else(|| {
            let id = self.add(&name.map_or_else(|| value.to_string(), str::to_owned), value.ty().clone());
            computed.push((id, value));
            id
        })
    }

    /// The same, but a value that is in `computed` already is not added again.
    pub fn sharing(&mut self, value: Expr, computed: &mut Computed) -> ColumnId {
        let known = computed.iter().find(|(_, known)| known.size() == value.size() && *known == value);
        known.map(|(id, _)| *id).unwrap_or_else(|| self.holding(value, None, computed))
    }

    /// A `count`, `min` or `max`, and the column of its value.
    pub fn call(&mut self, function: Function, argument: Option<ColumnId>) -> (ColumnId, Call) {
        let ty = argument.filter(|_| function != Function::Count).map_or(Type::Bigint, |id| self.ty(id).clone());
        let label = format!("{}({})", function.name(), argument.map_or("*", |id| self.name(id)));
        let output = ty.arrow();
        (self.add(&label, ty), Call { function, argument, order: Vec::new(), output, label, merge: None })
    }

    /// The numbers from 1 to `last`, a `bigint`, and the column that holds each.
    pub fn counting(&mut self, name: &str, last: Expr, computed: &mut Computed) -> (ColumnId, Set) {
        let [one, stop] = [bigint(1), last].map(|value| self.sharing(value, computed));
        (self.add(name, Type::Bigint), Set::Series { start: one, stop, step: one })
    }
}
