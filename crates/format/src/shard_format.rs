//! The containers that shards come in, behind one interface.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Error, Fields, Record, tar, tfrecord};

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

    #[inline]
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{Field, RecordImage};

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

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
            let record = Record {
                key: &key,
                fields: &fields,
                labels: &[(label, "cat")],
                image: Some(about),
            };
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
                let fields = format.fields(&extent).unwrap_or_default();
                let stored: usize = fields.iter().map(|field| field.data.len()).sum();
                prop_assert!(stored <= length);
                let cut = &extent[..1 + keep % (length - 1)];
                prop_assert!(format.fields(cut).is_err() || byte == b'0');
            }
        }
    }
}
