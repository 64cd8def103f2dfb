//! A sample as named fields, the same in both shard formats.
//!
//! A sample's *extent* is its run of bytes in a shard, headers and padding included.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, tar, tfrecord};

/// The field that holds a sample's one label, in decimal.
pub const LABEL_FIELD: &str = "cls";
/// The field that holds a JSON list of labels, in datasets with several labels a sample.
pub const LABELS_FIELD: &str = "labels.json";

/// The container that holds a dataset's samples.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ShardFormat {
    /// WebDataset: a plain ustar archive with one member for each field.
    #[default]
    Tar,
    /// TFRecord: one `tf.train.Example` for each sample.
    TfRecord,
}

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
    /// All fields in name order, [`LABEL_FIELD`] or [`LABELS_FIELD`] among them if there are labels.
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

/// How shardpack's own crates write and read the samples of a [`ShardFormat`].
pub trait ShardFormatExt {
    /// Appends a sample's extent. The record must keep within [`crate::limits`].
    fn encode(self, record: &Record<'_>, out: &mut Vec<u8>);

    /// The fields of an extent, in name order. Fails if the extent is malformed.
    fn fields(self, extent: &[u8]) -> Result<Fields<'_>, Error>;

    /// The bytes that follow a shard's last sample.
    fn trailer(self) -> &'static [u8];

    /// The most that an extent takes, known before any file is read. `text_bytes` counts the key,
    /// the image's path and the class names. For tar the figure is exact.
    fn extent_bytes(self, text_bytes: usize, field_bytes: impl Iterator<Item = u64>) -> u64;
}

impl ShardFormatExt for ShardFormat {
    fn encode(self, record: &Record<'_>, out: &mut Vec<u8>) {
        match self {
            Self::Tar => tar::encode(record, out),
            Self::TfRecord => tfrecord::encode(record, out),
        }
    }

    fn fields(self, extent: &[u8]) -> Result<Fields<'_>, Error> {
        match self {
            Self::Tar => tar::fields(extent),
            Self::TfRecord => tfrecord::fields(extent),
        }
    }

    fn trailer(self) -> &'static [u8] {
        match self {
            Self::Tar => &tar::TRAILER,
            Self::TfRecord => &[],
        }
    }

    fn extent_bytes(self, text_bytes: usize, field_bytes: impl Iterator<Item = u64>) -> u64 {
        match self {
            Self::Tar => field_bytes.map(tar::member_bytes).sum(),
            Self::TfRecord => tfrecord::record_bytes(text_bytes, field_bytes),
        }
    }
}

impl fmt::Display for ShardFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Tar => "tar",
            Self::TfRecord => "tfrecord",
        })
    }
}

impl FromStr for ShardFormat {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.to_ascii_lowercase().as_str() {
            "tar" => Ok(Self::Tar),
            "tfrecord" => Ok(Self::TfRecord),
            _ => Err(format!(
                "{name:?} is not a shard format; choose tar or tfrecord"
            )),
        }
    }
}

/// Picks a sample's image among field names in name order: the first that is an image extension,
/// or else the first that ends in one, such as `left.png`.
pub fn image_field<'a>(mut names: impl Iterator<Item = &'a str> + Clone) -> Option<usize> {
    let plain = names.clone().position(is_image_extension);
    plain.or_else(|| names.position(|name| name.rsplit('.').next().is_some_and(is_image_extension)))
}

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
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_plain_image_field_wins_over_a_named_one() {
        assert_eq!(
            image_field(["cls", "mask.png", "webp"].into_iter()),
            Some(2)
        );
        assert_eq!(
            image_field(["cls", "left.png", "right.png"].into_iter()),
            Some(1)
        );
        assert_eq!(image_field(["cls", "txt"].into_iter()), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn both_formats_return_the_fields_that_were_written(
            key in ".{1,150}",
            label in 0..100_000u32,
            image in prop::collection::vec(any::<u8>(), 0..1500),
            text in prop::collection::vec(any::<u8>(), 0..600),
        ) {
            let cls = label.to_string();
            let fields = [
                Field::new("cls", cls.as_bytes()),
                Field::new("mask.png", &text),
                Field::new("png", &image),
                Field::new("txt", &text),
            ];
            let about = RecordImage { width: 3, height: 70_000, path: b"cat/1.png" };
            let record = Record { key: &key, fields: &fields, labels: &[(label, "cat")], image: Some(about) };
            for format in [ShardFormat::Tar, ShardFormat::TfRecord] {
                let mut extent = Vec::new();
                format.encode(&record, &mut extent);
                prop_assert_eq!(format.fields(&extent).unwrap().into_vec(), &fields);
                let sizes = fields.iter().map(|field| field.data.len() as u64);
                prop_assert!(extent.len() as u64 <= format.extent_bytes(key.len() + 12, sizes));
            }
        }

        #[test]
        fn damaged_extents_never_panic(at in 0..1024usize, byte: u8, keep in 0..1024usize) {
            for format in [ShardFormat::Tar, ShardFormat::TfRecord] {
                let mut extent = Vec::new();
                format.encode(&Record::new("k", &[Field::new("jpg", b"abc")]), &mut extent);
                let length = extent.len();
                extent[at % length] = byte;
                let stored: usize = format.fields(&extent).iter().flatten().map(|f| f.data.len()).sum();
                prop_assert!(stored <= length);
                prop_assert!(format.fields(&extent[..1 + keep % (length - 1)]).is_err() || byte == b'0');
            }
        }
    }
}
