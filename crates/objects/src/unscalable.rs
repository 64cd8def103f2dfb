//! Recognises other tools' boxes, outlines and arrays. They are measured in an image's pixels and
//! cannot be rescaled, so resizing would falsify them.

use quick_xml::Reader;
use quick_xml::events::Event;

/// What JSON calls things that are measured in an image's pixels, without `_`, `-` and blanks.
const PIXEL_MEMBERS: [&str; 14] = [
    "box",
    "boxes",
    "xmin",
    "xmax",
    "x1",
    "x0",
    "points",
    "polygon",
    "polygons",
    "segmentation",
    "keypoints",
    "landmarks",
    "allpointsx",
    "encodedpixels",
];
/// How more such names begin, as `bbox_x1` does.
const PIXEL_MEMBER_STARTS: [&str; 3] = ["bbox", "boundingbox", "box2d"];
/// How XML's tags for them begin. A `box` counts only with attributes, as CVAT writes it.
const PIXEL_TAG_STARTS: [&str; 5] = ["bndbox", "robndbox", "box ", "polygon", "points"];
/// A NumPy file's shape lies within so many bytes.
const NPY_HEADER_BYTES: usize = 256;

/// What a field holds that fits only an image of this height and width.
pub(crate) fn measured_in_pixels(name: &str, data: &[u8], size: [u32; 2]) -> Option<String> {
    let word = match name.rsplit('.').next()? {
        "json" => json_member(data)?,
        "xml" => xml_element(data)?.into(),
        "npy" if has_sides(data, size) => {
            return Some("array of its size".into());
        }
        _ => return None,
    };
    Some(format!("boxes or polygons ({word})"))
}

/// Without their zeros, UTF-16 and UTF-32 have ASCII's characters as all other encodings do.
fn without_zeros(data: &[u8]) -> Vec<u8> {
    data.iter().copied().filter(|&byte| byte != 0).collect()
}

fn lowercase_text(data: &[u8]) -> String {
    let mut bytes = without_zeros(data);
    bytes.make_ascii_lowercase();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The first member whose name stands for pixels, and that is not null.
fn json_member(json: &[u8]) -> Option<String> {
    let text = lowercase_text(json);
    let mut before_colon = "";
    for piece in text.split(':') {
        let is_null = piece.trim_start().starts_with("null");
        if let Some(name) = last_quoted(before_colon)
            && !is_null
            && is_pixel_member(name)
        {
            return Some(name.into());
        }
        before_colon = piece;
    }
    None
}

/// The string that this text ends in, if it does.
fn last_quoted(text: &str) -> Option<&str> {
    text.trim_end().strip_suffix('"')?.rsplit('"').next()
}

fn is_pixel_member(name: &str) -> bool {
    let name = name.replace(['_', '-', ' '], "");
    let is_start = |start: &&str| name.starts_with(start);
    PIXEL_MEMBERS.contains(&name.as_str()) || PIXEL_MEMBER_STARTS.iter().any(is_start)
}

/// The first of [`PIXEL_TAG_STARTS`] that the document has anywhere.
///
/// A box that is missed would be falsified in silence. So whatever the parser does not take apart
/// is still searched for tags: comments, CDATA, a tag that a stray `<` has begun, and all after an
/// error.
fn xml_element(xml: &[u8]) -> Option<&'static str> {
    let xml = without_zeros(xml);
    let mut reader = Reader::from_reader(xml.as_slice());
    let config = reader.config_mut();
    config.allow_dangling_amp = true;
    config.allow_unmatched_ends = true;
    config.check_end_names = false;
    config.trim_markup_names_in_closing_tags = false;

    let mut found = PixelTags::default();
    loop {
        let start = reader.buffer_position() as usize;
        match reader.read_event() {
            Ok(Event::Eof) => break,
            Ok(Event::Start(tag) | Event::Empty(tag)) => {
                found.add_tag(&tag);
                found.add_unparsed(&tag);
            }
            Ok(other) => found.add_unparsed(&other),
            Err(_) => {
                found.add_unparsed(&xml[start..]);
                break;
            }
        }
    }
    found.first()
}

/// Whether each of [`PIXEL_TAG_STARTS`] has been seen.
#[derive(Default)]
struct PixelTags([bool; PIXEL_TAG_STARTS.len()]);

