//! Reading parts of a file on a local disk.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use crate::error::unavailable;
use crate::{Damage, Error, Result, uncached};

/// Neighbouring ranges are read in one call, up to this size.
const JOINED_BYTES: u64 = 64 << 10;

/// Copying less than this from the system's cache costs less than waking another thread to do it.
pub(crate) const QUICK_BYTES: u64 = 128 << 10;

/// The bytes of `ranges`. It never keeps its thread waiting for the disk, if tokio has others.
pub(crate) async fn read(path: PathBuf, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
    let is_small = ranges.iter().map(length).sum::<usize>() as u64 <= QUICK_BYTES;
    if is_small && let Ok(parts) = read_with(&path, ranges, read_if_cached) {
        return Ok(parts);
    }
    let (ranges, file) = (ranges.to_vec(), path.clone());
    let read = move || read_with(&file, &ranges, File::read_exact_at);
    let Ok(runtime) = tokio::runtime::Handle::try_current() else { return read() };
    runtime.spawn_blocking(read).await.map_err(|error| unavailable(&path, &error))?
}

type Reader = fn(&File, &mut [u8], u64) -> io::Result<()>;

fn read_with(path: &Path, ranges: &[Range<u64>], reader: Reader) -> Result<Vec<Bytes>> {
    let (file, mut parts) = (open(path, ranges)?, Vec::with_capacity(ranges.len()));
    for neighbours in ranges.chunk_by(|last, next| last.end == next.start) {
        let mut bytes = vec![0; neighbours.iter().map(length).sum()];
        reader(&file, &mut bytes, neighbours[0].start).map_err(|error| unavailable(path, &error))?;
        let mut bytes = Bytes::from(bytes);
        parts.extend(neighbours.iter().map(|range| bytes.split_to(length(range))));
    }
    Ok(parts)
}

#[cfg(target_os = "linux")]
fn read_if_cached(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    let (wanted, flags) = (bytes.len(), rustix::io::ReadWriteFlags::NOWAIT);
    let read = rustix::io::preadv2(file, &mut [io::IoSliceMut::new(bytes)], offset, flags)?;
    if read == wanted { Ok(()) } else { Err(ErrorKind::WouldBlock.into()) }
}

#[cfg(not(target_os = "linux"))]
fn read_if_cached(_: &File, _: &mut [u8], _: u64) -> io::Result<()> {
    Err(ErrorKind::Unsupported.into())
}

fn length(range: &Range<u64>) -> usize {
    range.end.saturating_sub(range.start) as usize
}

/// Shows `visitor` the bytes of each of `ranges` in turn, with its place among them. It blocks.
pub(crate) fn visit(
    path: &Path,
    ranges: &[Range<u64>],
    is_uncached: bool,
    mut visitor: impl FnMut(usize, &[u8]) -> Result<()>,
) -> Result<()> {
    let file = open(path, ranges)?;
    let direct = is_uncached.then(|| uncached::open(path, File::options().read(true))).flatten();
    let (mut buffer, mut held, mut start) = (Vec::new(), 0..0, 0);
    for (place, range) in ranges.iter().enumerate() {
        if range.start < held.start || range.end > held.end {
            let joined = ranges[place..]
                .array_windows()
                .take_while(|[last, next]| last.end == next.start && next.end - range.start <= JOINED_BYTES);
            held = range.start..joined.last().map_or(range.end, |[_, next]| next.end);
            start = match direct.as_ref().map(|file| uncached::read(file, &held, &mut buffer)) {
                Some(Ok(start)) => start,
                _ => {
                    let length = (held.end - held.start) as usize;
                    buffer.resize(buffer.len().max(length), 0);
                    file.read_exact_at(&mut buffer[..length], held.start).map_err(|error| unavailable(path, &error))?;
                    0
                }
            };
        }
        visitor(place, &buffer[start + (range.start - held.start) as usize..][..length(range)])?;
    }
    Ok(())
}

/// Opens a file that must reach to the end of `ranges`.
fn open(path: &Path, ranges: &[Range<u64>]) -> Result<File> {
    let expected = ranges.iter().map(|range| range.end).max().unwrap_or(0);
    let damaged = |damage| Error::Damaged { file: path.display().to_string(), damage };
    let file = File::open(path).map_err(|error| match error.kind() {
        ErrorKind::NotFound => damaged(Damage::Missing),
        _ => unavailable(path, &error),
    })?;
    let found = file.metadata().map_err(|error| unavailable(path, &error))?.len();
    if found < expected { Err(damaged(Damage::Truncated { found, expected })) } else { Ok(file) }
}
