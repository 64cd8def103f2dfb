//! What becomes of a source's file if only the dataset is left.

use serde::Serialize;

/// A file or folder of the source that `unpack` would not give back as it is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct NotRestored {
    /// Its path below the source.
    pub path: String,
    /// A stable name for the reason: `not-packed`, `not-kept`, `changed`, `rewritten`, `dropped`,
    /// `hidden` or `unchecked`.
    pub reason: &'static str,
}

/// A file may have several, as when two images share it. The greatest counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fate {
    /// Nothing in the dataset speaks of it.
    NotPacked,
    /// It is of a split that is not being checked.
    OtherSplit,
    /// The user has dropped its sample.
    Dropped,
    /// It described the source, and the dataset has no copy of it.
    NotKept,
    Restored,
    /// The dataset has what was made of it.
    Rewritten,
    /// It is not what was packed, or its sample has a file that is not.
    Changed,
}

impl Fate {
    /// `None` if nothing is known to be lost.
    pub(super) fn reason(self) -> Option<&'static str> {
        match self {
            Self::Restored | Self::OtherSplit => None,
            Self::NotPacked => Some("not-packed"),
            Self::Dropped => Some("dropped"),
            Self::NotKept => Some("not-kept"),
            Self::Rewritten => Some("rewritten"),
            Self::Changed => Some("changed"),
        }
    }
}
