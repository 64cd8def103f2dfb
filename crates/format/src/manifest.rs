//! `manifest.json`: what a dataset consists of, sealed by a hash of its own bytes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Error, ShardFormat, limits, names};

pub use crate::compression::Compression;

/// The version of the format that this crate reads and writes.
pub const FORMAT_VERSION: u32 = 1;

const FINGERPRINT_OPENING: &[u8] = b"\"fingerprint\": \"";
const FINGERPRINT_CLOSING: &[u8] = b"\"\n}\n";
const FINGERPRINT_DIGITS: usize = 64;
const SEAL_BYTES: usize =
    FINGERPRINT_OPENING.len() + FINGERPRINT_DIGITS + FINGERPRINT_CLOSING.len();

/// The description of a whole dataset.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// Class names; a label is a position in this list.
    pub classes: Vec<String>,
    /// Whether samples have lists of labels.
    pub multi_label: bool,
    /// The path or URL of the folder that the shards lie in, if that is not the manifest's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard_location: Option<String>,
    /// The splits by name.
    pub splits: BTreeMap<String, Split>,
    /// The runs that made the dataset, oldest first.
    pub generations: Vec<Generation>,
    /// The last name of each [`names::Series`] that has been used beyond the files listed here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retired: Vec<String>,
    /// The hash that sealed the bytes from which this was parsed.
    #[serde(skip_serializing)]
    pub fingerprint: String,
}

/// One split: its segments' samples, one after another.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Split {
    /// Oldest first.
    pub segments: Vec<Segment>,
}

/// The samples that one generation added to one split.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Segment {
    /// The [`Generation::number`] of the run that wrote it.
    pub generation: u32,
    /// Whether the samples were shuffled before they were stored.
    pub mixed: bool,
    /// The index of these samples.
    pub index: IndexFile,
    /// The shards, in the order of their samples.
    pub shards: Vec<Shard>,
    /// For shards that another program wrote: what their members or features are; see [`crate::foreign`].
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub fields: BTreeMap<String, String>,
}

/// A segment's index file.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct IndexFile {
    /// Its path below the dataset's folder.
    pub path: String,
    /// Its size.
    pub bytes: u64,
    /// The BLAKE3 of all of it, in hexadecimal.
    pub blake3: String,
    /// The size of its head, so that one read fetches it.
    pub head_bytes: u64,
    /// The checksum that ends its head. It ties the index to this manifest without a full read.
    pub head_crc32: u32,
}

/// A shard file.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    /// Its path below the dataset's folder.
    pub path: String,
    /// Its container.
    pub format: ShardFormat,
    /// How its samples are compressed.
    pub compression: Compression,
    /// Whether shardpack wrote it, and so may delete it. Any other is read as [`crate::foreign`] says.
    pub owned: bool,
    /// How many samples it holds.
    pub samples: u64,
    /// Its size.
    pub bytes: u64,
    /// The BLAKE3 of all of it, in hexadecimal.
    pub blake3: String,
}

/// One run that added samples.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Generation {
    /// From 1, rising with each run.
    pub number: u32,
    /// The options that shaped the output.
    pub options: serde_json::Map<String, serde_json::Value>,
    /// How many files were left out, for each [`Skipped::code`].
    pub skipped_counts: BTreeMap<String, u64>,
    /// The first of those files for each code.
    pub skipped: Vec<Skipped>,
    /// The source's files that describe others, such as tables of labels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<Input>,
    /// The names of the folders outside the source that fields came from. Those files' paths begin with them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outside: Vec<String>,
}

/// A file of the source that went into many samples.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Input {
    /// Its path below the source.
    pub path: String,
    /// Its [`crate::content_hash`], in hexadecimal.
    pub hash: String,
}

/// A file or folder of the source that was left out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Skipped {
    /// Its path below the source.
    pub path: String,
    /// The kind of reason, such as `hidden` or `bad-image`.
    pub code: String,
    /// The reason in words.
    pub reason: String,
}

/// Makes a [`Skipped`], which a promised crate's users can only read.
pub fn new_skipped(path: String, code: String, reason: String) -> Skipped {
    Skipped { path, code, reason }
}

/// What the manifest has for both shards and indexes.
#[derive(Debug, Clone, Copy)]
pub struct StoredFile<'a> {
    /// Its path below the dataset's folder.
    pub path: &'a str,
    /// Its size.
    pub bytes: u64,
    /// The BLAKE3 of all of it, in hexadecimal.
    pub blake3: &'a str,
}

