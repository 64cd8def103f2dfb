//! The boxes in a sample's annotations, whichever of the known forms they have.

use serde_json::Value;
use shardpack_format::Field;

const MAX_BOXES: usize = 50;

/// Left, top, width and height in the pixels of an image of this width and height.
pub(super) fn boxes(fields: &[Field<'_>], size: [f64; 2]) -> Vec<[f64; 4]> {
    let of_field = |field: &Field<'_>| match field.name.rsplit('.').next() {
        Some("json") => coco(&serde_json::from_slice(&field.data).unwrap_or_default()),
        Some("xml") => voc(&String::from_utf8_lossy(&field.data)),
        Some("txt") => yolo(&String::from_utf8_lossy(&field.data), size).unwrap_or_default(),
        _ => Vec::new(),
    };
    fields
        .iter()
        .flat_map(of_field)
        .filter(|numbers| numbers.iter().all(|number| number.abs() < 1e9))
        .take(MAX_BOXES)
        .collect()
}

/// Any member `bbox` that is a box or a list of boxes, as COCO and Hugging Face have them.
fn coco(json: &Value) -> Vec<[f64; 4]> {
    let parse = |value: &Value| {
        serde_json::from_value(value.clone())
            .map(|one| vec![one])
            .or_else(|_| serde_json::from_value(value.clone()))
    };
    match json {
        Value::Array(items) => items.iter().flat_map(coco).collect(),
        Value::Object(members) => members
            .iter()
            .flat_map(|(name, value)| {
                if name == "bbox" {
                    parse(value).unwrap_or_default()
                } else {
                    coco(value)
                }
            })
            .collect(),
        _ => Vec::new(),
    }
}

fn voc(xml: &str) -> Vec<[f64; 4]> {
    let parse = |element: &str| {
        let number = |name: &str| {
            element
                .split_once(&format!("<{name}>"))?
                .1
                .split_once('<')?
                .0
                .trim()
                .parse::<f64>()
                .ok()
        };
        let (left, top) = (number("xmin")?, number("ymin")?);
        Some([left, top, number("xmax")? - left, number("ymax")? - top])
    };
    xml.split("<bndbox>").skip(1).filter_map(parse).collect()
}

/// `None` if any line is not a class and four shares of the image, as a caption's are not.
fn yolo(text: &str, [width, height]: [f64; 2]) -> Option<Vec<[f64; 4]>> {
    let parse = |line: &str| match line
        .split_whitespace()
        .map(|word| word.parse().ok())
        .collect::<Option<Vec<f64>>>()?[..]
    {
        [_, x, y, across, down] => Some([
            (x - across / 2.0) * width,
            (y - down / 2.0) * height,
            across * width,
            down * height,
        ]),
        _ => None,
    };
    text.lines()
        .filter(|line| !line.trim().is_empty())
        .map(parse)
        .collect()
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
