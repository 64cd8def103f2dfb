//! A sample as named fields, the same in both shard formats.
//!
//! A sample's *extent* is its run of bytes in a shard, headers and padding included.

use std::borrow::Cow;

/// The field that holds a sample's one label, in decimal.
pub const LABEL_FIELD: &str = "cls";
/// The field that holds a JSON list of labels, in datasets with several labels a sample.
pub const LABELS_FIELD: &str = "labels.json";

/// With it, as in `_main.avif`, a field is the image where one such as `mask.png` would be.
pub const MAIN_IMAGE_STEM: &str = "_main";

/// One named part of a sample.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Field<'a> {
    /// Such as `jpg`, `cls` or `mask.png`.
    pub name: &'a str,
    /// The bytes. They are borrowed from the extent wherever it holds them as they are.
    pub data: Cow<'a, [u8]>,
}

/// A sample's fields. The usual few take no allocation.
pub type Fields<'a> = smallvec::SmallVec<[Field<'a>; 4]>;

impl<'a> Field<'a> {
    /// A field that borrows its bytes.
    #[inline]
    pub fn new(name: &'a str, data: &'a [u8]) -> Self {
        Self {
            name,
            data: Cow::Borrowed(data),
        }
    }
}

/// Everything that a shard stores of one sample.
#[derive(Debug, Clone, Copy)]
pub struct Record<'a> {
    /// The sample's key.
    pub key: &'a str,
    /// All fields in name order. If there are labels, [`LABEL_FIELD`] or [`LABELS_FIELD`] is one.
    pub fields: &'a [Field<'a>],
    /// Each label with its class name.
    pub labels: &'a [(u32, &'a str)],
    /// What is known of the field that [`image_field`] picks.
    pub image: Option<RecordImage<'a>>,
}

/// What TFRecord stores beside an image.
#[derive(Debug, Clone, Copy)]
pub struct RecordImage<'a> {
    /// Pixels across, as stored.
    pub width: u32,
    /// Pixels down, as stored.
    pub height: u32,
    /// The image's path below the source.
    pub path: &'a [u8],
}

impl<'a> Record<'a> {
    /// A record with no label and nothing known of its image.
    pub fn new(key: &'a str, fields: &'a [Field<'a>]) -> Self {
        Self {
            key,
            fields,
            labels: &[],
            image: None,
        }
    }
}

/// Picks a sample's image among field names in name order: the first that is an image extension,
/// or else the first that ends in one, such as `left.png`.
///
/// Version 1 did not know `avif` and the like. So that its samples keep their image, those count
/// only where there is no other, or after [`MAIN_IMAGE_STEM`].
#[inline]
pub fn image_field<'a>(names: impl Iterator<Item = &'a str> + Clone) -> Option<usize> {
    let first = |is_image: fn(&str) -> bool| names.clone().position(is_image);
    let plain = names.clone().position(is_image_extension);
    plain
        .or_else(|| first(is_marked_as_main))
        .or_else(|| first(|name| is_image_extension(ending(name))))
        .or_else(|| first(is_later_extension))
        .or_else(|| first(|name| is_later_extension(ending(name))))
}

#[inline]
fn ending(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

fn is_marked_as_main(name: &str) -> bool {
    matches!(name.split_once('.'), Some((MAIN_IMAGE_STEM, end)) if is_later_extension(end))
}

fn is_later_extension(name: &str) -> bool {
    matches!(name, "avif" | "heic" | "heif" | "jp2" | "j2k" | "jxl")
}

#[inline]
fn is_image_extension(name: &str) -> bool {
    matches!(
        name,
        "jpg"
            | "jpeg"
            | "png"
            | "webp"
            | "bmp"
            | "tif"
            | "tiff"
            | "gif"
            | "pbm"
            | "pgm"
            | "ppm"
            | "pnm"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plain_image_field_wins_over_a_named_one() {
        let pick = |names: &[&str]| image_field(names.iter().copied());
        assert_eq!(pick(&["cls", "mask.png", "webp"]), Some(2));
        assert_eq!(pick(&["cls", "left.png", "right.png"]), Some(1));
        assert_eq!(pick(&["cls", "txt"]), None);
    }

    #[test]
    fn a_later_format_takes_the_place_of_no_image_of_version_1() {
        let pick = |names: &[&str]| image_field(names.iter().copied());
        assert_eq!(pick(&["avif", "cls", "jpg"]), Some(2));
        assert_eq!(pick(&["jp2", "preview.png"]), Some(1));
        assert_eq!(pick(&["cls", "depth.jp2", "jxl"]), Some(2));
        assert_eq!(pick(&["cls", "left.heic", "right.heic"]), Some(1));
        assert_eq!(pick(&["2.png", "_main.avif", "mask.png"]), Some(1));
    }
}