impl PixelTags {
    /// `tag` is what follows the `<`.
    fn add_tag(&mut self, tag: &[u8]) {
        for (is_seen, start) in self.0.iter_mut().zip(PIXEL_TAG_STARTS) {
            if let Some(head) = tag.get(..start.len()) {
                *is_seen |= head.eq_ignore_ascii_case(start.as_bytes());
            }
        }
    }

    fn add_unparsed(&mut self, markup: &[u8]) {
        for tag in markup.split(|&byte| byte == b'<').skip(1) {
            self.add_tag(tag);
        }
    }

    fn first(&self) -> Option<&'static str> {
        let at = self.0.iter().position(|&is_seen| is_seen)?;
        Some(PIXEL_TAG_STARTS[at].trim_end())
    }
}

/// Whether a NumPy array has these two sides next to each other.
fn has_sides(npy: &[u8], wanted: [u32; 2]) -> bool {
    let header = lowercase_text(&npy[..npy.len().min(NPY_HEADER_BYTES)]);
    let sides: Vec<u32> = header
        .split(['(', ',', ')'])
        .filter_map(|side| side.trim().parse().ok())
        .collect();
    sides.windows(2).any(|two| two == wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    const VOC_BOX: &str = "<object><bndbox><xmin>1</xmin></bndbox></object>";

    fn element(xml: &str) -> Option<&'static str> {
        xml_element(xml.as_bytes())
    }

    #[test]
    fn each_tools_element_is_found_in_any_case() {
        assert_eq!(element(VOC_BOX), Some("bndbox"));
        assert_eq!(element("<a><RoBndBox/></a>"), Some("robndbox"));
        assert_eq!(element("<a><box xtl='1'/></a>"), Some("box"));
        assert_eq!(element("<a><Polygons></Polygons></a>"), Some("polygon"));
        assert_eq!(element("<points points='1,2'/>"), Some("points"));
        assert_eq!(element("<polygon/><bndbox/>"), Some("bndbox"));
    }

    #[test]
    fn words_that_begin_no_tag_are_not_boxes() {
        assert_eq!(element(""), None);
        assert_eq!(element("<name kind='polygon'>bndbox</name>"), None);
        assert_eq!(element("<box>7</box><boxer id='1'/>&lt;points"), None);
    }

    #[test]
    fn a_box_is_found_in_any_encoding() {
        // In UTF-16 these two characters have the bytes of `<` and `'`.
        let text = format!("\u{feff}<name>尼大</name>{VOC_BOX}");
        let encodings: [Vec<u8>; 5] = [
            text.clone().into(),
            text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            text.chars()
                .flat_map(|c| u32::from(c).to_le_bytes())
                .collect(),
            [b"<name>caf\xe9</name>", VOC_BOX.as_bytes()].concat(),
        ];
        for xml in encodings {
            assert_eq!(xml_element(&xml), Some("bndbox"), "{xml:?}");
        }
    }

    #[test]
    fn a_box_is_found_on_either_side_of_a_fault() {
        let faults = [
            "R&D", "a<b", "<a b='>", "</a>", "<a></b>", "<!--", "<!x>", "<?", "<",
        ];
        for fault in faults {
            assert_eq!(element(&format!("{fault}{VOC_BOX}")), Some("bndbox"));
            assert_eq!(element(&format!("{VOC_BOX}{fault}")), Some("bndbox"));
            assert_eq!(element(fault), None);
        }
        assert_eq!(element("<object><bndbox"), Some("bndbox"));
    }

    #[test]
    fn embedded_markup_counts() {
        assert_eq!(element("<![CDATA[<polygon/>]]>"), Some("polygon"));
        assert_eq!(element("<a><!-- <bndbox/> --></a>"), Some("bndbox"));
    }

    #[test]
    fn only_the_names_of_json_members_count() {
        let found = json_member(br#"{"id": 1, "Bounding-Box" : [1, 2]}"#);
        assert_eq!(found.as_deref(), Some("bounding-box"));
        assert_eq!(json_member(br#"{"caption": "box"}"#), None);
    }

    #[test]
    fn an_array_fits_only_with_the_height_before_the_width() {
        let npy = b"\x93NUMPY\x01\x00v\x00{'descr': '<f4', 'shape': (3, 48, 64), }";
        assert!(has_sides(npy, [48, 64]));
        assert!(!has_sides(npy, [64, 48]));
    }
}
