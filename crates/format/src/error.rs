//! How bytes can fail to be in the format.

use std::fmt;

/// Why some bytes are not what the format requires. The caller adds the file's name.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// The structure is broken.
    Malformed(String),
    /// The bytes differ from those that were written.
    Checksum {
        /// The part that the checksum covers.
        what: String,
        /// The value recorded when the part was written.
        stored: String,
        /// The value of the bytes at hand.
        computed: String,
    },
    /// The bytes are sound, but need a newer reader.
    Unsupported(String),
}

impl Error {
    /// What is wrong, without the remedy.
    pub fn cause(&self) -> String {
        match self {
            Self::Malformed(reason) => reason.clone(),
            Self::Checksum {
                what,
                stored,
                computed,
            } => {
                format!("{what} fails its checksum (stored {stored}, computed {computed})")
            }
            Self::Unsupported(what) => format!("it needs {what}, which this release cannot read"),
        }
    }

    /// What to do about it, where that is the same for any file.
    pub fn remedy(&self) -> Option<&'static str> {
        match self {
            Self::Unsupported(_) => Some("upgrade shardpack"),
            Self::Malformed(_) | Self::Checksum { .. } => None,
        }
    }

    pub(crate) fn malformed(reason: impl Into<String>) -> Self {
        Self::Malformed(reason.into())
    }

    /// Compares two CRCs, naming what they cover only if they differ.
    #[inline]
    pub(crate) fn check_crc(
        stored: u32,
        computed: u32,
        what: impl FnOnce() -> String,
    ) -> Result<(), Self> {
        if stored == computed {
            return Ok(());
        }
        Err(Self::Checksum {
            what: what(),
            stored: format!("{stored:08x}"),
            computed: format!("{computed:08x}"),
        })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.remedy() {
            Some(remedy) => write!(f, "{}; {remedy}", self.cause()),
            None => f.write_str(&self.cause()),
        }
    }
}

impl std::error::Error for Error {}
