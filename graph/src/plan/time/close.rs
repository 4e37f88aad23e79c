//! `emit = "on_close"`: a threshold that holds each row back until the watermark has passed it.
//!
//! No change comes below a watermark, so what the threshold lets through is final. Only stateless steps follow it, and
//! the view is append-only.

use std::collections::BTreeMap;

use super::known::Stream;
use crate::plan::{Bound, Edge, Fragment, Origin, Plan, Route, Step, Threshold};
use crate::{Error, Schema};

/// `places` holds what enters each step of the last fragment, and then what leaves it.
/// It returns what the threshold emits, and the steps after it.
pub(super) fn hold_back<'a>(
    plan: &'a mut Plan,
    places: &[Stream],
    inputs: &BTreeMap<String, Schema>,
) -> Result<(Stream, &'a mut [Step]), Error> {
    let mut last = plan.fragments.pop().expect("a plan has a fragment");
    let first = last.steps.iter().rposition(Step::keeps_state).map_or(0, |stateful| stateful + 1);
    // The view need not show its window, so the column is also sought before the last projections.
    let candidates = (first..places.len()).rev().flat_map(|place| {
        let columns = places[place].columns.iter().enumerate();
        columns.filter_map(move |(column, known)| Some((place, column, known.moving()?)))
    });
    let best = candidates.filter(|(.., timed)| !timed.is_padded).min_by_key(|(.., timed)| timed.preference());
    let (place, column, timed) = best.ok_or_else(|| refusal(inputs))?;

    if place > 0 && !last.single {
        let (steps, names) = (last.steps.split_off(place), last.names[place..].to_vec());
        last.names.truncate(place + 1);
        let edge = Edge { from: Origin::Fragment(plan.fragments.len()), route: Route::Any, port: 0 };
        plan.fragments.push(std::mem::replace(&mut last, Fragment { edges: vec![edge], steps, single: true, names }));
    }
    let (input, bound) = (places[place].types(), Bound::Watermark(timed.watermark.clone()));
    let threshold = Threshold { input, column, keeps_above: false, keeps_equal: false, bound };
    let at = last.steps.len() + 1 - (places.len() - place);
    last.steps.insert(at, Step::Threshold(threshold));
    last.names.insert(at, last.names[at].clone());
    last.single = true;
    plan.schema.append_only = true;
    let (mut held, number) = (places[place].clone(), plan.fragments.len());
    held.keep_times(&[column]);
    plan.fragments.push(last);
    Ok((held, &mut plan.fragments[number].steps[at + 1..]))
}

fn refusal(inputs: &BTreeMap<String, Schema>) -> Error {
    let column =
        |(name, schema): (&String, &Schema)| Some(format!("`{name}.{}`", schema.columns[schema.watermark?].name));
    let columns: Vec<_> = inputs.iter().filter_map(column).collect();
    if columns.is_empty() {
        return Error::new(r#"`emit = "on_close"` needs a watermark, and nothing that the view reads has one"#)
            .with_help(r#"give its source or table one, as in watermark = { column = "at", delay = "5s" }"#);
    }
    Error::new(r#"`emit = "on_close"` needs windows that a watermark closes, and these rows could change at any time"#)
        .with_help(format!(
            "group by a window or a `date_trunc` of {}, and for sessions by `window_end`; each join must bound the times of both sides",
            columns.join(" or ")
        ))
}
