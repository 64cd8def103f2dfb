//! How bytes can fail to be in the format.

/// Why some bytes are not what the format requires. The caller adds the file's name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The structure is broken.
    #[error("{0}")]
    Malformed(String),
    /// The bytes differ from those that were written.
    #[error("{what} fails its checksum (stored {stored}, computed {computed})")]
    Checksum {
        /// The part that the checksum covers.
        what: String,
        /// The value recorded when the part was written.
        stored: String,
        /// The value of the bytes at hand.
        computed: String,
    },
    /// The bytes are sound, but need a newer reader.
    #[error("it needs {0}, which this release cannot read; upgrade shardpack")]
    Unsupported(String),
}

impl Error {
    pub(crate) fn malformed(reason: impl Into<String>) -> Self {
        Self::Malformed(reason.into())
    }

    /// Compares two CRCs, naming what they cover only if they differ.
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
