//! The parsers of manifests, indexes and shards.

use std::borrow::Cow;
use std::ops::Range;

use shardpack_format::foreign::{self, FieldNames, Item};
use shardpack_format::index::{Body, Head, Index};
use shardpack_format::manifest::Manifest;
use shardpack_format::{Compression, Error, ShardFormat, ShardFormatExt, Summary, crc32, own_key};

pub(crate) fn manifest(data: &[u8]) {
    let seal = format!("\"fingerprint\": \"{}\"\n}}\n", blake3::hash(data));
    if let Ok(manifest) = Manifest::parse(&[data, seal.as_bytes()].concat()) {
        assert_eq!(Summary::from(&manifest).splits.len(), manifest.splits.len());
    }
}

/// An index's body whose pages all count as sound.
struct UncheckedBody(Vec<u8>);

impl Body for UncheckedBody {
    type Error = Error;

    fn bytes(&self, _: &Head, range: Range<u64>) -> Result<Cow<'_, [u8]>, Error> {
        Ok(self.0[range.start as usize..range.end as usize].into())
    }

    fn damaged(&self, error: Error) -> Error {
        error
    }
}

pub(crate) fn index(data: &[u8]) {
    const HEAD_BYTES: usize = 384;
    let Some((head, body)) = data.split_at_checked(HEAD_BYTES) else {
        return;
    };
    let Ok(head) = Head::parse(&[head, &crc32(head).to_le_bytes()].concat()) else {
        return;
    };
    if head.body_bytes() > body.len() as u64 {
        return;
    }
    let samples = head.samples();
    let index = Index::new(head, UncheckedBody(body.to_vec()));
    for at in 0..=samples {
        let _ = index.row(at);
        let _ = index.labels(at);
        let _ = index.fields(at);
        let _ = index.image(at);
        let _ = index.hashes(at);
        let _ = index.sources(at);
        let _ = index.key(at).and_then(|key| index.find(&key));
        let _ = index.field_names(at, &mut Vec::new());
    }
}

pub(crate) fn shard(data: &[u8]) {
    // A frame may claim up to the limit of a sample, and rightly gets that much memory.
    if data.get(4).is_some_and(|descriptor| descriptor >> 7 == 0) {
        let _ = Compression::Zstd.decompress(data);
    }
    let stem = String::from_utf8_lossy(&data[..data.len().min(9)]);
    let _ = own_key(&stem, data);
    let _ = foreign::members(data);

    let names = field_names(data);
    for format in [ShardFormat::Tar, ShardFormat::TfRecord] {
        let _ = format.fields(data);
        let _ = foreign::fields(format, &names, data);
    }
    walk(ShardFormat::Tar, &with_tar_checksums(data), &names);
    walk(ShardFormat::TfRecord, data, &names);
}

/// Gives a record's features each kind of role in turn.
fn field_names(record: &[u8]) -> FieldNames {
    let features = foreign::features(record).unwrap_or_default();
    let roles = ["image", "cls", "x", ""].into_iter().cycle();
    let mut names = FieldNames::default();
    for (feature, field) in features.into_keys().zip(roles) {
        names.insert(feature, field);
    }
    names
}

/// Mends each block that begins to spell `ustar` where a header does.
fn with_tar_checksums(data: &[u8]) -> Vec<u8> {
    const CHECKSUM: Range<usize> = 148..156;
    const MAGIC: usize = 257;
    let mut mended = data.to_vec();
    let (blocks, _) = mended.as_chunks_mut::<512>();
    for header in blocks.iter_mut().filter(|block| block[MAGIC] == b'u') {
        header[CHECKSUM].fill(b' ');
        let sum: u32 = header.iter().map(|&byte| u32::from(byte)).sum();
        header[CHECKSUM].copy_from_slice(format!("{sum:06o}\0 ").as_bytes());
    }
    mended
}

fn walk(format: ShardFormat, mut rest: &[u8], names: &FieldNames) {
    loop {
        let (length, is_sample) = match foreign::next_item(format, rest, true) {
            Ok(Item::Sample { length, .. }) => (length, true),
            Ok(Item::Skipped { length, .. }) => (length, false),
            Ok(Item::Incomplete { .. }) | Err(_) => return,
        };
        let Some(extent) = rest.split_off(..length) else {
            return;
        };
        assert!(length > 0);
        if format == ShardFormat::Tar && is_sample {
            assert!(!foreign::fields(format, names, extent).unwrap().is_empty());
        }
    }
}
