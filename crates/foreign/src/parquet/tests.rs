use std::sync::Arc;

use ::parquet::column::writer::ColumnWriter;
use ::parquet::data_type::ByteArray;
use ::parquet::file::metadata::KeyValue;
use ::parquet::file::properties::WriterProperties;
use ::parquet::file::writer::SerializedFileWriter;
use ::parquet::schema::parser::parse_message_type;
use serde_json::{Value, json};

use crate::fixtures::{Folder, List, PGM, codes, fields, keys};

/// A file whose columns all have a value in each row. `features` is what Hugging Face records.
fn parquet(schema: &str, features: &Value, columns: &[List<'_>]) -> Vec<u8> {
    let schema = parse_message_type(&format!("message row {{ {schema} }}")).unwrap();
    let about = json!({"info": {"features": features}}).to_string();
    let properties = WriterProperties::builder()
        .set_key_value_metadata(Some(vec![KeyValue::new("huggingface".into(), about)]))
        .build();
    let mut file =
        SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties)).unwrap();
    let mut group = file.next_row_group().unwrap();
    for values in columns {
        let mut column = group.next_column().unwrap().unwrap();
        let written = match (column.untyped(), values) {
            (ColumnWriter::Int64ColumnWriter(writer), List::Integers(values)) => {
                writer.write_batch(values, None, None)
            }
            (ColumnWriter::ByteArrayColumnWriter(writer), List::Bytes(values)) => {
                let values: Vec<_> = values.iter().copied().map(ByteArray::from).collect();
                writer.write_batch(&values, None, None)
            }
            _ => panic!("the values do not fit the schema"),
        };
        written.unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    file.into_inner().unwrap()
}

fn labelled(classes: &[&str]) -> Vec<u8> {
    let features = json!({"label": {"names": classes}});
    parquet("required int64 label;", &features, &[List::Integers(&[0])])
}

#[test]
fn the_recorded_features_say_which_columns_are_the_image_and_the_label() {
    let file = parquet(
        "required binary mask;
         required group photo { required binary bytes; required binary path (STRING); }
         required int64 kind;
         required int64 year;",
        &json!({"photo": {"_type": "Image"}, "kind": {"names": ["cat", "dog"]}}),
        &[
            List::Bytes(&[PGM, b"?"]),
            List::Bytes(&[PGM, PGM]),
            List::Bytes(&[b"a.pgm", b"b.pgm"]),
            List::Integers(&[1, -1]),
            List::Integers(&[2001, 2002]),
        ],
    );
    let indexed = Folder::new(&[("data/s.parquet", &file)]).stage_and_index();
    assert_eq!(keys(&indexed), ["s/0", "s/1"]);
    assert_eq!(indexed.manifest.classes, ["cat", "dog"]);
    let json = r#"json={"photo_path":"a.pgm","year":2001}"#;
    assert_eq!(
        fields(&indexed, 0),
        ["cls=1", json, "mask.pgm=PGM", "pgm=PGM"]
    );
    let json = r#"json={"photo_path":"b.pgm","year":2002}"#;
    assert_eq!(fields(&indexed, 1), [json, "mask.bin=?", "pgm=PGM"]);
}

#[test]
fn without_features_the_first_image_counts_and_class_names_are_numbered_as_they_come() {
    let file = parquet(
        "required binary photo; required binary label (STRING);",
        &Value::Null,
        &[
            List::Bytes(&[PGM; 3]),
            List::Bytes(&[b"dog", b"cat", b"dog"]),
        ],
    );
    let indexed = Folder::new(&[("s.parquet", &file)]).stage_and_index();
    assert_eq!(indexed.manifest.classes, ["dog", "cat"]);
    assert_eq!(fields(&indexed, 1), ["cls=1", "pgm=PGM"]);
    assert_eq!(fields(&indexed, 2), ["cls=0", "pgm=PGM"]);
}

#[test]
fn other_classes_a_cut_file_and_a_bad_image_are_damage() {
    let whole = labelled(&["cat"]);
    let bad_image = parquet(
        "required binary image;",
        &Value::Null,
        &[List::Bytes(&[b"?"])],
    );
    let folder = Folder::new(&[
        ("a.parquet", &whole),
        ("b.parquet", &labelled(&["dog"])),
        ("c.parquet", &whole[..whole.len() - 1]),
        ("d.parquet", &bad_image),
    ]);
    let problems = folder.stage_and_index().problems;
    assert_eq!(
        codes(&problems),
        [
            ("damaged", "b.parquet"),
            ("damaged", "c.parquet"),
            ("damaged", "d.parquet")
        ]
    );
    assert!(problems[0].message.starts_with("its classes are not"));
    assert!(problems[1].message.ends_with("; download it again"));
    assert!(problems[2].message.starts_with("row 0 has a bad image"));
}
