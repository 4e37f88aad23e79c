//! `string_agg` and `array_agg` over frames. A value is as large as its frame, so each frame is read in full.

use std::mem;

use arrow::array::ArrayRef;
use weir_graph::plan::Call;
use weir_snapshot::CHUNK_BYTES;

use super::calls::Failures;
use super::frame::Frame;
use super::sequence::Sequence;
use crate::aggregate::{Concats, failure};
use crate::state::Codec;

/// One call's values for a batch of rows.
pub(super) struct FrameConcats {
    pub frame: Frame,
    call: Call,
    results: Concats,
}

impl FrameConcats {
    pub fn new(call: &Call, frame: Frame) -> Self {
        Self { frame, call: call.clone(), results: Concats::of_input(call) }
    }

    /// See [`Call::push`](super::calls::Call::push).
    pub async fn push(&mut self, position: i128, entry: &[u8], most: i128, rows: &mut Sequence<'_, '_>) -> i128 {
        let (result, mut frame) = (self.results.begin(), self.frame.of(position, entry, rows).await);
        while !frame.is_empty() && !self.results.is_too_large(result) {
            rows.visit_some(&mut frame, |entry, copies| self.results.push(entry, copies as usize)).await;
            if self.results.decode_if_full(rows.codec()) {
                Box::pin(rows.context.pass()).await;
            }
        }
        self.frame.run(position, most, true, rows).await
    }

    pub fn is_full(&self) -> bool {
        self.results.bytes() >= CHUNK_BYTES
    }

    pub fn finish(&mut self, codec: &Codec, failures: &mut Failures) -> ArrayRef {
        let mut results = mem::replace(&mut self.results, Concats::of_input(&self.call));
        results.decode(codec);
        for (_, failed) in failures.iter_mut().enumerate().filter(|(result, _)| results.is_too_large(*result)) {
            failed.get_or_insert_with(|| failure(&self.call));
        }
        results.finish(codec)
    }
}
