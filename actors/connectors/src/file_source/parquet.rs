//! Cuts a Parquet file into ranges of rows, which are decoded on any core.

use std::io::{self, BufReader};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, anyhow, bail, ensure};
use arrow::array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, IntervalUnit};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use weir_graph::{Column, Type};
use weir_snapshot::Chunk;

use super::content::{BLOCK_BYTES, Content, Packing};
use super::handle::Handle;
use super::mark::{Ending, Mark, Stamp, Standing};
use super::names;
use super::options::Options;
use super::reader::{Reader, Step, Unreadable};
use crate::records::{BadRows, Origin, cast};
use crate::{Batch, OffsetChanges, Read, Rejected, json};

/// A row group larger than either of these is decoded in several slabs.
const SLAB_ROWS: u64 = 128 << 10;
const SLAB_BYTES: u64 = 32 << 20;

pub(super) fn open(
    name: &str,
    mut content: Content,
    mark: Option<Mark>,
    options: &Arc<Options>,
) -> anyhow::Result<Option<Box<dyn Reader>>> {
    let Some(metadata) = read_footer(&mut content)? else {
        return Ok(Some(Box::new(Unreadable(Some("the footer that ends a Parquet file")))));
    };
    content.take(content.pending.len());
    let (read, stamp) = (content.taken.fingerprint(), content.stamp);
    let start = Mark { read, lines: 0, ending: Ending::Newline, stamp, finished: false, standing: Standing::Listed };
    let mark = Mark { stamp, ..mark.unwrap_or(start) };
    if mark.read != read {
        return Ok(None);
    }
    let fields = metadata.schema().fields();
    let places = names::require(
        &options.rules.columns,
        &fields.iter().map(|field| field.name().clone()).collect::<Vec<_>>(),
        "",
    )?;
    places.iter().flatten().try_for_each(|place| type_of(&fields[*place]).map(drop))?;
    let group_rows = metadata.metadata().row_groups().iter().map(|group| u64::try_from(group.num_rows()).ok());
    let rows = { group_rows }.try_fold(0u64, |sum, rows| sum.checked_add(rows?)).context("its footer is damaged")?;
    let disk = Disk { file: content.file, stamp, position: 0 };
    let file = ParquetFile { name: name.to_owned(), disk, metadata, places, rows, options: options.clone() };
    Ok(Some(Box::new(ParquetReader { file: Arc::new(file), mark, group: (0, 0), slab: None })))
}

/// The file's columns, or `None` if it is still being written.
pub(super) fn columns(content: &mut Content) -> anyhow::Result<Option<Vec<Column>>> {
    let Some(metadata) = read_footer(content)? else { return Ok(None) };
    let fields = metadata.schema().fields();
    let names = names::column_names(fields.iter().map(|field| field.name().as_str()));
    names.into_iter().zip(fields).map(|(name, field)| Ok(Some(Column::new(name, type_of(field)?)))).collect()
}

fn type_of(field: &Field) -> anyhow::Result<Type> {
    // The library reads Parquet's own intervals as this type, dropping their months.
    let is_lossy = *field.data_type() == DataType::Interval(IntervalUnit::DayTime);
    cast::natural_type(field.data_type()).filter(|_| !is_lossy).with_context(|| {
        format!(
            "column `{}` is of type {}, which cannot be read; declare `columns` without it",
            field.name(),
            field.data_type()
        )
    })
}

fn read_footer(content: &mut Content) -> anyhow::Result<Option<ArrowReaderMetadata>> {
    content.fill(BLOCK_BYTES)?;
    match content.packing {
        Packing::Parquet if content.pending.ends_with(b"PAR1") => {}
        Packing::Plain if content.pending.len() > 8 && content.pending.ends_with(b"PAR1") => {}
        Packing::Parquet => return Ok(None),
        Packing::Plain if b"PAR1".starts_with(&content.pending) || content.pending.starts_with(b"PAR1") => {
            return Ok(None);
        }
        Packing::Plain => bail!("it is not a Parquet file"),
        Packing::Packed => bail!("a Parquet file cannot be read through gzip or zstd; decompress it"),
    }
    let disk = Disk { file: content.file.clone(), stamp: content.stamp, position: 0 };
    guarded(|| Ok(ArrowReaderMetadata::load(&disk, ArrowReaderOptions::new())?)).map(Some)
}

/// The library panics on some damaged files.
fn guarded<T>(work: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| bail!("it is damaged"))
}

struct ParquetFile {
    name: String,
    disk: Disk,
    metadata: ArrowReaderMetadata,
    /// Each column's field.
    places: Vec<Option<usize>>,
    rows: u64,
    options: Arc<Options>,
}

struct ParquetReader {
    file: Arc<ParquetFile>,
    mark: Mark,
    /// The row group that the mark is in or after, and its first row.
    group: (usize, u64),
    slab: Option<Arc<Slab>>,
}

/// Rows of one row group. They are decoded once, however many small reads share them.
struct Slab {
    group: usize,
    group_start: u64,
    rows: Range<u64>,
    decoded: OnceLock<Result<Vec<ArrayRef>, String>>,
}

impl Reader for ParquetReader {
    fn step(&mut self, max_rows: usize) -> anyhow::Result<Step> {
        let start = self.mark.lines;
        if start >= self.file.rows {
            return Ok(Step::Finished);
        }
        let slab = self.slab.take().filter(|slab| slab.rows.contains(&start)).unwrap_or_else(|| self.next_slab());
        self.slab = Some(slab.clone());
        let count = ((slab.rows.end - start) as usize).min(max_rows);
        let rows = Rows { file: self.file.clone(), start: self.mark, stored: Vec::new() };
        self.mark = rows.mark_after(count);
        let decode = Box::new(move || rows.decode(&slab, count));
        Ok(Step::Records { read: Read::Records { count, decode }, mark: self.mark })
    }

