use shardpack_runtime::{ErrorExt, Result};

use super::{Tree, bad_files, first_json, samples};
use crate::Source;

fn labelled_by(name: &str, table: impl AsRef<[u8]>) -> Result<Source> {
    let tree = Tree::of("a.jpg b.jpg").with(name, table);
    tree.discover_with(|options| options.labels = Some(name.into()))
}

#[track_caller]
fn check(name: &str, table: impl AsRef<[u8]>, expected: [&str; 2]) {
    assert_eq!(samples(&labelled_by(name, table).unwrap()), expected);
}

const CAT_AND_DOG: [&str; 2] = ["train a=cat", "train b=dog"];

#[test]
fn delimited_text_may_have_any_usual_delimiter_and_a_header_or_none() {
    check("t.csv", "file,label\na.jpg,cat\nb.jpg,dog\n", CAT_AND_DOG);
    check("t.csv", "My pets\nlabel;id\ncat;a\ndog;b\n", CAT_AND_DOG);
    check("t.tsv", "a.jpg\tcat\r\nb.jpg\tdog\r\n", CAT_AND_DOG);
}

#[test]
fn json_may_be_rows_lines_or_an_object_of_paths() {
    let a = r#"{"file": "a.jpg", "label": "cat"}"#;
    let b = r#"{"file": "b.jpg", "label": "dog"}"#;
    check("t.json", format!("[{a}, {b}]"), CAT_AND_DOG);
    check("t.json", format!(r#"{{"rows": [{a}, {b}]}}"#), CAT_AND_DOG);
    check("t.jsonl", format!("{a}\n{b}\n"), CAT_AND_DOG);
    check("t.json", r#"{"a.jpg": "cat", "b.jpg": "dog"}"#, CAT_AND_DOG);
    check(
        "t.json",
        r#"[["a.jpg", "cat"], ["b.jpg", "dog"]]"#,
        CAT_AND_DOG,
    );
}

#[test]
fn a_caffe_list_keeps_its_numbers() {
    let source = labelled_by("t.txt", "a.jpg 2\nb.jpg 0\n").unwrap();
    assert_eq!(samples(&source), ["train a=2", "train b=0"]);
    assert_eq!(source.classes, ["0", "1", "2"]);
    assert!(source.numbered);
}

#[test]
fn an_mxnet_list_has_labels_or_flags() {
    check(
        "t.lst",
        "0\t1.0\ta.jpg\n1\t0.0\tb.jpg\n",
        ["train a=1", "train b=0"],
    );
    check(
        "t.lst",
        "0\t1\t1\ta.jpg\n1\t0\t1\tb.jpg\n",
        ["train a=0,1", "train b=1"],
    );
}

#[cfg(feature = "parquet")]
#[test]
fn parquet_is_known_by_its_content() {
    use parquet::data_type::{ByteArray, ByteArrayType};
    use parquet::file::writer::SerializedFileWriter;
    use parquet::schema::parser::parse_message_type;

    let schema = "message t { required binary file (UTF8); required binary label (UTF8); }";
    let schema = parse_message_type(schema).unwrap().into();
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Default::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    for cells in [["a.jpg", "b.jpg"], ["cat", "dog"]] {
        let mut column = group.next_column().unwrap().unwrap();
        let cells = cells.map(ByteArray::from);
        column
            .typed::<ByteArrayType>()
            .write_batch(&cells, None, None)
            .unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    check("t.bin", writer.into_inner().unwrap(), CAT_AND_DOG);
}

#[test]
fn columns_of_flags_are_classes() {
    let table = "file,wet,cold\na,1,1\nb,0,1\n";
    check("t.csv", table, ["train a=wet,cold", "train b=cold"]);
}

#[test]
fn other_columns_give_the_split_and_typed_json() {
    let table = "file,label,split,age,owner_id\na,cat,test,3,12\nb,dog,train,4.5,13\n";
    let source = labelled_by("t.csv", table).unwrap();
    assert_eq!(samples(&source), ["test a=cat +json", "train b=dog +json"]);
    assert_eq!(first_json(&source), r#"{"age":3.0,"owner_id":"12"}"#);
}

#[test]
fn what_does_not_match_up_is_reported_in_both_directions() {
    let source = labelled_by("t.csv", "file,label\na,cat\nc,dog\na,dog\n").unwrap();
    let expected = [
        r#"a.jpg: its rows disagree: t.csv line 2 has "cat", but t.csv line 4 has "dog""#,
        "b.jpg: it has no row in t.csv",
        "t.csv: line 3: there is no file c",
    ];
    assert_eq!(bad_files(&source), expected);
}

#[test]
fn several_labels_in_a_cell_are_not_taken_for_one_class() {
    let error = labelled_by("t.csv", "file,label\na,cat|dog\nb,dog\n").unwrap_err();
    assert_eq!(error.place(), Some("t.csv"));
    assert!(error.message().contains("; pass --label-separator '|'"));
}
