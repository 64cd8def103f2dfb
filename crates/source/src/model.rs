//! What goes into discovery, and what comes out.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use shardpack_storage::{ErrorKind, Result, Store};

/// How to read a tree.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Options {
    /// The name of the one split, `train` if not given. In a tree with split folders, the one to take.
    pub split: Option<String>,
    /// Give no sample a label.
    pub no_labels: bool,
}

/// What a tree holds.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Source {
    /// How the tree is laid out, in a few words.
    pub layout: String,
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

/// One split's samples, sorted by key.
#[derive(Debug)]
pub struct Split {
    /// Its name.
    pub name: String,
    /// Its samples.
    pub samples: Vec<Sample>,
}

/// The files that make one sample.
#[derive(Debug, Clone, Hash)]
pub struct Sample {
    /// Unique within the split.
    pub key: String,
    /// Positions in [`Source::classes`].
    pub labels: Vec<u32>,
    /// The image first, then the others.
    pub files: Vec<SourceFile>,
}

/// A file as it was when the tree was listed.
#[derive(Debug, Clone, Hash)]
pub struct SourceFile {
    /// Its path below the source.
    pub path: Vec<u8>,
    /// Its size.
    pub bytes: u64,
    /// A number that changes when the file does.
    pub stamp: u64,
    /// What it is to its sample.
    pub role: Role,
}

/// What a file is to its sample.
#[derive(Debug, Clone, Hash, PartialEq, Eq)]
pub enum Role {
    /// The image, whose field is named for its content.
    Image,
    /// The field of this name.
    Field(Cow<'static, str>),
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
    /// It cannot be opened, or is a link that leads nowhere.
    Unreadable,
    /// It is named as an image, but is empty, cut or something else.
    BadImage,
    /// Its label cannot be told.
    BadLabel,
    /// It changed between listing and reading.
    Changed,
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

impl Source {
    pub(crate) fn warn(&mut self, code: &'static str, message: String) {
        self.warnings.push(Warning { code, message });
    }
}

impl SourceFile {
    /// Appends the file's bytes to `out`. The inner error says what is wrong with this file; the
    /// outer one is a failure of the storage.
    pub fn read_into(&self, store: &Store, out: &mut Vec<u8>) -> Result<Result<(), Skip>> {
        let Err(error) = store.read_into(&self.path, self.bytes, out) else { return Ok(Ok(())) };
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
        !matches!(self, Self::Hidden | Self::NotImage)
    }

    /// Its name in the manifest and in JSON.
    pub fn code(self) -> &'static str {
        match self {
            Self::Hidden => "hidden",
            Self::NotImage => "not-image",
            Self::Unreadable => "unreadable",
            Self::BadImage => "bad-image",
            Self::BadLabel => "bad-label",
            Self::Changed => "changed",
            Self::Clash => "clash",
            Self::TooLarge => "too-large",
        }
    }
}
