use weir_graph::OnError;

use super::job::{Job, assert_has};

#[test]
fn a_bad_record_stops_the_source_until_it_is_mended_or_skipped() {
    let mut job = Job::over("pay.csv", "n,s\n1,\"a\nb\"\ndozen,c\nscore,d\n3,e\n");
    for _ in 0..2 {
        assert_eq!(job.failure(), r#"pay.csv, line 4: column `n`: "dozen" is not an integer"#);
        assert_eq!(job.rows(), r#"[1,"a\nb"]"#);
    }
    job.write("pay.csv", "n,s\n1,\"a\nb\"\n12,c\nscore,d\n3,e\n");
    assert_has(&job.failure(), "line 5");
    let stuck = job.stuck.take().unwrap();
    job.move_to(stuck.past);
    job.once().unwrap();
    assert_eq!(job.rows(), r#"[1,"a\nb"][12,"c"][3,"e"]"#);
}

#[test]
fn skipped_records_are_each_reported() {
    let mut job = Job::over("a.csv", "n,s\n1,a,b\n2\n\n,keyless\n4,\"x\"y\n5,ok\n6,\"open\n7,ok");
    (job.definition.on_error, job.schema.key) = (OnError::Skip, Some(vec![0]));
    job.once().unwrap();
    assert_eq!(job.rows(), r#"[5,"ok"][7,"ok"]"#);
    let expected = [
        (2, "1,a,b", "has 3 fields"),
        (3, "2", "should have 2"),
        (5, ",keyless", "null"),
        (6, "4,\"x\"y", "after its closing quote"),
        (8, "6,\"open", "never closed"),
    ];
    assert_eq!(job.rejected.len(), expected.len());
    for (rejected, (line, record, message)) in job.rejected.iter().zip(expected) {
        assert_eq!((&rejected.location, &*rejected.record), (&format!("a.csv, line {line}"), record));
        assert_has(&rejected.message, message);
    }
}

#[test]
fn a_record_past_the_limit_is_refused_before_it_ends() {
    for opening in ["", "\""] {
        let mut job = Job::over("a.csv", format!("n,s\n1,{opening}{}", "x".repeat(17 << 20)));
        job.definition.on_error = OnError::Skip;
        job.poll(&mut *job.open(false)).unwrap();
        assert_has(&job.rejected[0].message, "limit of 16 MiB");
        job.append("a.csv", "xx\n2,b\nbad,c\n");
        job.once().unwrap();
        assert_eq!((job.rows().as_str(), job.rejected.len()), (r#"[2,"b"]"#, 2));
        assert_eq!(job.rejected[1].location, "a.csv, line 4");
    }
}

#[test]
fn a_last_line_that_was_taken_may_gain_only_a_newline() {
    let mut job = Job::over("a.csv", "s,n\na,1");
    job.once().unwrap();
    job.append("a.csv", "\r\nb,2");
    job.once().unwrap();
    job.append("a.csv", "3\n");
    assert_has(&job.failure(), "line 3: the line was read when it had no newline");
    assert_eq!(job.rows(), r#"[1,"a"][2,"b"]"#);
}
