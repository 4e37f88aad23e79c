use weir_graph::FileSource;

use super::job::{Job, assert_has};

/// The columns inferred from some files, which must then read without a fault.
fn inferred(files: &[(&str, &str)]) -> anyhow::Result<String> {
    let mut job = Job::new(FileSource::new("*").null(["NA"]), Vec::new());
    files.iter().for_each(|(name, text)| job.write(name, text));
    job.schema.columns = crate::infer_schema(&job.definition, job.folder.path()).map(|schema| schema.columns)?;
    job.once().unwrap();
    assert!(job.stuck.is_none(), "{:?}", job.stuck);
    Ok(job.schema.columns.iter().map(|column| format!("{} {}", column.name, column.ty)).collect::<Vec<_>>().join(", "))
}

#[test]
fn a_column_gets_the_narrowest_type_that_loses_nothing() {
    for (values, ty) in [
        ("1 -2 NA \"3\" \"\"", "bigint"),
        ("1 0.5 1e3", "double precision"),
        ("1 NaN", "double precision"),
        ("Nan", "text"),
        ("true FALSE", "boolean"),
        ("true 1", "text"),
        ("90210 01234", "text"),
        ("+4420 1", "text"),
        ("1 99999999999999999999", "text"),
        ("NA", "text"),
        ("2026-01-31", "date"),
        ("2026.1.3", "text"),
        ("2/13/2026 2/3/2026", "date"),
        ("1.12.2026", "date"),
        ("03/02/2026 13/02/2026", "date"),
        ("2026-01-31 2026-01-31T10:00", "timestamp"),
        ("2013-01-01T10:00:00Z", "timestamptz"),
        ("2026-01-31 7", "text"),
    ] {
        let text = format!("x\n{}", values.replace(' ', "\n"));
        assert_eq!(inferred(&[("a.csv", &text)]).unwrap(), format!("x {ty}"), "{values}");
    }
}

#[test]
fn names_are_folded_made_distinct_and_gathered_from_all_files() {
    let columns = inferred(&[("a.csv", ",A, a ,a_2\n1,2,x,4\n"), ("b.csv", "a_2;later\n0.5;true\n")]).unwrap();
    assert_eq!(columns, "column1 bigint, a bigint, a_3 text, a_2 double precision, later boolean");
    assert_eq!(inferred(&[("a.csv", "Sales\na;b\n1;2,5\n")]).unwrap(), "a bigint, b double precision");
    assert_eq!(inferred(&[("a.csv", "1,2.5\n3,4\n")]).unwrap(), "column1 bigint, column2 double precision");
    let lines = r#"{"Id":1,"zip":"90210","at":"2026-01-31","tags":[1],"X":"a","x":1}"#;
    let columns = inferred(&[("a.jsonl", lines)]).unwrap();
    assert_eq!(columns, "id bigint, zip text, at date, tags jsonb, X text, x bigint");
}

#[test]
fn the_end_of_a_large_file_is_sampled_too() {
    let text = format!("n,s\n{}0.5,x", format!("1,\"{}\n7\"\n", "x".repeat(1000)).repeat(9000));
    let quoteless = text.replace('"', "").replace("\n7", "");
    assert_eq!(inferred(&[("a.csv", &quoteless)]).unwrap(), "n double precision, s text");
    assert_eq!(inferred(&[("a.csv", &text.replace("0.5", "2"))]).unwrap(), "n bigint, s text");
}

#[test]
fn what_is_in_doubt_names_the_key_that_settles_it() {
    for (text, key) in [
        ("", "`columns`"),
        ("land,2025\nFR,1\n", "header"),
        ("name,age\nbob,NA,x,y\nal,3,x,y\n", "skip_rows"),
        ("Report\n1,2,3\n4,5,6\n", "skip_rows"),
        ("x,y\n1,2,3,4\n5,6,7,8\n", "skip_rows"),
        ("name,city\na,b,c,d\ne,f,g,h\n", "skip_rows"),
    ] {
        assert_has(&format!("{:#}", inferred(&[("a.csv", text)]).unwrap_err()), key);
    }
}

#[test]
fn a_line_of_totals_is_a_bad_record_and_not_a_row() {
    let mut job = Job::new(FileSource::new("a.csv"), Vec::new());
    job.write("a.csv", "id,amount\n1,2\n2,3\nTotal,5\n");
    job.schema = crate::infer_schema(&job.definition, job.folder.path()).unwrap();
    assert_has(&job.failure(), "line 4");
}

#[test]
fn a_title_above_two_columns_is_no_header() {
    assert_eq!(inferred(&[("a.csv", "Report,\nname,n\na,1\nb,2\n")]).unwrap(), "name text, n bigint");
    assert_eq!(inferred(&[("a.csv", "Report,\n,\nname,city\na,b\n")]).unwrap(), "name text, city text");
}

#[test]
fn a_title_of_several_fields_is_passed_over_where_the_header_is_plain_to_see() {
    for title in ["Sales, north", "Report, 2025", "Account,Current,,\n,,,", "Sales,,,Confidential", "a,b,c"] {
        let columns = inferred(&[("a.csv", &format!("{title}\nid,name,city,n\n1,x,y,2\n"))]).unwrap();
        assert_eq!(columns, "id bigint, name text, city text, n bigint", "{title}");
    }
    assert_eq!(inferred(&[("a.csv", ",a\nx,y\nz,1\n")]).unwrap(), "column1 text, a text");
}
