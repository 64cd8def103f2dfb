//! What can be wrong with a sample's annotations.

use std::fmt;

/// Something that is wrong with a sample's annotations. The caller names the sample.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    /// What kind of thing.
    pub kind: ProblemKind,
    /// What was found, safe to print.
    pub cause: String,
}

/// The kinds of [`Problem`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ProblemKind {
    /// They cannot be read.
    Malformed,
    /// An object's class is not in the table.
    UnknownClass,
    /// They, or a mask in them, state another size than the image has.
    WrongSize,
    /// A box has no width or no height.
    EmptyBox,
    /// A box ends before it begins.
    InvertedBox,
    /// A box reaches past the image.
    BoxOutside,
}

impl Problem {
    pub(crate) fn new(kind: ProblemKind, cause: impl Into<String>) -> Self {
        Self {
            kind,
            cause: cause.into(),
        }
    }

    pub(crate) fn malformed_field(name: &str, cause: &str) -> Self {
        let cause = format!("its field {} is malformed: {cause}", name.escape_debug());
        Self::new(ProblemKind::Malformed, cause)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Problem {}