/// What a reader must check before it trusts the meaning of anything else.
#[derive(Serialize, Deserialize)]
struct Preamble {
    format_version: u32,
    requires: Vec<String>,
}

impl Split {
    /// All shards in the order of their samples.
    pub fn shards(&self) -> impl Iterator<Item = &Shard> + Clone {
        self.segments.iter().flat_map(|segment| &segment.shards)
    }
}

impl IndexFile {
    /// The record of an index file with this size, hash and head.
    pub fn new(path: String, bytes: u64, blake3: String, head: &[u8]) -> Self {
        Self {
            path,
            bytes,
            blake3,
            head_bytes: head.len() as u64,
            head_crc32: head.last_chunk().copied().map_or(0, u32::from_le_bytes),
        }
    }
}

impl Segment {
    /// How many samples it holds.
    pub fn samples(&self) -> u64 {
        self.shards
            .iter()
            .fold(0, |sum, shard| sum.saturating_add(shard.samples))
    }

    /// Its shards, and then its index.
    pub fn stored_files(&self) -> impl Iterator<Item = StoredFile<'_>> {
        let shards = self.shards.iter().map(|shard| StoredFile {
            path: &shard.path,
            bytes: shard.bytes,
            blake3: &shard.blake3,
        });
        shards.chain([StoredFile {
            path: &self.index.path,
            bytes: self.index.bytes,
            blake3: &self.index.blake3,
        }])
    }
}

impl Manifest {
    /// Returns the file's bytes, and sets [`Self::fingerprint`] to the hash that ends them.
    pub fn seal(&mut self) -> Vec<u8> {
        #[derive(Serialize)]
        struct Document<'a> {
            #[serde(flatten)]
            preamble: Preamble,
            #[serde(flatten)]
            manifest: &'a Manifest,
        }
        let preamble = Preamble {
            format_version: FORMAT_VERSION,
            requires: Vec::new(),
        };
        let mut bytes = serde_json::to_vec_pretty(&Document {
            preamble,
            manifest: self,
        })
        .expect("a manifest has only string keys");
        bytes.truncate(bytes.len() - b"\n}".len());
        bytes.extend_from_slice(b",\n  ");
        self.fingerprint = blake3::hash(&bytes).to_hex().to_string();
        bytes.extend(
            [
                FINGERPRINT_OPENING,
                self.fingerprint.as_bytes(),
                FINGERPRINT_CLOSING,
            ]
            .concat(),
        );
        bytes
    }

    /// Parses a manifest. Fails if any byte has changed, or if it needs a newer reader.
    pub fn parse(bytes: &[u8]) -> Result<Self, Error> {
        let json =
            |error| Error::malformed(format!("it is not a valid shardpack manifest: {error}"));
        check_seal(bytes)?;
        let Preamble {
            format_version,
            requires,
        } = serde_json::from_slice(bytes).map_err(json)?;
        if format_version != FORMAT_VERSION {
            return Err(Error::Unsupported(format!(
                "format version {format_version}"
            )));
        }
        if let Some(feature) = requires.first() {
            return Err(Error::Unsupported(format!("the feature {feature:?}")));
        }
        let manifest: Self = serde_json::from_slice(bytes).map_err(json)?;
        manifest.check().map_err(Error::Malformed)?;
        Ok(manifest)
    }

    /// All shards and indexes.
    pub fn stored_files(&self) -> impl Iterator<Item = StoredFile<'_>> {
        self.segments().flat_map(Segment::stored_files)
    }

    /// The segments of all splits.
    pub fn segments(&self) -> impl Iterator<Item = &Segment> + Clone {
        self.splits.values().flat_map(|split| &split.segments)
    }

    /// The paths of the files that shardpack wrote.
    pub fn own_files(&self) -> impl Iterator<Item = &str> {
        let shards = self
            .segments()
            .flat_map(|segment| &segment.shards)
            .filter(|shard| shard.owned);
        shards
            .map(|shard| &*shard.path)
            .chain(self.segments().map(|segment| &*segment.index.path))
    }

    /// The paths of all shards and indexes.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.stored_files().map(|file| file.path)
    }

    fn check(&self) -> Result<(), String> {
        if let Some(path) = self.files().find(|path| !names::is_inside(path.as_bytes())) {
            return Err(format!(
                "it names {path:?}, which is not inside the dataset's folder"
            ));
        }
        if let Some(name) = self.splits.keys().find(|name| !names::is_split_name(name)) {
            return Err(format!("{name:?} is not a valid name for a split"));
        }
        for segment in self.segments() {
            let IndexFile {
                path,
                bytes,
                head_bytes,
                ..
            } = &segment.index;
            // Each sample takes index bytes, so a count cannot promise more than the files hold.
            if segment.samples() > limits::SEGMENT_SAMPLES.min(*bytes)
                || *head_bytes > limits::INDEX_HEAD_BYTES.min(*bytes)
            {
                return Err(format!("it gives impossible sizes for {path:?}"));
            }
            let kind = |shard: &Shard| (shard.format, shard.compression, shard.owned);
            if segment
                .shards
                .windows(2)
                .any(|pair| kind(&pair[0]) != kind(&pair[1]))
            {
                return Err(format!("the shards of {path:?} are not all of one kind"));
            }
        }
        Ok(())
    }
}

