//! The scalar functions that Flink has, or can be made to have, with Weir's meaning. Any other is refused.

use arrow::array::AsArray;

use super::expr::text_of;
use super::{Query, Result};
use crate::Type;
use crate::flink::Refusal;
use crate::flink::spelling::{cast, list};
use crate::flink::values::{finite, narrowed};
use crate::plan::Expr;
use crate::sql::typing::is_float;

impl Query<'_> {
    pub(super) fn function(&self, name: &str, arguments: &[Expr], ty: &Type) -> Result {
        let call = match name {
            "date_bin" | "date_part" | "date_trunc" | "timezone" | "to_char" => self.calendar(name, arguments, ty)?,
            "array_element" => self.element(arguments, ty)?,
            _ => self.plain(name, arguments, ty)?,
        };
        let written = match name {
            "date_part" => "extract",
            "substr" => "substring",
            "strpos" => "position",
            _ => name,
        };
        call.ok_or_else(|| Refusal::new(format!("this call of `{written}`")).at(written))
    }

    /// An element of a constant array, which is how a `rollup` tells its sets apart.
    fn element(&self, arguments: &[Expr], ty: &Type) -> Result<Option<String>> {
        let [array, place] = arguments else { return Ok(None) };
        let elements = array.as_constant().and_then(|array| array.as_list_opt::<i32>()?.iter().next()?);
        let Some(elements) = elements.filter(|elements| !elements.is_empty()) else { return Ok(None) };
        let place = self.expr(place)?;
        let branch = |index| {
            let element = self.typed(&Expr::constant(elements.slice(index, 1), ty.clone()))?;
            Ok(format!("WHEN {place} = {} THEN {element} ", index + 1))
        };
        Ok(Some(format!("CASE {}END", (0..elements.len()).map(branch).collect::<Result<String>>()?)))
    }

    fn plain(&self, name: &str, arguments: &[Expr], ty: &Type) -> Result<Option<String>> {
        let values = self.each(arguments)?;
        let call = |function: &str| format!("{function}({})", values.join(", "));
        // Flink counts from the end where a place or a length is negative.
        let count = |index: usize, least: i32| {
            arguments.get(index).and_then(text_of)?.parse::<i32>().ok().filter(|count| *count >= least)
        };
        let is_filled = |index: usize| text_of(&arguments[index]).is_some_and(|text| !text.is_empty());
        Ok(match (name, &values[..]) {
            ("lower" | "upper" | "md5" | "btrim" | "ltrim" | "rtrim", _) => Some(call(&name.to_uppercase())),
            ("character_length", _) => Some(call("CHAR_LENGTH")),
            ("starts_with", _) => Some(call("STARTSWITH")),
            ("ends_with", _) => Some(call("ENDSWITH")),
            ("concat_ws", _) => Some(call("CONCAT_WS")),
            ("concat", _) => {
                let part = |value: &String| format!("IFNULL(CAST({value} AS STRING), '')");
                Some(format!("CONCAT({})", list(values.iter().map(part), ", ")))
            }
            ("replace", _) if is_filled(1) => Some(call("REPLACE")),
            ("substr", [text, _]) => count(1, 1).map(|start| format!("SUBSTRING({text}, {start})")),
            ("substr", [text, _, _]) => {
                count(1, 1).zip(count(2, 0)).map(|(start, length)| format!("SUBSTRING({text}, {start}, {length})"))
            }
            ("left" | "right", [text, _]) => {
                count(1, 0).map(|length| format!("{}({text}, {length})", name.to_uppercase()))
            }
            ("split_part", [text, separator, _]) if is_filled(1) => count(2, 1).map(|part| {
                format!(
                    "CASE WHEN {text} IS NOT NULL THEN IFNULL(SPLIT_INDEX({text}, {separator}, {}), '') END",
                    part - 1
                )
            }),
            // Flink's give NULL if any value is.
            ("greatest" | "least", [_, ..]) if values.len() <= 8 => {
                let sign = if name == "least" { "<" } else { ">" };
                let pick =
                    |a: String, b: String| format!("CASE WHEN {a} IS NULL OR {b} {sign} {a} THEN {b} ELSE {a} END");
                arguments.iter().map(|value| self.typed(value)).collect::<Result<Vec<_>>>()?.into_iter().reduce(pick)
            }
            ("floor" | "ceil" | "sqrt", [_]) if is_float(ty) => {
                Some(finite(&cast(&call(&name.to_uppercase()), ty)?, ty)?)
            }
            ("floor" | "ceil", [_]) => Some(narrowed(&call(&name.to_uppercase()), ty)?),
            ("signum", [_]) => Some(cast(&call("SIGN"), ty)?),
            _ => None,
        })
    }
}
