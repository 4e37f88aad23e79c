use std::fs;
use std::path::Path;
use std::sync::Arc;

use arrow::array::Int32Array;
use fastrand::Rng;
use tempfile::TempDir;
use weir_graph::{Column, FileSink, FileSource, Format, SinkMode, Type};
use weir_snapshot::{Chunk, Epoch};

use super::job::{Job, assert_has};
use super::random_rows;
use crate::sinks::FileSink as Files;
use crate::{Changes, Sink};

fn open(file: &FileSink, folder: &TempDir, receipt: Option<&[u8]>) -> anyhow::Result<Box<dyn Sink>> {
    Ok(Box::new(Files::open(file, &[Column::new("n", Type::Int)], folder.path(), 7, receipt)?))
}

/// The sinks here know their own columns.
fn changes(epoch: Epoch, rows: &Chunk) -> Changes {
    Changes::new(epoch, [].into(), rows.clone())
}

fn numbers(values: &[i32], weights: &[i64]) -> Chunk {
    Chunk::from_columns(vec![Arc::new(Int32Array::from(values.to_vec()))], weights.to_vec())
}

fn deliver(sink: &mut dyn Sink, epoch: u64, rows: &Chunk) {
    sink.write(&changes(Epoch(epoch), rows)).unwrap();
    let receipt = sink.stage(epoch).unwrap();
    sink.publish(&receipt).unwrap();
}

/// Takes away the visible files, as a consumer would, and returns their text in name order.
fn consume(folder: &Path) -> String {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| !path.file_name().unwrap().to_string_lossy().starts_with('.'));
    paths.sort();
    let text = paths.iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    paths.iter().for_each(|path| fs::remove_file(path).unwrap());
    text
}

#[test]
fn a_crash_between_any_two_steps_loses_and_doubles_nothing() {
    let (file, rounds) = (FileSink::new("out/t"), 12);
    for seed in 0..10 {
        let (mut dice, folder) = (Rng::with_seed(seed), TempDir::new().unwrap());
        let (mut position, mut committed, mut consumed) = (0, None::<Vec<u8>>, String::new());
        let record = |n| format!("{{\"epoch\":{},\"diff\":1,\"row\":{{\"n\":{n}}}}}\n", n / 3 + 8);
        while position < rounds {
            let mut sink = open(&file, &folder, committed.as_deref()).unwrap();
            let mut survives = || dice.u8(..6) > 0;
            while position < rounds && survives() {
                let epoch = Epoch(position as u64 / 3 + 8);
                sink.write(&changes(epoch, &numbers(&[position], &[1]))).unwrap();
                let Some(receipt) = survives().then(|| sink.stage(epoch.0).unwrap()).filter(|_| survives()) else {
                    break;
                };
                (position, committed) = (position + 1, Some(receipt.clone()));
                if !survives() {
                    break;
                }
                sink.publish(&receipt).unwrap();
            }
            consumed += &consume(&folder.path().join("out/t"));
            assert!((0..position).map(record).collect::<String>().starts_with(&consumed), "seed {seed}");
        }
        open(&file, &folder, committed.as_deref()).unwrap();
        consumed += &consume(&folder.path().join("out/t"));
        assert_eq!(consumed, (0..rounds).map(record).collect::<String>(), "seed {seed}");
        assert_eq!(fs::read_dir(folder.path().join("out/t")).unwrap().count(), 0, "seed {seed}");
    }
}

#[test]
fn each_format_gives_a_record_for_each_copy() {
    let delete = r#"{"before":{"n":1},"after":null,"op":"d","source":{"epoch":3}}"#;
    let create = r#"{"before":null,"after":{"n":2},"op":"c","source":{"epoch":3}}"#;
    for (format, expected) in [
        (Format::Csv, "n,_epoch,_diff\n1,3,-1\n2,3,1\n2,3,1\n".to_owned()),
        (Format::DebeziumJson, format!("{delete}\n{create}\n{create}\n")),
    ] {
        let folder = TempDir::new().unwrap();
        let sink = &mut *open(&FileSink::new("out").format(format), &folder, None).unwrap();
        deliver(sink, 2, &numbers(&[], &[]));
        deliver(sink, 3, &numbers(&[1, 2], &[-1, 2]));
        assert_eq!(consume(&folder.path().join("out")), expected);
    }
}

