//! The members of a manifest.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::objects::ObjectTable;
use crate::{Compression, ShardFormat};

const ENTRY_POINTS_OPTION: &str = "entry_points";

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
    /// What the user has changed by hand, which later runs must not undo.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<Edit>,
    /// The last name of each [`crate::names::Series`] that has been used beyond the files listed
    /// here.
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
    /// For shards that another program wrote: what their members or features are; see
    /// [`crate::foreign`].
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
    /// How many of its last bytes are entry points, so that a reader can fetch all the rest in one
    /// request. It is 0 where an earlier release has written the manifest again.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub entry_point_bytes: u64,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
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
    /// Whether shardpack wrote it, and so may delete it. Any other is read as [`crate::foreign`]
    /// says.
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
    /// The names of the folders outside the source that fields came from. Those files' paths begin
    /// with them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outside: Vec<String>,
    /// How to read the objects in its samples' annotations, where that was known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub objects: Option<ObjectTable>,
}

/// A file of the source that went into many samples.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Input {
    /// Its path below the source.
    pub path: String,
    /// Its [`crate::content_hash`], in hexadecimal.
    pub hash: String,
    /// The dataset's copy of it, unless it has none. Inputs with the same bytes share one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kept: Option<KeptFile>,
}

/// A file of the dataset that has the bytes of an [`Input`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct KeptFile {
    /// Its path below the dataset's folder.
    pub path: String,
    /// Its size.
    pub bytes: u64,
    /// The BLAKE3 of all of it, in hexadecimal.
    pub blake3: String,
}

/// A sample that the user has dropped or relabelled.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edit {
    /// The split that it is or was in.
    pub split: String,
    /// Its key.
    pub key: String,
    /// The paths of its files below the source, the image first, as a terminal would show them.
    pub paths: Vec<String>,
    /// The size and the [`crate::content_hash`] of the first, by which it is known if it moves.
    pub bytes: u64,
    /// In hexadecimal.
    pub hash: String,
    /// The names of its classes, or `None` if it is dropped.
    pub classes: Option<Vec<String>>,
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

/// What the manifest has for shards, indexes and kept files alike.
#[derive(Debug, Clone, Copy)]
pub struct StoredFile<'a> {
    /// Its path below the dataset's folder.
    pub path: &'a str,
    /// Its size.
    pub bytes: u64,
    /// The BLAKE3 of all of it, in hexadecimal.
    pub blake3: &'a str,
}

impl Split {
    /// All shards in the order of their samples.
    pub fn shards(&self) -> impl Iterator<Item = &Shard> + Clone {
        self.segments.iter().flat_map(|segment| &segment.shards)
    }
}

impl IndexFile {
    /// Its size without the entry points.
    pub fn essential_bytes(&self) -> u64 {
        self.bytes.saturating_sub(self.entry_point_bytes)
    }
}

impl Generation {
    /// Whether entry points were asked for its samples.
    pub fn has_entry_points(&self) -> bool {
        self.options.get(ENTRY_POINTS_OPTION) == Some(&true.into())
    }

    /// Records that they were.
    pub fn set_has_entry_points(&mut self) {
        self.options.insert(ENTRY_POINTS_OPTION.into(), true.into());
        self.options.sort_keys();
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
        let index = StoredFile {
            path: &self.index.path,
            bytes: self.index.bytes,
            blake3: &self.index.blake3,
        };
        shards.chain([index])
    }
}

impl Manifest {
    /// All shards, indexes and kept files.
    pub fn stored_files(&self) -> impl Iterator<Item = StoredFile<'_>> {
        let of_segments = self.segments().flat_map(Segment::stored_files);
        of_segments.chain(self.kept_files())
    }

    /// The copies of the files that described the source, each once.
    pub fn kept_files(&self) -> impl Iterator<Item = StoredFile<'_>> {
        let mut by_path = BTreeMap::new();
        for input in self.generations.iter().flat_map(|it| &it.inputs) {
            if let Some(KeptFile {
                path,
                bytes,
                blake3,
            }) = &input.kept
            {
                let bytes = *bytes;
                by_path.insert(
                    path,
                    StoredFile {
                        path,
                        bytes,
                        blake3,
                    },
                );
            }
        }
        by_path.into_values()
    }

    /// Whether entry points were asked for any of its samples, so that new ones get them too.
    pub fn has_entry_points(&self) -> bool {
        self.generations.iter().any(Generation::has_entry_points)
    }

    /// Whether they were asked for the samples of this segment.
    pub fn has_entry_points_in(&self, segment: &Segment) -> bool {
        let mut generations = self.generations.iter();
        generations.any(|it| it.number == segment.generation && it.has_entry_points())
    }

    /// The segments of all splits.
    pub fn segments(&self) -> impl Iterator<Item = &Segment> + Clone {
        self.splits.values().flat_map(|split| &split.segments)
    }

    /// The paths of the files that shardpack wrote.
    pub fn own_files(&self) -> impl Iterator<Item = &str> {
        let shards = self.splits.values().flat_map(Split::shards);
        let own_shards = shards.filter(|shard| shard.owned).map(|shard| &*shard.path);
        let indexes = self.segments().map(|segment| &*segment.index.path);
        let kept = self.kept_files().map(|file| file.path);
        own_shards.chain(indexes).chain(kept)
    }

    /// The paths of all the files that it lists.
    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.stored_files().map(|file| file.path)
    }
}
