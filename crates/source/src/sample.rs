//! One sample: its files as they were listed, and the fields that are made for it.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result, format_size, printable};
use shardpack_storage::{EntryKind, Store, StoreExt};

use crate::paths::split_first;
use crate::{Skip, SkipKind};

/// The files that make one sample.
#[derive(Debug, Clone, Hash)]
pub struct Sample {
    /// Unique within the split.
    pub key: String,
    /// Positions in [`crate::Source::classes`].
    pub labels: Vec<u32>,
    /// The image first, or the file that stands in its place, and then the others.
    pub files: Vec<SourceFile>,
    /// The fields that are no file of their own.
    pub made: Vec<MadeField>,
}

/// A field that is made of a table's row or of annotations.
#[derive(Debug, Clone)]
pub struct MadeField {
    /// Its name.
    pub name: &'static str,
    /// Its bytes, in pieces that may share the memory of a large file.
    pub parts: Vec<Bytes>,
}

/// A file as it was when the tree was listed.
#[derive(Debug, Clone, Hash, Serialize, Deserialize)]
pub struct SourceFile {
    /// Its path below the source.
    #[serde(with = "serde_bytes")]
    pub path: Vec<u8>,
    /// Its size.
    pub bytes: u64,
    /// A number that changes when the file does.
    pub stamp: u64,
    /// What it is to its sample.
    pub role: Role,
    /// 0 if it lies in the source. Otherwise it lies in the one of [`crate::Source::folders`] with
    /// this number, counted from 1, and its path begins with that folder's name.
    pub folder: u8,
}

/// What a file is to its sample.
#[derive(Debug, Clone, Hash, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// The image, whose field is named for its content.
    Image,
    /// The field of this name.
    Field(FieldName),
    /// An image of the same size that goes with the first, such as a mask. Its field has this name
    /// and the extension of its content.
    Paired(FieldName),
    /// As [`Self::Paired`], but of any size.
    Companion(FieldName),
    /// The label.
    Label,
}

/// The name in a [`Role`]. Every listed file has room for one, and few use it, so it is one word.
#[derive(Debug, Clone, Hash, PartialEq, Eq, Serialize, Deserialize)]
pub struct FieldName(Box<Cow<'static, str>>);

impl<T: Into<Cow<'static, str>>> From<T> for FieldName {
    fn from(name: T) -> Self {
        Self(Box::new(name.into()))
    }
}

impl Deref for FieldName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for FieldName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl MadeField {
    /// The names that there are: for JSON in the order in which they are tried, and for YOLO's
    /// empty text.
    pub(crate) const NAMES: [&str; 4] = ["json", "meta.json", "meta2.json", "txt"];
}

/// How the bytes are cut into pieces does not count.
impl Hash for MadeField {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.name, self.parts.concat()).hash(hasher);
    }
}

impl Sample {
    /// Skips for its other images, once the file at `bad` has kept it from being packed.
    pub fn left_behind<'a>(&'a self, bad: &'a [u8]) -> impl Iterator<Item = Skip> + 'a {
        let is_other_image = move |file: &&SourceFile| {
            let is_image = matches!(
                file.role,
                Role::Image | Role::Paired(_) | Role::Companion(_)
            );
            is_image && file.path != bad
        };
        self.files.iter().filter(is_other_image).map(move |file| {
            let reason = format!("it goes with {}, which is left out", printable(bad));
            Skip::new(&file.path, SkipKind::Unused, reason)
        })
    }
}

impl SourceFile {
    /// A file of the source itself, which counts as an image until it is given another role.
    pub(crate) fn new(path: Vec<u8>, bytes: u64, stamp: u64) -> Self {
        Self {
            path,
            bytes,
            stamp,
            role: Role::Image,
            folder: 0,
        }
    }

    fn path_in_store(&self) -> &[u8] {
        match split_first(&self.path) {
            Some((_, rest)) if self.folder != 0 => rest,
            _ => &self.path,
        }
    }

    /// Whether a file system still has it as it was listed. Any other store is the same from
    /// everywhere.
    pub fn is_unchanged(&self, store: &Store) -> Result<bool> {
        let listed = EntryKind::File {
            bytes: self.bytes,
            stamp: self.stamp,
        };
        Ok(store.local_path().is_none() || store.examine(self.path_in_store())? == Some(listed))
    }

    /// Appends the file's bytes to `out`, from the source or from its folder. The inner error says
    /// what is wrong with this file; the outer one is a failure of the storage.
    pub fn read_into(&self, store: &Store, out: &mut Vec<u8>) -> Result<Result<(), Skip>> {
        let path = self.path_in_store();
        // The store asks for one byte more, to notice a file that has grown.
        if out.try_reserve(self.bytes as usize + 1).is_err() {
            let cause = format!(
                "there is not enough memory for its {}",
                format_size(self.bytes)
            );
            return Err(Error::usage(cause)
                .at(store.describe(path))
                .remedy("use a machine or a limit with more memory"));
        }
        let Err(error) = store.read_into(path, self.bytes, out) else {
            return Ok(Ok(()));
        };
        let changed = |reason: &str| Skip::new(&self.path, SkipKind::Changed, reason);
        let skip = match error.kind() {
            ErrorKind::Data => changed(&format!(
                "it changed after it was listed: {}",
                error.message()
            )),
            ErrorKind::NotFound if is_gone(store) => {
                let cause = "it is gone: it was removed or emptied after it was listed";
                return Err(Error::new(ErrorKind::Storage, cause)
                    .at(store.to_string())
                    .remedy("bring it back, or mount its storage again"));
            }
            ErrorKind::NotFound => changed("it was removed after it was listed"),
            ErrorKind::Denied => Skip::new(&self.path, SkipKind::Unreadable, error.message()),
            ErrorKind::Storage if matches!(store.examine(path), Ok(Some(EntryKind::Folder))) => {
                changed("it became a folder after it was listed")
            }
            _ => return Err(error),
        };
        Ok(Err(skip))
    }
}

/// Whether a folder in the file system is missing, or empty as the place of a mount that has ended
/// is. Leaving out each of its files as changed would give a part of the dataset for the whole.
fn is_gone(store: &Store) -> bool {
    let Some(root) = store.local_path() else {
        return false;
    };
    // The store would list all of a folder, which may hold millions of files.
    match std::fs::read_dir(root) {
        Ok(mut entries) => entries.next().is_none(),
        Err(error) => error.kind() == std::io::ErrorKind::NotFound,
    }
}
