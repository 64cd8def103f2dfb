//! The files that are left out, and why.

use serde::{Deserialize, Serialize};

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

impl Skip {
    /// A skip of the file at `path`.
    pub fn new(path: &[u8], kind: SkipKind, reason: impl Into<String>) -> Self {
        Self {
            path: path.to_vec(),
            kind,
            reason: reason.into(),
        }
    }
}

impl SkipKind {
    /// Whether the file looks like data, so that leaving it out needs the user's consent.
    pub fn is_bad(self) -> bool {
        !matches!(
            self,
            Self::Hidden | Self::NotImage | Self::Excluded | Self::Unused | Self::Outdated
        )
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
