//! Why some bytes are not a usable image.

use crate::{Format, MAX_PIXELS};

/// Why some bytes are not a usable image. Each message is worded to follow `"path: "`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// There are no bytes.
    #[error("the file is empty")]
    Empty,
    /// The bytes are of no kind that we know.
    #[error(
        "not an image: it does not start as a JPEG, a PNG or a file of another known format does"
    )]
    Unrecognised,
    /// The bytes are a known kind of file that is not an image.
    #[error("not an image: it looks like {looks_like}")]
    NotAnImage {
        /// The kind of file, such as "an HTML page".
        looks_like: &'static str,
    },
    /// The bytes are an image in a format that is not read.
    #[error(
        "the image is in {name} format, which shardpack does not read: convert it to JPEG or PNG"
    )]
    Unsupported {
        /// The format's name, such as "SVG".
        name: &'static str,
    },
    /// The file ends before a part that it must have.
    #[error("the {format} is cut short: {reason}")]
    Cut {
        /// The format that the first bytes announce.
        format: Format,
        /// What is missing.
        reason: &'static str,
    },
    /// The file is shorter than its own headers say.
    #[error("the {format} is cut short: it has {found_bytes} bytes and needs {needed_bytes}")]
    TooShort {
        /// The format that the first bytes announce.
        format: Format,
        /// The least length that the headers allow.
        needed_bytes: u64,
        /// The length of the file.
        found_bytes: u64,
    },
    /// The headers break the format's rules.
    #[error("the {format} is damaged: {reason}")]
    Damaged {
        /// The format that the first bytes announce.
        format: Format,
        /// The rule that is broken.
        reason: &'static str,
    },
    /// The width or the height is zero.
    #[error("the {format} has no pixels: its size is {width}x{height}")]
    ZeroSize {
        /// The format that the first bytes announce.
        format: Format,
        /// The stated width.
        width: u32,
        /// The stated height.
        height: u32,
    },
    /// The image, or what a transform would make of it, has more than [`MAX_PIXELS`].
    #[error("an image of {width}x{height} is too large: the limit is {MAX_PIXELS} pixels")]
    TooLarge {
        /// The width that was refused.
        width: u64,
        /// The height that was refused.
        height: u64,
    },
    /// The image may be sound, but the process cannot get the memory to work on it.
    #[error(
        "there is not enough memory for it: it may take {} MiB; use a machine or a limit with more memory, or shrink it",
        bytes >> 20
    )]
    OutOfMemory {
        /// The most that the work needs.
        bytes: usize,
    },
    /// The headers are sound, but the pixel data is damaged or of a kind that is not read.
    #[error("the {format} does not decode: {reason}")]
    Undecodable {
        /// The format that the first bytes announce.
        format: Format,
        /// What the decoder met.
        reason: String,
    },
    /// A setting is out of range, whatever the image.
    #[error("{reason}")]
    BadSetting {
        /// The setting's name, and what is wrong with it.
        reason: String,
    },
    /// The image cannot be stored in the format that it is to be rewritten in.
    #[error("the image cannot be written as a {format}: {reason}")]
    Unwritable {
        /// The format that was to be written.
        format: Format,
        /// What stands in the way.
        reason: String,
    },
}

impl Error {
    pub(crate) const fn cut(format: Format, reason: &'static str) -> Self {
        Self::Cut { format, reason }
    }

    pub(crate) const fn cut_header(format: Format) -> Self {
        Self::cut(format, "it ends inside its header")
    }

    pub(crate) const fn damaged(format: Format, reason: &'static str) -> Self {
        Self::Damaged { format, reason }
    }

    #[cfg(feature = "decode")]
    pub(crate) fn undecodable(format: Format, reason: impl ToString) -> Self {
        Self::Undecodable {
            format,
            reason: reason.to_string(),
        }
    }

    /// Fails with [`Error::TooLarge`] past [`MAX_PIXELS`].
    pub fn unless_within_limit(width: u64, height: u64) -> Result<(), Self> {
        if width.saturating_mul(height) > MAX_PIXELS {
            Err(Self::TooLarge { width, height })
        } else {
            Ok(())
        }
    }
}
