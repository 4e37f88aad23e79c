use std::fs;
use std::ops::Range;

use weir_graph::{FileSource, Format};

use super::job::{Job, assert_has, gzip, n_and_s};

fn log(path: &str) -> Job {
    Job::new(FileSource::new(path).format(Format::Json), n_and_s()[..1].to_vec())
}

fn lines(numbers: Range<u32>) -> String {
    numbers.map(|n| format!("{{\"n\":{n}}}\n")).collect()
}

fn rows(numbers: Range<u32>) -> String {
    numbers.map(|n| format!("[{n}]")).collect()
}

#[test]
fn a_log_rotated_and_compressed_while_stopped_is_read_once() {
    let mut job = log("app.log*");
    job.write("app.log", lines(0..1));
    job.once().unwrap();
    job.write("app.log.1.gz", gzip(lines(0..2)));
    job.write("app.log", lines(2..5));
    job.once().unwrap();
    job.once().unwrap();
    assert_eq!(job.rows(), rows(0..5));
}

#[test]
fn a_log_is_followed_to_names_that_its_path_does_not_match() {
    for path in ["app.log", "app.log*"] {
        let mut job = log(path);
        job.write("app.log", lines(0..1));
        let source = &mut *job.open(false);
        for round in 0..4 {
            job.poll(source).unwrap();
            job.append("app.log", lines(2 * round + 1..2 * round + 2));
            (1..=round).rev().for_each(|age| job.rename(&format!("app.log.{age}"), &format!("app.log.{}", age + 1)));
            job.rename("app.log", "app.log.1");
            job.write("app.log", lines(2 * round + 2..2 * round + 3));
        }
        job.settle(source).unwrap();
        job.once().unwrap();
        assert_eq!(job.rows(), rows(0..9), "{path}");
    }
}

#[test]
fn a_copy_made_for_rotation_is_not_a_new_file() {
    let mut job = log("app.log*");
    job.write("app.log", lines(0..2));
    let source = &mut *job.open(false);
    job.poll(source).unwrap();
    job.write("app.log.1", lines(0..2));
    job.poll(source).unwrap();
    job.write("app.log", lines(2..3));
    job.poll(source).unwrap();
    job.write("app.log.1.gz", gzip(lines(0..2)));
    job.poll(source).unwrap();
    fs::remove_file(job.path("app.log.1")).unwrap();
    job.settle(source).unwrap();
    assert_eq!(job.rows(), rows(0..3));
    assert_eq!(job.offsets.keys().collect::<Vec<_>>(), ["app.log", "app.log.1.gz"]);
}

#[test]
fn files_that_merely_begin_alike_are_each_read() {
    let mut job = log("*");
    job.write("a", lines(0..2));
    let source = &mut *job.open(false);
    job.poll(source).unwrap();
    job.write("a.1", lines(0..3));
    job.settle(source).unwrap();
    fs::remove_file(job.path("a")).unwrap();
    job.settle(source).unwrap();
    job.write("b", lines(0..2));
    job.settle(source).unwrap();
    assert_eq!(job.rows(), rows(0..2) + &rows(0..3) + &rows(0..2));
}

#[test]
fn a_name_may_be_used_again_but_a_file_that_comes_back_is_known() {
    let mut job = log("a");
    let source = &mut *job.open(false);
    for contents in [lines(0..2), lines(0..3), lines(3..4)] {
        job.write("a", contents);
        job.settle(source).unwrap();
        fs::remove_file(job.path("a")).unwrap();
        job.settle(source).unwrap();
    }
    assert_eq!(job.rows(), rows(0..4));
}

#[test]
fn a_rewritten_file_is_an_error_until_it_is_put_back() {
    let whole = lines(0..40_000);
    for rewritten in [lines(0..9), lines(1..50_000), whole.replace(":20000", ":99999")] {
        let mut job = log("a");
        job.write("a", &whole);
        job.once().unwrap();
        job.write("b", rewritten);
        job.rename("b", "a");
        assert_has(&job.failure(), "a was truncated or rewritten after 40000");
        assert!(job.poll(&mut *job.open(false)).is_err(), "a retry fails at once");
        job.write("a", lines(0..40_001));
        job.once().unwrap();
        assert!(job.rows() == rows(0..40_001));
    }
}

#[test]
fn a_file_rewritten_between_two_reads_gives_no_mixture() {
    let mut job = log("a");
    job.write("a", lines(100_000..110_000));
    let source = &mut *job.open(false);
    let crate::Read::Records { decode, .. } = source.read(1).unwrap() else { panic!("it is idle") };
    job.commit(decode().unwrap());
    job.write("a", lines(200_000..220_000));
    assert!(job.settle(source).is_err());
    assert!(rows(100_000..110_000).starts_with(&job.rows()));
}
