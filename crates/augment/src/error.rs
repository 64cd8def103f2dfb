//! Why a recipe cannot run.

use crate::HostError;

/// Why a recipe cannot run. A message about a sample is worded to follow `"sample: "`.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The image does not decode or would become too large, or there is no memory for it or for a
    /// mask.
    #[error(transparent)]
    Image(#[from] shardpack_codec::Error),
    /// A step's arguments make no sense, or do not fit what the steps before it give.
    #[error("{step}: {reason}")]
    BadStep {
        /// Its name.
        step: String,
        /// What is wrong, and what to do about it.
        reason: String,
    },
    /// The image is too small for a step.
    #[error("the image is {} high and {} wide, too small for {need}", found[0], found[1])]
    TooSmall {
        /// The height and width that reach the step.
        found: [u32; 2],
        /// The step, and what to do about it.
        need: String,
    },
    /// A mask does not decode, or does not fit its image.
    #[error("{reason}")]
    Mask {
        /// Its place among the sample's masks.
        index: usize,
        /// What is wrong with it.
        reason: String,
    },
    /// The objects do not fit their image.
    #[error("{0}")]
    Objects(String),
    /// A step that the host runs has failed.
    #[error("{0}")]
    Host(HostError),
}

impl Error {
    /// Whether the machine is at fault, and not the sample.
    pub fn is_out_of_memory(&self) -> bool {
        matches!(
            self,
            Self::Image(shardpack_codec::Error::OutOfMemory { .. })
        )
    }
}
