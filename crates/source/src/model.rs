//! What goes into discovery, and what comes out.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use shardpack_storage::{EntryKind, ErrorKind, Result, Store, printable};

/// What a tree holds.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Source {
    /// The name of the tree's layout.
    pub layout: &'static str,
    /// What was made of it, in a few words.
    pub description: String,
    /// The folders outside the source that files come from; see [`SourceFile::folder`].
    pub folders: Vec<Store>,
    /// The source's files that describe others, such as tables of labels.
    pub inputs: Vec<Input>,
    /// Whether samples have lists of labels.
    pub multi_label: bool,
    /// Class names; a label is a position in this list.
    pub classes: Vec<String>,
    /// Whether the user chose the labels' numbers, which must then never be changed.
    pub numbered: bool,
    /// The splits, sorted by name.
    pub splits: Vec<Split>,
    /// What is in no sample, sorted by path.
    pub skipped: Vec<Skip>,
    /// What may not be as the user expects.
    pub warnings: Vec<Warning>,
}

/// A file that went into many samples, and is a field of none.
#[derive(Debug, Clone)]
pub struct Input {
    /// Its path below the source.
    pub path: Vec<u8>,
    /// The XXH3-128 of its bytes.
    pub hash: u128,
}

/// One split's samples, sorted by key.
#[derive(Debug)]
pub struct Split {
    /// Its name.
    pub name: String,
    /// Its samples.
    pub samples: crate::Samples,
}

/// The files that make one sample.
#[derive(Debug, Clone, Hash)]
pub struct Sample {
    /// Unique within the split.
    pub key: String,
    /// Positions in [`Source::classes`].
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
    /// 0 if it lies in the source. Otherwise it lies in the one of [`Source::folders`] with this number,
    /// counted from 1, and its path begins with that folder's name.
    pub folder: u8,
}

/// What a file is to its sample.
#[derive(Debug, Clone, Hash, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// The image, whose field is named for its content.
    Image,
    /// The field of this name.
    Field(Cow<'static, str>),
    /// An image of the same size that goes with the first, such as a mask. Its field has this name
    /// and the extension of its content.
    Paired(Cow<'static, str>),
    /// As [`Self::Paired`], but of any size.
    Companion(Cow<'static, str>),
    /// The label.
    Label,
}

/// A file or folder that is left out.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skip {
    /// Its path below the source.
    pub path: Vec<u8>,
    /// The kind of reason.
    pub kind: SkipKind,
    /// The reason in words, to follow the path.
    pub reason: String,
}

/// Why a file is left out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum SkipKind {
    /// A hidden file or folder, or one that the operating system made.
    Hidden,
    /// Neither an image nor a field of one.
    NotImage,
    /// The user's options leave it out.
    Excluded,
    /// An image that the layout has no place for.
    Unused,
    /// A table's row or a list's line that names no file, or could mean several.
    BadRow,
    /// Its mask or other paired file is missing, doubled or of another size.
    BadPair,
    /// It cannot be opened, or is a link that leads nowhere.
    Unreadable,
    /// It is named as an image, but is empty, cut or something else.
    BadImage,
    /// Its label cannot be told.
    BadLabel,
    /// It changed between listing and reading.
    Changed,
    /// It was packed earlier, and has changed since.
    Outdated,
    /// It would have the same key or field as another file.
    Clash,
    /// It is past one of the format's limits.
    TooLarge,
}

/// Something that is not an error, but that the user should know.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Warning {
    /// A stable name for its kind.
    pub code: &'static str,
    /// What was found, and what to do about it.
    pub message: String,
}

impl MadeField {
    /// The names that there are: for JSON in the order in which they are tried, and for YOLO's empty text.
    pub const NAMES: [&str; 4] = ["json", "meta.json", "meta2.json", "txt"];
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
        let is_image =
            |file: &&SourceFile| matches!(file.role, Role::Image | Role::Paired(_) | Role::Companion(_));
        self.files.iter().filter(is_image).filter(move |file| file.path != bad).map(move |file| {
            Skip::new(
                &file.path,
                SkipKind::Unused,
                format!("it goes with {}, which is left out", printable(bad)),
            )
        })
    }
}

impl SourceFile {
    fn path_in_store(&self) -> &[u8] {
        crate::paths::split_first(&self.path)
            .filter(|_| self.folder != 0)
            .map_or(&self.path, |(_, rest)| rest)
    }

    /// Whether a file system still has it as it was listed. Any other store is the same from everywhere.
    pub fn is_unchanged(&self, store: &Store) -> Result<bool> {
        let listed = EntryKind::File { bytes: self.bytes, stamp: self.stamp };
        Ok(store.local_path().is_none() || store.examine(self.path_in_store())? == Some(listed))
    }

    /// Appends the file's bytes to `out`, from the source or from its folder. The inner error says what
    /// is wrong with this file; the outer one is a failure of the storage.
    pub fn read_into(&self, store: &Store, out: &mut Vec<u8>) -> Result<Result<(), Skip>> {
        let Err(error) = store.read_into(self.path_in_store(), self.bytes, out) else { return Ok(Ok(())) };
        let (kind, reason) = match error.kind() {
            ErrorKind::Data => {
                (SkipKind::Changed, format!("it changed after it was listed: {}", error.cause()))
            }
            ErrorKind::NotFound => (SkipKind::Changed, "it was removed after it was listed".into()),
            ErrorKind::Denied => (SkipKind::Unreadable, error.cause().into()),
            _ => return Err(error),
        };
        Ok(Err(Skip::new(&self.path, kind, reason)))
    }
}

impl Skip {
    /// A skip of the file at `path`.
    pub fn new(path: &[u8], kind: SkipKind, reason: impl Into<String>) -> Self {
        Self { path: path.to_vec(), kind, reason: reason.into() }
    }
}

impl SkipKind {
    /// Whether the file looks like data, so that leaving it out needs the user's consent.
    pub fn is_bad(self) -> bool {
        !matches!(self, Self::Hidden | Self::NotImage | Self::Excluded | Self::Unused | Self::Outdated)
    }

    /// Its name in the manifest and in JSON.
    pub fn code(self) -> &'static str {
        match self {
            Self::Hidden => "hidden",
            Self::NotImage => "not-image",
            Self::Excluded => "excluded",
            Self::Unused => "unused",
            Self::BadRow => "bad-row",
            Self::BadPair => "bad-pair",
            Self::Unreadable => "unreadable",
            Self::BadImage => "bad-image",
            Self::BadLabel => "bad-label",
            Self::Changed => "changed",
            Self::Outdated => "outdated",
            Self::Clash => "clash",
            Self::TooLarge => "too-large",
        }
    }
}
