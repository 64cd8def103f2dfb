//! Tests of the formats, from fields to objects and back.

use shardpack_format::Field;
use shardpack_format::manifest::{Category, CategoryId, ObjectTable};

use crate::rle::{compress, decompress};
use crate::{
    Image, ImageId, Objects, Parser, Parsers, Problem, ProblemKind, RescaleError, Rle,
    Segmentation, Survey, merge_tables, rescale,
};

const IMAGE: Image = Image {
    size: [200, 100],
    orientation: 1,
};
const CORNERS: &str = "<xmin>10</xmin><ymin>20</ymin><xmax>40</xmax><ymax>60</ymax>";
const BOX: [f32; 4] = [10.0, 20.0, 40.0, 60.0];

/// Those of a dataset that has only this sample.
fn parsers(fields: &[Field<'_>]) -> Parsers {
    let mut survey = Survey::default();
    survey.add(fields, &[]);
    let tables = survey.table(&[], &[]).map(|table| (1, table));
    Parsers::new(&tables.into_iter().collect())
}

fn read_on(image: Image, name: &str, data: impl AsRef<[u8]>) -> Result<Objects, Problem> {
    let fields = [Field::new(name, data.as_ref())];
    parsers(&fields).of_generation(1).objects(&fields, image)
}

fn boxes_in(name: &str, data: impl AsRef<[u8]>) -> Vec<[f32; 4]> {
    let objects = read_on(IMAGE, name, data).unwrap();
    objects.items.iter().map(|object| object.bbox).collect()
}

fn fault_in(name: &str, data: impl AsRef<[u8]>) -> String {
    read_on(IMAGE, name, data).unwrap_err().cause
}

fn voc_object(corners: &str) -> String {
    format!("<object><name>cat</name><bndbox>{corners}</bndbox></object>")
}

fn halved(name: &str, text: &str) -> Result<String, RescaleError> {
    let rescaled = rescale(&Field::new(name, text.as_bytes()), IMAGE, [100, 50])?;
    Ok(rescaled.map_or(text.into(), |bytes| String::from_utf8(bytes).unwrap()))
}

fn table(categories: &[(i64, &str)]) -> ObjectTable {
    let category = |&(id, name): &(i64, &str)| Category {
        id: Some(CategoryId::Number(id)),
        name: name.into(),
    };
    ObjectTable {
        formats: vec!["coco".into()],
        categories: categories.iter().map(category).collect(),
        keypoints: None,
    }
}

fn coco_of(ids: &[i64]) -> String {
    let record = |id| format!(r#"{{"category_id": {id}, "bbox": [1, 1, 1, 1]}}"#);
    format!("[{}]", Vec::from_iter(ids.iter().map(record)).join(","))
}

#[test]
fn voc_corners_may_have_decimals_and_blanks_and_come_in_any_order() {
    let corners = "\r\n\t<ymax>60.75</ymax> <xmax> 40\n</xmax><ymin>2e1</ymin><xmin>\t-0.5</xmin>";
    let boxes = boxes_in("xml", voc_object(corners));
    assert_eq!(boxes, [[-0.5, 20.0, 40.0, 60.75]]);
}

#[test]
fn voc_may_be_in_any_encoding_whatever_it_declares() {
    let starts: [&[u8]; 3] = [
        b"\xef\xbb\xbf<?xml version=\"1.0\" encoding=\"utf-8\"?><annotation>",
        b"<?xml version='1.0' encoding='ISO-8859-1'?><annotation><folder>caf\xe9</folder>",
        b"<?xml version=\"1.0\" encoding=\"utf-16\"?><annotation>",
    ];
    let object = voc_object(CORNERS);
    for start in starts {
        let xml = [start, object.as_bytes(), b"</annotation>"].concat();
        assert_eq!(boxes_in("xml", xml), [BOX]);
    }
    let text = format!("\u{feff}{object}");
    let utf16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_be_bytes));
    assert_eq!(boxes_in("xml", utf16), [BOX]);
}