#[test]
fn what_a_sink_writes_a_source_reads_back_equal() {
    let columns = random_rows::columns();
    for (seed, name) in (0..12).zip(["t.csv", "t.jsonl", "t.parquet"].into_iter().cycle()) {
        let rows = random_rows::chunk(&mut Rng::with_seed(seed), &columns, 200);
        let mut job = Job::new(FileSource::new(name), columns.clone());
        let definition = FileSink::new(name).mode(SinkMode::Snapshot);
        let sink = &mut Files::open(&definition, &columns, job.folder.path(), 1, None).unwrap();
        deliver(sink, 1, &Chunk::from_columns(rows.columns().to_vec(), vec![2; rows.len()]));
        job.once().unwrap();
        let doubled: Vec<_> = (0..200).flat_map(|row| [row, row]).collect();
        assert_eq!(Chunk::concat(&job.chunks), rows.take(&doubled), "{name}, seed {seed}");
    }
}

#[test]
fn a_snapshot_is_replaced_whole_even_by_nothing() {
    let (file, folder) = (FileSink::new("t.csv").mode(SinkMode::Snapshot), TempDir::new().unwrap());
    let contents = || fs::read_to_string(folder.path().join("t.csv")).unwrap();
    let mut sink = open(&file, &folder, None).unwrap();
    deliver(&mut *sink, 1, &numbers(&[1, 2], &[1, 1]));
    let receipt = sink.stage(2).unwrap();
    assert_eq!(contents(), "n\n1\n2\n");
    open(&file, &folder, Some(&receipt)).unwrap();
    assert_eq!(contents(), "n\n");
}

#[test]
fn what_is_never_published_does_not_gather() {
    let (file, folder) = (FileSink::new("out"), TempDir::new().unwrap());
    let files = || fs::read_dir(folder.path().join("out")).unwrap().count();
    let begun = || {
        let mut sink = open(&file, &folder, None).unwrap();
        sink.write(&changes(Epoch(1), &numbers(&[1], &[1]))).unwrap();
        sink
    };
    drop([begun(), begun()]);
    assert_eq!(files(), 0);
}

#[test]
fn a_file_that_is_deleted_while_it_is_written_is_not_taken_for_sent() {
    let folder = TempDir::new().unwrap();
    let mut sink = open(&FileSink::new("out"), &folder, None).unwrap();
    sink.write(&changes(Epoch(1), &numbers(&[1], &[1]))).unwrap();
    fs::read_dir(folder.path().join("out")).unwrap().for_each(|file| fs::remove_file(file.unwrap().path()).unwrap());
    assert_has(&format!("{:#}", sink.stage(1).unwrap_err()), "deleted while it was being written");
}

#[test]
fn nothing_of_another_s_is_overwritten() {
    let (file, folder) = (FileSink::new("out"), TempDir::new().unwrap());
    let mut other = open(&file, &folder, None).unwrap();
    deliver(&mut *open(&file, &folder, None).unwrap(), 1, &numbers(&[1], &[1]));
    assert_has(&format!("{:#}", open(&file, &folder, None).err().unwrap()), "ahead of the store");
    let earlier_job = Files::open(&file, &[], folder.path(), 6, None);
    assert_has(&format!("{:#}", earlier_job.err().unwrap()), "ahead of the store");
    other.write(&changes(Epoch(1), &numbers(&[2], &[1]))).unwrap();
    let receipt = other.stage(1).unwrap();
    assert_has(&format!("{:#}", other.publish(&receipt).unwrap_err()), "already exists");
    assert_has(&consume(&folder.path().join("out")), r#"{"n":1}"#);

    fs::write(folder.path().join("plain"), "").unwrap();
    assert_has(&format!("{:#}", open(&FileSink::new("plain/t"), &folder, None).err().unwrap()), "plain/t");
}
