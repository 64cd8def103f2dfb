//! The boxes in a sample's annotations, whichever of the known forms they have.

use quick_xml::Reader;
use quick_xml::events::Event;
use serde::Deserialize;
use serde_json::Value;
use shardpack_format::Field;

const MAX_BOXES: usize = 50;
const MAX_COORDINATE: f64 = 1e9;
const VOC_CORNERS: [&[u8]; 4] = [b"xmin", b"ymin", b"xmax", b"ymax"];

/// Left, top, width and height, in pixels.
pub(super) type Rectangle = [f64; 4];

/// The boxes on an image of this width and height.
pub(super) fn boxes(fields: &[Field<'_>], image_size: [f64; 2]) -> Vec<Rectangle> {
    let of_field = |field: &Field<'_>| match field.name.rsplit('.').next() {
        Some("json") => coco(&serde_json::from_slice(&field.data).unwrap_or_default()),
        Some("xml") => voc(&field.data),
        Some("txt") => yolo(&String::from_utf8_lossy(&field.data), image_size).unwrap_or_default(),
        _ => Vec::new(),
    };
    fields
        .iter()
        .flat_map(of_field)
        .filter(|numbers| numbers.iter().all(|number| number.abs() < MAX_COORDINATE))
        .take(MAX_BOXES)
        .collect()
}

/// Any member `bbox` that is a box or a list of boxes, as COCO and Hugging Face have them.
fn coco(json: &Value) -> Vec<Rectangle> {
    let of_member = |(name, value): (&String, &Value)| {
        if name != "bbox" {
            return coco(value);
        }
        match Rectangle::deserialize(value) {
            Ok(rectangle) => vec![rectangle],
            Err(_) => Vec::deserialize(value).unwrap_or_default(),
        }
    };
    match json {
        Value::Array(items) => items.iter().flat_map(coco).collect(),
        Value::Object(members) => members.iter().flat_map(of_member).collect(),
        _ => Vec::new(),
    }
}

/// Every `bndbox` that has its four numbers, up to any fault in the XML.
///
/// The text is never decoded: names and numbers are ASCII in the encodings that such files have,
/// and the one that they declare is often not the true one.
fn voc(xml: &[u8]) -> Vec<Rectangle> {
    let mut reader = Reader::from_reader(xml);
    // Annotation tools and scripts write these slips, which leave the boxes in no doubt.
    let config = reader.config_mut();
    config.allow_dangling_amp = true;
    config.allow_unmatched_ends = true;
    config.check_end_names = false;

    let mut found: Vec<[Option<f64>; 4]> = Vec::new();
    let mut open_corner = None;
    // It counts only once its element ends, since a file may be cut short inside a number.
    let mut number = None;
    loop {
        match reader.read_event() {
            Ok(Event::Start(tag)) => {
                let name = tag.name().into_inner();
                if name == b"bndbox" {
                    found.push([None; 4]);
                }
                open_corner = VOC_CORNERS.iter().position(|&corner| corner == name);
                number = None;
            }
            Ok(Event::Text(text)) => number = number.or_else(|| parse_number(&text)),
            Ok(Event::End(_)) => {
                if let Some(corner) = open_corner.take()
                    && let Some(corners) = found.last_mut()
                {
                    corners[corner] = corners[corner].or(number);
                }
            }
            Ok(Event::Eof) | Err(_) => break,
            Ok(_) => {}
        }
    }
    found.into_iter().filter_map(from_corners).collect()
}

fn parse_number(text: &[u8]) -> Option<f64> {
    str::from_utf8(text).ok()?.trim().parse().ok()
}

fn from_corners([left, top, right, bottom]: [Option<f64>; 4]) -> Option<Rectangle> {
    Some([left?, top?, right? - left?, bottom? - top?])
}

