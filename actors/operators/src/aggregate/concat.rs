//! `string_agg` and `array_agg`, which concatenate the values of a group or of a window's frame.

use std::iter::repeat_n;
use std::mem;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BinaryArray, Int64Array, ListArray, UInt32Array, new_empty_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{cast, concat, take};
use arrow::datatypes::DataType;
use weir_graph::plan::{Call, Function};

use super::layout::{Admits, SEPARATOR, VALUE};
use crate::context::Context;
use crate::state::{Codec, Entries, Ordered, Slot};

/// The most that one result may take. Each value of a `string_agg` counts with its separator.
pub(super) const RESULT_BYTES: usize = 16 << 20;

/// What each input row adds to the size of the result, if `function` is one of these two.
pub(super) fn sizes(function: Function, argument: usize, input: &[ArrayRef]) -> Option<ArrayRef> {
    let sizes = match function {
        Function::StringAgg { separator } => piece_sizes(&input[argument], &input[separator]),
        Function::ArrayAgg { .. } => element_sizes(&input[argument]),
        _ => return None,
    };
    let admitted = NullBuffer::new(Admits::new(function, argument).mask(input));
    Some(Arc::new(Int64Array::new(sizes.into_iter().map(|size| size as i64).collect(), Some(admitted))))
}

/// The length of each value of varying length, with zero for NULL.
fn lengths(values: &ArrayRef) -> Vec<usize> {
    let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
    match values.data_type() {
        DataType::Utf8 => values.as_string::<i32>().iter().map(|text| text.map_or(0, str::len)).collect(),
        DataType::Binary => values.as_binary::<i32>().iter().map(length).collect(),
        DataType::LargeBinary => values.as_binary::<i64>().iter().map(length).collect(),
        _ => vec![0; values.len()],
    }
}

fn piece_sizes(values: &ArrayRef, separators: &ArrayRef) -> Vec<usize> {
    lengths(values).into_iter().zip(lengths(separators)).map(|(value, separator)| value + separator).collect()
}

fn element_sizes(values: &ArrayRef) -> Vec<usize> {
    let fixed = values.data_type().primitive_width().unwrap_or(size_of::<i32>());
    lengths(values).into_iter().map(|length| fixed + length).collect()
}

/// One result so far.
#[derive(Clone, Copy, Default)]
struct Extent {
    /// Whether it has a value.
    is_begun: bool,
    /// Its bytes of text, or its elements.
    len: usize,
    /// How much of [`RESULT_BYTES`] it has used.
    size: usize,
}

impl Extent {
    /// Counts `copies` of a value of `size`, and gives how many to append: none once the result is too large.
    fn admit(&mut self, size: usize, copies: usize) -> usize {
        self.size = self.size.saturating_add(size.saturating_mul(copies));
        match size {
            _ if self.size > RESULT_BYTES => 0,
            // One copy of an empty value is as good as any number.
            0 => copies.min(1),
            _ => copies,
        }
    }
}

/// The results of one call for a batch of groups or frames, made one after another.
pub(crate) struct Concats {
    output: DataType,
    /// Where the value and any separator are among an entry's columns, and which entries count.
    value: usize,
    separator: Option<usize>,
    admits: Admits,
    extents: Vec<Extent>,
    /// Entries are decoded many at a time, whatever results they are for.
    entries: Entries,
    /// The result that each of those is for, and its copies.
    owners: Vec<(usize, usize)>,
    text: Vec<u8>,
    elements: Vec<ArrayRef>,
    bytes: usize,
}

impl Concats {
    /// For entries that are whole input rows.
    pub fn of_input(call: &Call) -> Self {
        let value = call.argument.expect("string_agg and array_agg have an argument");
        Self {
            output: call.output.clone(),
            value,
            separator: if let Function::StringAgg { separator } = call.function { Some(separator) } else { None },
            admits: Admits::new(call.function, value),
            extents: Vec::new(),
            entries: Entries::default(),
            owners: Vec::new(),
            text: Vec::new(),
            elements: Vec::new(),
            bytes: 0,
        }
    }

    /// For the entries of the call's multiset, which holds only the rows that count.
    pub fn of_multiset(call: &Call) -> Self {
        let of_input = Self::of_input(call);
        Self { value: VALUE, separator: of_input.separator.and(Some(SEPARATOR)), admits: Admits::All, ..of_input }
    }

    /// Begins a result, which is NULL until it has a value, and gives its number.
    pub fn begin(&mut self) -> usize {
        self.extents.push(Extent::default());
        self.extents.len() - 1
    }

