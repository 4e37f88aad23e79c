//! Scalar expressions with PostgreSQL's meaning, evaluated a column at a time.

mod arithmetic;
pub(crate) mod array;
mod builtin;
pub(crate) mod calendar;
mod cast;
mod compare;
pub(crate) mod convert;
mod decimal;
mod display;
mod evaluate;
mod function;
pub(crate) mod json;
mod parse;
mod temporal;
#[cfg(test)]
mod tests;
mod text;
mod to_char;
mod value;

use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, new_null_array};
use arrow::datatypes::DataType;

pub(crate) use self::arithmetic::Arithmetic;
use self::builtin::Builtin;
pub(crate) use self::compare::Comparison;
pub(crate) use self::decimal::{MAX_DIGITS, digits};
pub(crate) use self::function::{LibraryFunction, plain_words};
pub(crate) use self::to_char::TO_CHAR;
use crate::Type;
use crate::logic::Scalar;

/// A deterministic function of one row, evaluated a batch at a time.
#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    operation: Operation,
    arguments: Arc<[Expr]>,
    ty: Type,
    data_type: DataType,
    /// Its nodes, counting a shared one each time that it is evaluated.
    size: usize,
    fallible: bool,
    /// For a parameter whose type is sought, where to note the first that it is cast to.
    sought: Option<Arc<OnceLock<Type>>>,
}

/// Why some row of a batch has no value. For a batch of one row, the message depends on that row alone.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct EvalError(pub String);

/// What a node does. The planner has already cast its arguments to the types that it takes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Operation {
    Column {
        index: usize,
        name: Arc<str>,
    },
    /// An array of one value.
    Constant(ArrayRef),
    /// A constant, such as `'2026-01-01'`, `null` or `$1`, that takes its type from where it is used.
    Untyped(ArrayRef),
    Arithmetic(Arithmetic),
    Negate,
    Abs,
    Compare(Comparison),
    /// Whether the first argument equals any of the others.
    In,
    /// Whether a comparison holds between a value and any element of an array, or all of them.
    Quantified {
        comparison: Comparison,
        all: bool,
    },
    Like {
        ignore_case: bool,
    },
    Concatenate,
    And,
    Or,
    Not,
    IsNull,
    /// Pairs of a condition and a result, then the result if no condition holds.
    Case,
    Coalesce,
    Cast,
    /// A float's nearest whole number, ties going to the even one.
    RoundEven,
    Function(Arc<LibraryFunction>),
    Builtin(Builtin),
    /// A function of the embedding program.
    Custom(Arc<Scalar>),
    /// A subquery, a value of an outer query or `now()`, which the planner replaces.
    Placeholder {
        id: usize,
        name: Arc<str>,
    },
    /// An error for any row that reaches it.
    Fail(&'static str),
}

impl Expr {
    /// The type of its values.
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// Whether its value depends on a column.
    pub fn reads(&self, column: usize) -> bool {
        self.columns().any(|read| read == column)
    }

    pub(crate) fn column(index: usize, name: Arc<str>, ty: Type) -> Self {
        Self::node(Operation::Column { index, name }, Vec::new(), ty)
    }

    pub(crate) fn constant(value: ArrayRef, ty: Type) -> Self {
        Self::node(Operation::Constant(value), Vec::new(), ty)
    }

    pub(crate) fn null(ty: Type) -> Self {
        Self::constant(new_null_array(&ty.arrow(), 1), ty)
    }

    /// The same constant, free to take another type.
    pub(crate) fn untyped(mut self) -> Self {
        if let Operation::Constant(value) = self.operation {
            self.operation = Operation::Untyped(value);
        }
        self
    }

    /// A NULL that stands for a parameter, and notes in `sought` the type that its use gives it.
    pub(crate) fn seeking(sought: Arc<OnceLock<Type>>) -> Self {
        Self { sought: Some(sought), ..Self::null(Type::Text).untyped() }
    }

    /// Tells a parameter whose type is sought that it is used as a `ty`.
    pub(crate) fn note_use(&self, ty: &Type) {
        self.sought.iter().for_each(|sought| _ = sought.get_or_init(|| ty.clone()));
    }

    /// Applies an operation, at once if its arguments are constants.
    ///
    /// One that fails is left for the rows that reach it, as a `case` may keep them all away.
    pub(crate) fn apply(operation: Operation, arguments: Vec<Self>, ty: Type) -> Self {
        let foldable = arguments.iter().all(|argument| argument.as_constant().is_some());
        let expr = Self::node(operation, arguments, ty);
        match foldable.then(|| expr.evaluate_constant()) {
            Some(Ok(value)) => Self::constant(value, expr.ty),
            _ => expr,
        }
    }

    fn node(operation: Operation, arguments: Vec<Self>, ty: Type) -> Self {
        let size = arguments.iter().fold(1, |size: usize, argument| size.saturating_add(argument.size));
        let fallible = arguments.iter().any(Self::is_fallible)
            || match &operation {
                Operation::Arithmetic(operator) => operator.can_fail(&arguments[1], &ty),
                Operation::Negate | Operation::Abs | Operation::Custom(_) | Operation::Fail(_) => true,
                Operation::Cast => cast::can_fail(&arguments[0].ty, &ty),
                Operation::Function(function) => function.can_fail(),
                Operation::Builtin(builtin) => builtin.fallible,
                _ => false,
            };
        Self { operation, arguments: arguments.into(), data_type: ty.arrow(), ty, size, fallible, sought: None }
    }

    pub(crate) fn ty(&self) -> &Type {
        &self.ty
    }

    pub(crate) fn operation(&self) -> &Operation {
        &self.operation
    }

    pub(crate) fn arguments(&self) -> &[Self] {
        &self.arguments
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }

    /// Whether some row could make it fail. Such an expression must see only the rows that the query gives it.
    pub(crate) fn is_fallible(&self) -> bool {
        self.fallible
    }

    pub(crate) fn is_untyped(&self) -> bool {
        matches!(self.operation, Operation::Untyped(_))
    }

    pub(crate) fn as_constant(&self) -> Option<&ArrayRef> {
        match &self.operation {
            Operation::Constant(value) | Operation::Untyped(value) => Some(value),
            _ => None,
        }
    }

    pub(crate) fn as_column(&self) -> Option<usize> {
        match self.operation {
            Operation::Column { index, .. } => Some(index),
            _ => None,
        }
    }

    /// It, and all that it is made of.
    pub(crate) fn parts(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || pending.pop().inspect(|expr| pending.extend(expr.arguments())))
    }

    /// The columns that it reads, with repeats.
    pub(crate) fn columns(&self) -> impl Iterator<Item = usize> {
        self.parts().filter_map(Self::as_column)
    }

    /// Replaces each outermost part for which `replacement` gives something.
    pub(crate) fn replace(&self, replacement: &mut impl FnMut(&Self) -> Option<Self>) -> Self {
        match replacement(self) {
            Some(expr) => expr,
            None if self.arguments.is_empty() => self.clone(),
            None => {
                let arguments = self.arguments.iter().map(|argument| argument.replace(replacement)).collect();
                Self::node(self.operation.clone(), arguments, self.ty.clone())
            }
        }
    }
}

impl From<arrow::error::ArrowError> for EvalError {
    fn from(error: arrow::error::ArrowError) -> Self {
        Self(plain_words(&error.to_string()))
    }
}