fn check_seal(bytes: &[u8]) -> Result<(), Error> {
    let (sealed, seal) = bytes.split_at(bytes.len().saturating_sub(SEAL_BYTES));
    let stored = seal
        .strip_prefix(FINGERPRINT_OPENING)
        .and_then(|rest| rest.strip_suffix(FINGERPRINT_CLOSING));
    let Some(stored) = stored else {
        return Err(Error::malformed(if bytes.ends_with(b"\r\n") {
            "its line endings were changed to CRLF (with git, mark it `-text` in .gitattributes)"
        } else if bytes.starts_with(b"version https://git-lfs") {
            "it is a Git LFS pointer (run `git lfs pull`)"
        } else {
            "it does not end with a fingerprint: it was cut or edited, or is not a shardpack manifest"
        }));
    };
    let computed = blake3::hash(sealed).to_hex();
    if stored == computed.as_bytes() {
        return Ok(());
    }
    Err(Error::Checksum {
        what: "the manifest".into(),
        stored: stored.escape_ascii().to_string(),
        computed: computed.to_string(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn manifest(index_path: &str) -> Manifest {
        let index = IndexFile {
            path: index_path.into(),
            bytes: 9,
            blake3: "0".into(),
            head_bytes: 4,
            head_crc32: 1,
        };
        let segments = vec![Segment {
            generation: 1,
            mixed: true,
            index,
            shards: Vec::new(),
            fields: BTreeMap::new(),
        }];
        let splits = [("train".into(), Split { segments })].into();
        Manifest {
            classes: vec!["é\"".into()],
            splits,
            ..Manifest::default()
        }
    }

    fn edited_and_sealed(from: &str, to: &str) -> Vec<u8> {
        let bytes = manifest("train-g1.index").seal();
        let body = std::str::from_utf8(&bytes[..bytes.len() - SEAL_BYTES])
            .unwrap()
            .replace(from, to);
        format!(
            "{body}\"fingerprint\": \"{}\"\n}}\n",
            blake3::hash(body.as_bytes())
        )
        .into_bytes()
    }

    #[test]
    fn a_sealed_manifest_parses_to_itself_and_no_changed_byte_does() {
        let mut original = manifest("train-g1.index");
        let bytes = original.seal();
        assert_eq!(Manifest::parse(&bytes).unwrap(), original);
        for at in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[at] ^= 1;
            assert!(Manifest::parse(&changed).is_err(), "byte {at}");
            assert!(Manifest::parse(&bytes[..at]).is_err(), "cut at {at}");
        }
    }

    #[test]
    fn newer_versions_and_unknown_features_are_refused_by_name() {
        let error = |from, to| {
            Manifest::parse(&edited_and_sealed(from, to))
                .unwrap_err()
                .to_string()
        };
        assert!(
            error("\"format_version\": 1", "\"format_version\": 2").contains("format version 2")
        );
        assert!(error("\"requires\": []", "\"requires\": [\"warp\"]").contains("\"warp\""));
    }

    #[test]
    fn unknown_members_are_ignored() {
        assert!(
            Manifest::parse(&edited_and_sealed("\"mixed\"", "\"later\": [1], \"mixed\"")).is_ok()
        );
    }

    #[test]
    fn paths_outside_the_folder_are_refused() {
        let error = Manifest::parse(&manifest("../secret").seal()).unwrap_err();
        assert!(error.to_string().contains("not inside"));
    }
}