#[test]
fn the_parts_of_a_voc_object_are_not_objects() {
    let head = "<xmin>1</xmin><ymin>2</ymin><xmax>4</xmax><ymax>6</ymax>";
    let part = format!("<part><name>head</name><bndbox>{head}</bndbox></part>");
    let xml = format!("<object>{part}<name>a &amp; b</name><bndbox>{CORNERS}</bndbox></object>");
    assert_eq!(boxes_in("xml", &xml), [BOX]);
    let fields = [Field::new("xml", xml.as_bytes())];
    assert_eq!(parsers(&fields).classes(), ["a & b"]);
}

#[test]
fn common_slips_in_voc_lose_no_box() {
    for slip in [
        "<path>cats & dogs</path>",
        "<a>&nbsp;</a>",
        "<a></b>",
        "</a>",
    ] {
        let xml = format!("{slip}{}", voc_object(CORNERS));
        assert_eq!(boxes_in("xml", xml), [BOX]);
    }
}

#[test]
fn malformed_annotations_say_what_is_wrong() {
    let coco = |members: &str| format!(r#"[{{"category_id": 1, {members}}}]"#);
    let mask = |counts: &str| {
        coco(&format!(
            r#""segmentation": {{"size": [2, 3], "counts": {counts}}}"#
        ))
    };
    let cases = [
        ("xml", voc_object("<xmin>1</xmin>"), "has no ymin"),
        (
            "xml",
            voc_object(&CORNERS.replace("10", "1,5")),
            "xmin is not a number: `1,5`",
        ),
        ("xml", voc_object(CORNERS) + "<object><bndbox>", "cut short"),
        (
            "json",
            coco(r#""bbox": [1, 2, 3]"#),
            "annotation 1: its bbox is not four numbers",
        ),
        (
            "json",
            coco(r#""bbox": [1, 2, 3, 1e300]"#),
            "not a coordinate",
        ),
        (
            "json",
            coco(r#""bbox": null, "segmentation": []"#),
            "no bbox",
        ),
        ("json", coco(r#""segmentation": [[1, 2, 3]]"#), "odd count"),
        ("json", coco(r#""keypoints": [1, 2]"#), "in threes"),
        ("json", mask("[1, 2]"), "add up to 3 pixels"),
        ("json", mask("\"~\""), "not valid"),
        (
            "json",
            mask("[6]"),
            "its mask is 3x2, but the image is 100x200",
        ),
        (
            "json",
            r#"{"objects": {"bbox": [[1, 2, 3, 4]], "category": []}}"#.into(),
            "1 boxes",
        ),
        (
            "txt",
            "0 .5 .5 .1 .1 .9 .9 .9".into(),
            "neither a box nor a polygon",
        ),
    ];
    for (name, text, expected) in cases {
        let cause = fault_in(name, text);
        assert!(cause.contains(expected), "{cause}");
    }
}

#[test]
fn a_file_that_an_export_left_empty_is_not_an_image_without_objects() {
    let coco = r#"[{"category_id": 1, "bbox": [1, 2, 3, 4]}]"#;
    let voc = voc_object(CORNERS);
    for (name, whole, background) in [("xml", &*voc, "<annotation/>"), ("json", coco, "[]")] {
        let parsers = parsers(&[Field::new(name, whole.as_bytes())]);
        let read = |text: &str| {
            let fields = [Field::new(name, text.as_bytes())];
            parsers.of_generation(1).objects(&fields, IMAGE)
        };
        assert!(read(background).unwrap().items.is_empty());
        for text in ["", "\r\n", "Not Found", "<?xml version=\"1.0\"?>"] {
            let problem = read(text).unwrap_err();
            assert_eq!(problem.kind, ProblemKind::Malformed, "{text}");
        }
    }
}

#[test]
fn json_may_be_coco_a_list_or_a_table() {
    for json in [
        r#"{"annotations": [{"bbox": [10, 20, 30, 40], "category_id": "7"}]}"#,
        r#"[{"bbox": [10, 20, 30, 40]}]"#,
        r#"{"objects": {"bbox": [[10, 20, 30, 40]], "category": [7.0]}}"#,
        r#"{"objects": [{"bbox": [10, 20, 30, 40], "label": "cat"}]}"#,
        r#"{"bbox": [10, 20, 30, 40]}"#,
        r#"[{"category_id": 1, "segmentation": [[10, 20, 40, 30, 20, 60]]}]"#,
    ] {
        assert_eq!(boxes_in("json", json), [BOX], "{json}");
    }
}

#[test]
fn captions_and_other_json_are_not_annotations() {
    for (name, text) in [
        ("txt", "1 cat on 2 mats"),
        ("txt", "10 20 30 40 50"),
        (
            "json",
            r#"{"annotations": [{"category_id": 3}], "kind": "bbox"}"#,
        ),
        ("xml", "<annotation><caption>a box</caption></annotation>"),
    ] {
        let fields = [Field::new(name, text.as_bytes())];
        assert!(!parsers(&fields).of_generation(1).is_annotated(), "{text}");
    }
}

#[test]
fn the_file_of_keypoints_adds_to_the_instances_and_repeats_none() {
    let json = r#"{"image": {"id": "9"},
        "annotations": [{"id": 1, "category_id": 2, "bbox": [0, 0, 1, 1]},
                        {"id": 2, "category_id": 1, "bbox": [0, 0, 9, 9], "iscrowd": true}],
        "keypoints": [{"id": 2, "category_id": 1, "bbox": [0, 0, 9, 9], "keypoints": [3, 4, 2]}]}"#;
    let objects = read_on(IMAGE, "json", json).unwrap();
    assert_eq!(objects.image_id, Some(ImageId::Text("9".into())));
    let [thing, person] = &objects.items[..] else {
        panic!("{objects:?}")
    };
    assert!(thing.keypoints.is_empty() && person.is_crowd);
    assert_eq!(person.keypoints, [[3.0, 4.0, 2.0]]);
}

#[test]
fn yolo_has_boxes_polygons_and_poses() {
    assert_eq!(boxes_in("txt", "3 .25 .2 .3 .2\r\n\r\n"), [BOX]);
    assert_eq!(boxes_in("txt", "3.0 .1 .1 .4 .2 .2 .3"), [BOX]);
    let poses = read_on(IMAGE, "txt", "0 .25 .2 .3 .2 .1 .1 2 0 0 0").unwrap();
    assert_eq!(poses.items[0].keypoints, [[10.0, 20.0, 2.0], [0.0; 3]]);
}

#[test]
fn labels_name_the_ids_even_of_classes_that_never_occur_alone() {
    let mut survey = Survey::default();
    let samples: [(&[i64], &[u32]); 3] =
        [(&[90, 5, 5], &[0, 3]), (&[90], &[3]), (&[8, 7], &[1, 2])];
    for (ids, labels) in samples {
        survey.add(&[Field::new("json", coco_of(ids).as_bytes())], labels);
    }
    let classes = ["a", "b", "c", "d"].map(String::from);
    let expected = table(&[(5, "a"), (7, "b"), (8, "c"), (90, "d")]);
    assert_eq!(survey.table(&classes, &[]), Some(expected));
}

#[test]
fn generations_keep_their_own_ids_and_a_merge_drops_those_that_clash() {
    let tables = [
        table(&[(1, "cat"), (2, "dog")]),
        table(&[(1, "ant"), (2, "dog")]),
    ];
    let json = coco_of(&[1]);
    let fields = [Field::new("json", json.as_bytes())];
    let label = |parser: &Parser| Ok(parser.objects(&fields, IMAGE)?.items[0].label);
    let parsers = Parsers::new(&(1..).zip(tables.clone()).collect());
    assert_eq!(parsers.classes(), ["cat", "dog", "ant"]);
    assert_eq!(label(parsers.of_generation(1)), Ok(0));
    let sent = Parser::from_message(parsers.of_generation(2).to_message()).unwrap();
    assert_eq!(label(&sent), Ok(2));

    let (merged, clashes) = merge_tables(&tables);
    assert_eq!(clashes, [CategoryId::Number(1)]);
    let problem: Problem = label(Parsers::new(&[(1, merged)].into()).of_generation(1)).unwrap_err();
    assert_eq!(problem.kind, ProblemKind::UnknownClass);
}

#[test]
fn rescaling_changes_the_numbers_and_nothing_else() {
    let json = r#"{"image": {"width": 100, "height" :200, "bbox_note": null},
        "annotations": [{"category_id": 1, "bbox": [10, 21,  30, 40], "area": 50, "z": 1e0,
                         "keypoints": [0, 0, 0, 8, 6, 2], "segmentation": [[2, 2, 4, 2, 4, 5]]}]}"#;
    let expected = r#"{"image": {"width": 50, "height" :100, "bbox_note": null},
        "annotations": [{"category_id": 1, "bbox": [5.0, 10.5,  15.0, 20.0], "area": 12.5, "z": 1e0,
                         "keypoints": [0, 0, 0, 4.0, 3.0, 2], "segmentation": [[1.0, 1.0, 2.0, 1.0, 2.0, 2.5]]}]}"#;
    assert_eq!(halved("json", json).unwrap(), expected);

    let xml = |size: &str, corners: &str| {
        format!(
            "\u{feff}<annotation><!-- 100 --><size>{size}</size>{}</annotation>",
            voc_object(corners)
        )
    };
    let before = xml(
        "<width>100</width><height>200</height><depth>3</depth>",
        "<xmin>11</xmin><xmax>12</xmax><ymin>20.5</ymin><ymax>60</ymax>",
    );
    let after = xml(
        "<width>50</width><height>100</height><depth>3</depth>",
        "<xmin>5</xmin><xmax>6</xmax><ymin>10.25</ymin><ymax>30</ymax>",
    );
    assert_eq!(halved("xml", &before).unwrap(), after);
}

#[test]
fn pixels_in_other_members_still_stop_a_rescale() {
    let json = r#"[{"category_id": 1, "bbox": [1, 2, 3, 4], "extra": {"points": [1, 2]}}]"#;
    assert!(matches!(
        halved("json", json),
        Err(RescaleError::Unknown(_))
    ));
    let xml = voc_object(CORNERS) + "<robndbox/>";
    assert!(matches!(halved("xml", &xml), Err(RescaleError::Unknown(_))));
    let captions = r#"{"image": {"width": 100, "height": 200}, "captions": []}"#;
    assert_eq!(halved("json", captions).unwrap(), captions);
}

#[test]
fn counts_survive_their_text() {
    let counts = [0, 1, 15, 16, 31, 32, u32::MAX, 0, 5, u32::MAX, 1 << 20];
    assert_eq!(decompress(&compress(&counts)).unwrap(), counts);
    assert_eq!(decompress("0P"), None);
    assert_eq!(decompress("O"), None);
}

#[test]
fn a_resized_mask_has_the_pixel_under_each_centre() {
    let is_set = |row: usize, column: usize| (row * row + 3 * column) % 5 < 2;
    let original = Segmentation::Rle(Rle::from_pixels([7, 11], is_set));
    for [height, width] in [[7, 11], [3, 4], [1, 1], [14, 5], [9, 30]] {
        let mut bitmap = vec![0; height * width];
        original
            .to_rle([height as u32, width as u32])
            .draw(&mut bitmap);
        for (at, &pixel) in bitmap.iter().enumerate() {
            let row = (2 * (at / width) + 1) * 7 / (2 * height);
            let column = (2 * (at % width) + 1) * 11 / (2 * width);
            assert_eq!(pixel == 1, is_set(row, column));
        }
    }
}
