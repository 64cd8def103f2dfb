//! What discovery finds in a tree.

use serde::Serialize;
use shardpack_format::manifest::ObjectTable;
use shardpack_storage::Store;

use crate::{Samples, Skip};

/// What a tree holds.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Source {
    /// The name of the tree's layout.
    pub layout: &'static str,
    /// What was made of it, in a few words.
    pub description: String,
    /// The folders outside the source that files come from; see [`crate::SourceFile::folder`].
    pub folders: Vec<Store>,
    /// The source's files that describe others, such as tables of labels.
    pub inputs: Vec<Input>,
    /// Whether samples have lists of labels.
    pub multi_label: bool,
    /// Class names; a label is a position in this list.
    pub classes: Vec<String>,
    /// Whether the user chose the labels' numbers, which must then never be changed.
    pub numbered: bool,
    /// The categories and keypoints of its objects, if some file lists them.
    pub objects: Option<ObjectTable>,
    /// The splits, sorted by name.
    pub splits: Vec<Split>,
    /// What is in no sample, sorted by path.
    pub skipped: Vec<Skip>,
    /// How many more rows name no file than [`Self::skipped`] has entries for.
    pub unlisted_bad_rows: u64,
    /// What may not be as the user expects.
    pub warnings: Vec<Warning>,
}

/// A file that went into many samples, and is a field of none.
#[derive(Debug, Clone)]
pub struct Input {
    /// Its path below the source, or its name if it lies elsewhere.
    pub path: Vec<u8>,
    /// The XXH3-128 of its bytes.
    pub hash: u128,
    /// Its size.
    pub bytes: u64,
    /// The store that it was read from, and its path there.
    pub origin: (Store, Vec<u8>),
}

/// One split's samples, sorted by key.
#[derive(Debug)]
pub struct Split {
    /// Its name.
    pub name: String,
    /// Its samples.
    pub samples: Samples,
}

/// Something that is not an error, but that the user should know.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Warning {
    /// A stable name for its kind.
    pub code: &'static str,
    /// What was found, and what to do about it.
    pub message: String,
}

/// Makes a [`Warning`], which a promised crate's users can only read.
pub fn new_warning(code: &'static str, message: String) -> Warning {
    Warning { code, message }
}