    /// Adds copies of an entry to the last result.
    pub fn push(&mut self, entry: &[u8], copies: usize) {
        self.bytes = self.bytes.saturating_add(entry.len().saturating_mul(copies));
        self.entries.push(entry);
        self.owners.push((self.extents.len() - 1, copies));
    }

    /// Adds the result for the key in `slot`, or with none a NULL. It passes over entries with negative copies.
    ///
    /// A group that is too large is an error and is not read. So a result is cut short only between barriers, when the
    /// multiset and the accumulator that sizes it have not both seen every row, and all that matters is a bound.
    pub async fn read(&mut self, ordered: &mut Ordered, slot: Option<Slot>, context: &mut Context<'_>) {
        let result = self.begin();
        let Some(mut cursor) = slot.map(|slot| ordered.start(slot)) else { return };
        while !self.is_too_large(result)
            && let Some((entry, copies)) = ordered.next(&mut cursor, context).await
        {
            let Ok(copies) = usize::try_from(copies) else { continue };
            self.push(entry, copies);
            if self.decode_if_full(ordered.codec()) {
                context.pass().await;
            }
        }
    }

    /// Whether a result is over the limit, going by the entries that have been decoded. If so, it is cut short.
    pub fn is_too_large(&self, result: usize) -> bool {
        self.extents[result].size > RESULT_BYTES
    }

    /// No less than the size of the results so far.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Decodes the entries that wait if they make a chunk, and says whether they did.
    pub fn decode_if_full(&mut self, codec: &Codec) -> bool {
        let is_full = self.entries.is_full();
        if is_full {
            self.decode(codec);
        }
        is_full
    }

    /// Appends the values of the entries that wait to their results.
    pub fn decode(&mut self, codec: &Codec) {
        let (entries, mut owners) = (mem::take(&mut self.entries), mem::take(&mut self.owners));
        if entries.is_empty() {
            return;
        }
        let columns = codec.decode(entries.iter());
        (!&self.admits.mask(&columns)).set_indices().for_each(|row| owners[row].1 = 0);
        match self.separator {
            Some(separator) => self.add_text(&columns[self.value], &columns[separator], &owners),
            None => self.add_elements(&columns[self.value], &owners),
        }
    }

    pub fn finish(mut self, codec: &Codec) -> ArrayRef {
        self.decode(codec);
        let offsets = OffsetBuffer::from_lengths(self.extents.iter().map(|extent| extent.len));
        let nulls = Some(self.extents.iter().map(|extent| extent.is_begun).collect());
        let DataType::List(field) = &self.output else {
            let bytes = BinaryArray::new(offsets, self.text.into(), nulls);
            return cast(&bytes, &self.output).expect("pieces of text make text");
        };
        self.elements.push(new_empty_array(field.data_type()));
        let parts: Vec<&dyn Array> = self.elements.iter().map(AsRef::as_ref).collect();
        Arc::new(ListArray::new(field.clone(), offsets, concat(&parts).expect("elements are of one type"), nulls))
    }

    fn add_elements(&mut self, values: &ArrayRef, owners: &[(usize, usize)]) {
        let mut rows = Vec::with_capacity(owners.len());
        for ((row, size), (result, copies)) in (0..).zip(element_sizes(values)).zip(owners) {
            let extent = &mut self.extents[*result];
            let copies = extent.admit(size, *copies);
            (extent.is_begun, extent.len) = (extent.is_begun || copies > 0, extent.len + copies);
            rows.extend(repeat_n(row, copies));
        }
        self.elements.push(take(values, &UInt32Array::from(rows), None).expect("these are rows of the values"));
    }

    fn add_text(&mut self, values: &ArrayRef, separators: &ArrayRef, owners: &[(usize, usize)]) {
        let bytes = |text| cast(text, &DataType::Binary).expect("text casts to bytes");
        let (values, separators) = (bytes(values), bytes(separators));
        let pieces = values.as_binary::<i32>().iter().zip(separators.as_binary::<i32>());
        for ((value, separator), (result, copies)) in pieces.zip(owners) {
            let (value, separator) = (value.unwrap_or_default(), separator.unwrap_or_default());
            let (extent, before) = (&mut self.extents[*result], self.text.len());
            for _ in 0..extent.admit(value.len() + separator.len(), *copies) {
                if mem::replace(&mut extent.is_begun, true) {
                    self.text.extend_from_slice(separator);
                }
                self.text.extend_from_slice(value);
            }
            extent.len += self.text.len() - before;
        }
    }
}
