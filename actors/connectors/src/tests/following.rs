use std::sync::Arc;

use arrow::array::Int32Array;
use weir_graph::FileSource;

use super::formats::parquet;
use super::job::{Job, assert_has, gzip, n_and_s};

#[test]
fn a_source_says_what_it_waits_for() {
    let mut job = Job::new(FileSource::new("a.csv"), n_and_s());
    let source = &mut *job.open(false);
    assert_eq!(job.poll(source).unwrap().unwrap(), "a.csv to appear");
    for (more, expected) in [("n,", "its first line"), ("s\n1,a\n2,", "newline that ends line 3"), ("\"b\n", "quote")] {
        job.append("a.csv", more);
        assert_has(&job.poll(source).unwrap().unwrap(), expected);
    }
    job.append("a.csv", "\"\n");
    assert_eq!(job.poll(source).unwrap(), None);
    assert_eq!(job.rows(), r#"[1,"a"][2,"b\n"]"#);
    assert_eq!(source.progress(), Some((15, 15)));
}

#[test]
fn a_packed_file_is_waited_for_while_it_is_written() {
    let stored = parquet(vec![("n", Arc::new(Int32Array::from(vec![1, 2])))], 1);
    for (name, bytes) in [("a.parquet", stored), ("a.csv.gz", gzip("n\n1\n2\n"))] {
        let mut job = Job::over(name, "");
        let source = &mut *job.open(false);
        for byte in &bytes {
            job.poll(source).unwrap();
            job.append(name, [*byte]);
        }
        assert_eq!(job.poll(source).unwrap(), None);
        assert_eq!(job.rows(), "[1,null][2,null]", "{name}");
    }
}

#[test]
fn folders_and_globs_give_their_data_files_in_name_order() {
    for (path, expected) in [("in", "123"), ("in/", "123"), ("in/*.csv", "2"), ("**/*.csv", "23"), ("i?/[a-b].*", "12")]
    {
        let mut job = Job::new(FileSource::new(path), n_and_s());
        job.write("in/c/d.csv", "n\n3\n");
        job.write("in/b.csv", "n\n2\n");
        job.write("in/a.jsonl", "{\"n\":1}\n");
        for name in ["in/.e.csv", "in/_f.csv", "in/b.csv.tmp", "in/_work/g.csv", "in/README.md"] {
            job.write(name, "n\n9\n");
        }
        job.once().unwrap();
        assert_eq!(job.rows().replace(|letter: char| !letter.is_ascii_digit(), ""), expected, "{path}");
        assert!(job.offsets.contains_key("in/b.csv"));
    }
}

#[test]
fn any_of_many_files_may_grow() {
    let mut job = Job::new(FileSource::new("*.csv"), n_and_s());
    (0..300).for_each(|file| job.write(&format!("{file:03}.csv"), "n\n1\n"));
    let source = &mut *job.open(false);
    job.settle(source).unwrap();
    job.append("000.csv", "2\n");
    job.append("299.csv", "3\n");
    job.write("new.csv", "n\n4\n");
    job.settle(source).unwrap();
    assert_eq!(job.chunks.iter().map(|chunk| chunk.len()).sum::<usize>(), 303);
}

#[test]
fn once_reads_only_what_was_there_at_first() {
    let mut job = Job::new(FileSource::new("*.csv"), n_and_s());
    ["a.csv", "b.csv"].iter().for_each(|name| job.write(name, "n\n1\n"));
    let source = &mut *job.open(true);
    source.read(0).unwrap();
    ["b.csv", "c.csv"].iter().for_each(|name| job.append(name, "2\n"));
    job.settle(source).unwrap();
    assert_eq!(job.rows(), "[1,null][1,null]");
}
