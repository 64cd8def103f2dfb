//! What is met on the way through a shard.

use crate::Error;

/// What lies at the start of a shard's remaining bytes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Item {
    /// It cannot be told from the bytes at hand.
    Incomplete {
        /// It takes at least this many.
        needed: usize,
    },
    /// A sample.
    Sample {
        /// The length of its extent.
        length: usize,
        /// In a tar, what its members' names have before the field.
        stem: Option<Vec<u8>>,
        /// The names of the members that lie between its own, and are in no sample.
        strays: Vec<Vec<u8>>,
    },
    /// Bytes that are no sample: zeros, a folder, or a member that has no field.
    Skipped {
        /// How many they are.
        length: usize,
        /// The name of that member.
        stray: Option<Vec<u8>>,
    },
}

/// An error, and where it was met.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ErrorAt {
    /// From the start of the bytes that were given.
    pub offset: usize,
    /// What is wrong there.
    pub error: Error,
}

impl ErrorAt {
    #[cold]
    pub(super) fn malformed(offset: usize, reason: impl Into<String>) -> Self {
        Self {
            offset,
            error: Error::malformed(reason),
        }
    }
}
