//! Shards for the tests, made without the format crate's writers.

use std::path::Path;

use shardpack_storage::{Store, StoreExt};
use tempfile::TempDir;

use crate::{IndexedShards, IndexingOptions, Problem, find, index_shards, stage};

/// An image of 2 by 1 pixels.
pub(crate) const PGM: &[u8] = b"P5\n2 1\n255\nab";
pub(crate) const TAR_TRAILER: [u8; 1024] = [0; 1024];

/// A temporary folder with files in it.
pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn new(files: &[(&str, &[u8])]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (path, bytes) in files {
            folder.store().write(path, bytes).unwrap();
        }
        folder
    }

    pub(crate) fn store(&self) -> Store {
        Store::new(self.0.path()).unwrap()
    }

    /// A file, a folder or a pattern below it.
    pub(crate) fn location(&self, path: &str) -> Store {
        Store::new(self.0.path().join(path)).unwrap()
    }

    pub(crate) fn index_shards(&self) -> IndexedShards {
        let shards = find(&self.store(), &()).unwrap();
        index_shards(shards, &IndexingOptions::default(), &()).unwrap()
    }

    pub(crate) fn stage_and_index(&self) -> IndexedShards {
        let shards = find(&self.store(), &()).unwrap();
        let staged = stage(shards, &()).unwrap();
        index_shards(staged, &IndexingOptions::default(), &()).unwrap()
    }
}

/// A dataset of `format-spec/golden`.
pub(crate) fn golden(name: &str) -> Store {
    let all = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../format-spec/golden");
    Store::new(all.join(name)).unwrap()
}

/// The code and the shard of each problem.
pub(crate) fn codes(problems: &[Problem]) -> Vec<(&str, &str)> {
    problems
        .iter()
        .map(|problem| (problem.code, problem.shard.as_str()))
        .collect()
}

/// The keys of the split `train`.
pub(crate) fn keys(indexed: &IndexedShards) -> Vec<String> {
    let dataset = indexed.catalog().unwrap().dataset(Some("train")).unwrap();
    (0..dataset.len())
        .map(|index| dataset.key(index).unwrap())
        .collect()
}

/// The fields of a sample of the split `train`, as `name=text`, with `PGM` for that image.
pub(crate) fn fields(indexed: &IndexedShards, index: usize) -> Vec<String> {
    let dataset = indexed.catalog().unwrap().dataset(Some("train")).unwrap();
    let sample = dataset.get(index).unwrap();
    let mut shown = Vec::new();
    for name in sample.fields().unwrap() {
        let data = sample.field(name).unwrap();
        let text = String::from_utf8_lossy(&data);
        let text = if *data == *PGM { "PGM" } else { &text };
        shown.push(format!("{name}={text}"));
    }
    shown
}

/// A ustar member with a type flag.
pub(crate) fn tar_entry(name: &str, type_flag: u8, data: &[u8]) -> Vec<u8> {
    let mut entry = vec![0; 512];
    entry[..name.len()].copy_from_slice(name.as_bytes());
    entry[124..135].copy_from_slice(format!("{:011o}", data.len()).as_bytes());
    entry[148..156].fill(b' ');
    entry[156] = type_flag;
    entry[257..265].copy_from_slice(b"ustar\x0000");
    let sum: u32 = entry.iter().copied().map(u32::from).sum();
    entry[148..155].copy_from_slice(format!("{sum:06o}\0").as_bytes());
    entry.extend_from_slice(data);
    entry.resize(entry.len().next_multiple_of(512), 0);
    entry
}

/// A whole archive of regular files.
pub(crate) fn tar(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = Vec::new();
    for (name, data) in members {
        archive.extend(tar_entry(name, b'0', data));
    }
    archive.extend(TAR_TRAILER);
    archive
}

/// The values of a feature to write.
pub(crate) enum List<'a> {
    Bytes(&'a [&'a [u8]]),
    Floats(&'a [f32]),
    Integers(&'a [i64]),
}

/// One framed `tf.train.Example`.
pub(crate) fn record(features: &[(&str, List<'_>)]) -> Vec<u8> {
    let mut entries = Vec::new();
    for (name, list) in features {
        let entry = [delimited(1, name.as_bytes()), delimited(2, &feature(list))];
        entries.extend(delimited(1, &entry.concat()));
    }
    frame(&delimited(1, &entries))
}

/// TFRecord's framing around any bytes.
pub(crate) fn frame(data: &[u8]) -> Vec<u8> {
    let length = (data.len() as u64).to_le_bytes();
    [&length[..], &masked_crc(&length), data, &masked_crc(data)].concat()
}

fn feature(list: &List<'_>) -> Vec<u8> {
    match list {
        List::Bytes(values) => {
            let fields = values.iter().flat_map(|value| delimited(1, value));
            delimited(1, &Vec::from_iter(fields))
        }
        List::Floats(values) => {
            let packed = values.iter().flat_map(|value| value.to_le_bytes());
            delimited(2, &delimited(1, &Vec::from_iter(packed)))
        }
        List::Integers(values) => {
            let packed = values.iter().flat_map(|&value| varint(value as u64));
            delimited(3, &delimited(1, &Vec::from_iter(packed)))
        }
    }
}

fn delimited(field: u8, content: &[u8]) -> Vec<u8> {
    let tag = field << 3 | 2;
    [&[tag][..], &varint(content.len() as u64), content].concat()
}

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

fn masked_crc(bytes: &[u8]) -> [u8; 4] {
    const CASTAGNOLI: u32 = 0x82F6_3B78;
    let mut crc = u32::MAX;
    for &byte in bytes {
        crc ^= u32::from(byte);
        for _ in 0..8 {
            crc = (crc >> 1) ^ ((crc & 1) * CASTAGNOLI);
        }
    }
    let masked = (!crc).rotate_right(15).wrapping_add(0xA282_EAD8);
    masked.to_le_bytes()
}
