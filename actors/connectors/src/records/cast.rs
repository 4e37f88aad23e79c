//! Casts the columns of a Parquet file or of a program's batch to the declared types, by the same rules as text.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, DecimalType};
use weir_graph::{Column, Type};

use super::{BadRows, Rules, nested};
use crate::value::{Fault, ValueWriter, text};

/// The type that an array has of itself, if it has one.
pub(crate) fn natural_type(data_type: &DataType) -> Option<Type> {
    match data_type {
        DataType::Decimal256(..) => Some(Type::Text),
        DataType::LargeBinary => Some(Type::Bytea),
        DataType::Dictionary(_, values) => natural_type(values),
        _ if data_type.is_nested() => match nested::element(data_type).filter(|element| !element.is_nested()) {
            Some(element) => Type::array_of(natural_type(element)?),
            None => Some(Type::Jsonb),
        },
        _ => Type::from_arrow(data_type),
    }
}

/// `array` as values of `column`. Rows that do not fit are noted in `bad`.
pub(crate) fn to_column(
    array: &ArrayRef,
    column: &Column,
    rules: &Rules,
    bad: &mut BadRows,
) -> anyhow::Result<ArrayRef> {
    let natural = natural_type(array.data_type()).unwrap_or(Type::Text);
    // A list of text is parsed element by element, which JSON's quotes would keep `jsonb` from being.
    let is_plain_list = match (nested::element(array.data_type()), natural.element(), column.ty.element()) {
        (Some(held), Some(element), Some(wanted)) => {
            *element == Type::Text || element == wanted && element.arrow() == *held
        }
        _ => false,
    };
    if array.data_type().is_nested() && !is_plain_list {
        return to_column(&nested::to_json(array)?, column, rules, bad);
    }
    let is_direct = natural == column.ty || casts_directly(&natural, &column.ty);
    let target = match array.data_type() {
        _ if is_direct => column.ty.arrow(),
        DataType::UInt64 => DataType::Utf8,
        _ => natural.arrow(),
    };
    // Arrow's casts give NULL for what does not fit.
    let mut values = cast(array, &target)?;
    if values.logical_null_count() > array.logical_null_count() {
        let fault = if column.ty == Type::Text { Fault::Invalid } else { Fault::OutOfRange };
        let writer = ValueWriter::new(array);
        for row in (0..values.len()).filter(|row| values.is_null(*row)) {
            if let Some(value) = writer.text(row) {
                bad.note_fault(row, fault, column, &value);
            }
        }
    }
    if !is_direct {
        values = through_text(&values, column, rules, bad);
    }
    if !column.nullable && values.null_count() > 0 {
        (0..values.len())
            .filter(|row| values.is_null(*row))
            .for_each(|row| bad.note_fault(row, Fault::Null, column, ""));
    }
    Ok(values)
}

/// As [`to_column`], for an array that a program made.
pub(crate) fn fit_column(array: &ArrayRef, column: &Column, bad: &mut BadRows) -> Result<ArrayRef, String> {
    let values = to_column(array, column, &Rules::plain(), bad)
        .map_err(|error| format!("column `{}`: {error:#}", column.name))?;
    // Nothing makes a decimal array keep to its precision.
    if let Some(decimals) = values.as_primitive_opt::<Decimal128Type>() {
        let is_wide = |value: i128| !Decimal128Type::is_valid_decimal_precision(value, decimals.precision());
        for (row, _) in decimals.iter().enumerate().filter(|(_, value)| value.is_some_and(is_wide)) {
            bad.note_fault(row, Fault::OutOfRange, column, &text(&values, &column.ty, row).unwrap_or_default());
        }
    }
    Ok(values)
}

/// Whether Arrow's own cast neither rounds nor reinterprets.
fn casts_directly(from: &Type, to: &Type) -> bool {
    use Type::{Bigint, Bytea, Double, Int, Real, Smallint, Text, Timestamp, Timestamptz};
    matches!(
        (from, to),
        (Smallint | Int | Bigint, Smallint | Int | Bigint)
            | (Smallint | Int | Real, Double)
            | (Timestamp, Timestamptz)
            | (Timestamptz, Timestamp)
            | (Bytea, Text)
    )
}

fn through_text(array: &ArrayRef, column: &Column, rules: &Rules, bad: &mut BadRows) -> ArrayRef {
    let held = natural_type(array.data_type()).unwrap_or(Type::Text);
    let (writer, mut bytes) = (ValueWriter::typed(array, &held), Vec::new());
    let mut write = |row| {
        let start = bytes.len();
        writer.plain(row, &mut bytes).then_some(start..bytes.len())
    };
    let spans: Vec<_> = (0..array.len()).map(&mut write).collect();
    let written = String::from_utf8_lossy(&bytes);
    let cell = |row: usize| spans[row].clone().map(|span| &written[span]).filter(|text| !rules.nulls.lists(text));
    let mut builder = rules.builder(&Column::new(&column.name, column.ty.clone()), &rules.spelling);
    for (row, fault) in builder.extend((0..array.len()).map(cell)) {
        bad.note_fault(row, fault, column, cell(row).unwrap_or_default());
    }
    builder.finish()
}