    fn bytes_left(&self) -> u64 {
        let rows_left = u128::from(self.file.rows.saturating_sub(self.mark.lines));
        (u128::from(self.mark.stamp.len) * rows_left / u128::from(self.file.rows.max(1))) as u64
    }
}

impl ParquetReader {
    fn next_slab(&mut self) -> Arc<Slab> {
        let start = self.mark.lines;
        loop {
            let (index, group_start) = self.group;
            let group = self.file.metadata.metadata().row_group(index);
            let rows = group.num_rows() as u64;
            if start < group_start + rows {
                let slabs = rows.div_ceil(SLAB_ROWS).max((group.total_byte_size().max(0) as u64).div_ceil(SLAB_BYTES));
                let end = start.saturating_add(rows.div_ceil(slabs)).min(group_start + rows);
                return Arc::new(Slab { group: index, group_start, rows: start..end, decoded: OnceLock::new() });
            }
            self.group = (index + 1, group_start + rows);
        }
    }
}

impl ParquetFile {
    /// An array for each of the source's columns, of the type that the file has.
    fn read(&self, slab: &Slab) -> anyhow::Result<Vec<ArrayRef>> {
        let mut wanted: Vec<_> = self.places.iter().flatten().copied().collect();
        wanted.sort_unstable();
        wanted.dedup();
        let rows = (slab.rows.end - slab.rows.start) as usize;
        let mut batches = ParquetRecordBatchReaderBuilder::new_with_metadata(self.disk.clone(), self.metadata.clone())
            .with_projection(ProjectionMask::roots(self.metadata.parquet_schema(), wanted.iter().copied()))
            .with_row_groups(vec![slab.group])
            .with_offset((slab.rows.start - slab.group_start) as usize)
            .with_limit(rows)
            .with_batch_size(rows)
            .build()?;
        let batch = batches.next().transpose();
        ensure!(self.disk.file.stamp()? == self.disk.stamp, "it was rewritten while it was being read");
        let batch: RecordBatch =
            batch?.filter(|batch| batch.num_rows() == rows).context("it has fewer rows than its footer says")?;
        // The library's buffers for text have grown by doubling, and what is spare in them would be counted nowhere.
        let (_, mut arrays, _) = batch.into_parts();
        arrays.iter_mut().for_each(Array::shrink_to_fit);
        let array = |(place, column): (&Option<usize>, &Column)| match place {
            Some(place) => arrays[wanted.partition_point(|other| other < place)].clone(),
            None => new_null_array(&column.ty.arrow(), rows),
        };
        Ok(self.places.iter().zip(&self.options.rules.columns).map(array).collect())
    }
}

/// The rows of one read.
struct Rows {
    file: Arc<ParquetFile>,
    start: Mark,
    /// Their values as the file has them.
    stored: Vec<ArrayRef>,
}

impl Rows {
    fn decode(mut self, slab: &Slab, count: usize) -> anyhow::Result<Batch> {
        let file = self.file.clone();
        let decoded = slab.decoded.get_or_init(|| guarded(|| file.read(slab)).map_err(|error| format!("{error:#}")));
        let decoded = decoded.as_ref().map_err(|cause| anyhow!("{}: {cause}", file.name))?;
        let offset = (self.start.lines - slab.rows.start) as usize;
        self.stored = decoded.iter().map(|array| array.slice(offset, count)).collect();
        let mut bad = BadRows::default();
        let columns = self.stored.iter().zip(&file.options.rules.columns).map(|(array, column)| {
            let values = guarded(|| cast::to_column(array, column, &file.options.rules, &mut bad));
            values.with_context(|| format!("{}, column `{}`", file.name, column.name))
        });
        let rows = Chunk::from_columns(columns.collect::<Result<_, _>>()?, vec![1; count]);
        let end = self.after(count - 1);
        Ok(bad.into_batch(rows, self, end, &file.options.rules))
    }

    fn mark_after(&self, count: usize) -> Mark {
        let lines = self.start.lines + count as u64;
        Mark { lines, finished: lines == self.file.rows, ..self.start }
    }
}

impl Origin for Rows {
    fn partition(&self) -> &str {
        &self.file.name
    }

    fn reject(&mut self, row: usize, message: String) -> Rejected {
        let mut record = Vec::new();
        json::RowEncoder::new(&self.file.options.rules.columns, &self.stored).object(row, &mut record);
        let location = format!("{}, row {}", self.file.name, self.start.lines + row as u64 + 1);
        Rejected { location, message, record: String::from_utf8_lossy(&record).into_owned() }
    }

    fn after(&self, row: usize) -> OffsetChanges {
        self.mark_after(row + 1).as_change(&self.file.name)
    }
}

/// An open file that several threads read at once, each at a position of its own.
#[derive(Clone)]
struct Disk {
    file: Arc<dyn Handle>,
    stamp: Stamp,
    position: u64,
}

impl io::Read for Disk {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.position).inspect(|length| self.position += *length as u64)
    }
}

impl Length for Disk {
    fn len(&self) -> u64 {
        self.stamp.len
    }
}

impl ChunkReader for Disk {
    type T = BufReader<Self>;

    fn get_read(&self, position: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::new(Self { position, ..self.clone() }))
    }

    fn get_bytes(&self, position: u64, length: usize) -> Result<Bytes, ParquetError> {
        if position.saturating_add(length as u64) > self.stamp.len {
            return Err(ParquetError::EOF("a part of it lies beyond its end".to_owned()));
        }
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, position)?;
        Ok(bytes.into())
    }
}