/// `None` if any line is not a class and four shares of the image, as a caption's are not.
fn yolo(text: &str, [image_width, image_height]: [f64; 2]) -> Option<Vec<Rectangle>> {
    let mut boxes = Vec::new();
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        let numbers = line.split_whitespace().map(|word| word.parse().ok());
        let numbers: Vec<f64> = numbers.collect::<Option<_>>()?;
        let [_class, centre_x, centre_y, width, height] = numbers[..] else {
            return None;
        };
        boxes.push([
            (centre_x - width / 2.0) * image_width,
            (centre_y - height / 2.0) * image_height,
            width * image_width,
            height * image_height,
        ]);
    }
    Some(boxes)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CORNERS: &str = "<xmin>10</xmin><ymin>20</ymin><xmax>40</xmax><ymax>60</ymax>";
    const BOX: [f64; 4] = [10.0, 20.0, 30.0, 40.0];

    fn boxes_in(name: &str, content: impl AsRef<[u8]>) -> Vec<[f64; 4]> {
        let data = content.as_ref().to_vec().into();
        boxes(&[Field { name, data }], [100.0, 200.0])
    }

    fn object(corners: &str) -> String {
        format!("<object><name>cat</name><bndbox>{corners}</bndbox></object>")
    }

    #[test]
    fn voc_corners_may_have_decimals_and_blanks_and_come_in_any_order() {
        let corners = "\r\n\t<ymax>60.75</ymax> <xmax> 40\n</xmax>\
                       <ymin>2e1</ymin><xmin>\t-0.5</xmin>\n";
        assert_eq!(
            boxes_in("xml", object(corners)),
            [[-0.5, 20.0, 40.5, 40.75]]
        );
    }

    #[test]
    fn voc_may_have_a_byte_order_mark_and_declare_any_encoding() {
        let starts: [&[u8]; 4] = [
            b"\xef\xbb\xbf<?xml version=\"1.0\" encoding=\"utf-8\"?><annotation>",
            b"<?xml version='1.0' encoding='ISO-8859-1'?><annotation><folder>caf\xe9</folder>",
            b"<?xml version=\"1.0\" encoding=\"GB2312\"?><annotation><folder>\xc3\xa8</folder>",
            b"<?xml version=\"1.0\" encoding=\"utf-16\"?><annotation>",
        ];
        for start in starts {
            let xml = [start, object(CORNERS).as_bytes(), b"</annotation>"].concat();
            assert_eq!(boxes_in("xml", xml), [BOX]);
        }
    }

    #[test]
    fn the_parts_of_a_voc_object_have_boxes_of_their_own() {
        let head = "<xmin>1</xmin><ymin>2</ymin><xmax>4</xmax><ymax>6</ymax>";
        let part = format!("<part><name>head</name><bndbox>{head}</bndbox></part>");
        let xml = format!("<object>{part}<bndbox>{CORNERS}</bndbox>{part}</object>");
        let small = [1.0, 2.0, 3.0, 4.0];
        assert_eq!(boxes_in("xml", xml), [small, BOX, small]);
    }

    #[test]
    fn a_voc_box_that_lacks_a_number_is_left_out() {
        for faulty in [
            "",
            "<xmin>1</xmin>",
            &CORNERS.replace("10", "1,5"),
            &CORNERS.replace("10", ""),
        ] {
            assert_eq!(boxes_in("xml", object(faulty) + &object(CORNERS)), [BOX]);
        }
    }

    #[test]
    fn ill_formed_voc_gives_the_boxes_before_the_fault() {
        for fault in [
            "<object><bndbox><xmin>1",
            "<obj",
            "<!-- ",
            "<!x>",
            "</other>",
        ] {
            assert_eq!(boxes_in("xml", object(CORNERS) + fault), [BOX]);
        }
        assert_eq!(boxes_in("xml", format!("<bndbox>{CORNERS}")), [BOX]);
    }

    #[test]
    fn common_slips_in_voc_lose_no_box() {
        for slip in [
            "<path>cats & dogs</path>",
            "<a>&nbsp;</a>",
            "<a></b>",
            "</a>",
        ] {
            assert_eq!(boxes_in("xml", format!("{slip}{}", object(CORNERS))), [BOX]);
        }
    }

    #[test]
    fn json_has_a_box_or_a_list_of_them_at_any_depth() {
        let json =
            r#"[{"bbox": [10, 20, 30, 40]}, {"a": {"bbox": [[10, 20, 30, 40]]}, "bbox": 1}]"#;
        assert_eq!(boxes_in("json", json), [BOX, BOX]);
    }

    #[test]
    fn text_is_yolo_only_if_every_line_is() {
        let line = "3 0.5 0.25 0.5 0.25\n\n";
        assert_eq!(boxes_in("txt", line), [[25.0, 25.0, 50.0, 50.0]]);
        assert!(boxes_in("txt", format!("{line}1 cat on 2 mats")).is_empty());
    }
}
