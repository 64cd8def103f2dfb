//! How to load.

use serde::{Deserialize, Serialize};
use shardpack_augment::{Settings, Transform};
use shardpack_codec::Mode;
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::threads::share_of_cores;

/// How to load. The fields are the Python loader's arguments.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// Samples in a batch of one rank.
    pub batch_size: usize,
    /// What to do to each image. With `None` nothing is decoded.
    pub transform: Option<Vec<Transform>>,
    /// What to do to each batch: [`Transform::MixUp`] and [`Transform::CutMix`], and containers of
    /// them.
    pub batch_transform: Vec<Transform>,
    /// The channels that images are decoded to.
    pub mode: Mode,
    /// Turn images upright as their EXIF orientation says.
    pub exif: bool,
    /// Lay an image out as (channels, height, width), in place of (height, width, channels).
    pub channels_first: bool,
    /// Fields that follow each step that moves the image's pixels, by nearest neighbour.
    pub masks: Vec<String>,
    /// What masks show where a step brings in pixels from outside, such as 255 for "ignore".
    pub mask_fill: u16,
    /// How to order an epoch.
    pub shuffle: Shuffle,
    /// Chooses the order and the random transforms. It must be the same on every rank.
    pub seed: u64,
    /// Which share of each step this process takes.
    pub ranks: Ranks,
    /// Leave out an epoch's last step if it would be short.
    pub drop_last: bool,
    /// Threads that decode; by default one a core, divided among the ranks on this machine.
    pub threads: Option<usize>,
    /// One number for each sample. An epoch then draws as many as there are, with replacement.
    pub weights: Option<Vec<f64>>,
    /// What to do about a sample that is damaged or will not decode.
    pub on_error: OnError,
    /// A member of each sample's JSON whose number takes the place of the label.
    pub target: Option<String>,
    /// Bytes of memory in which to keep samples with their decoded images and masks, so that later
    /// epochs neither read nor decode them. The first that fit stay. It changes no result.
    pub pixel_cache: Option<u64>,
}

impl Options {
    /// Shuffled batches of this size for one process, with nothing decoded.
    pub fn new(batch_size: usize) -> Self {
        Self {
            batch_size,
            transform: None,
            batch_transform: Vec::new(),
            mode: Mode::Rgb,
            exif: false,
            channels_first: false,
            masks: Vec::new(),
            mask_fill: 0,
            shuffle: Shuffle::Blocks,
            seed: 0,
            ranks: Ranks::default(),
            drop_last: false,
            threads: None,
            weights: None,
            on_error: OnError::Raise,
            target: None,
            pixel_cache: None,
        }
    }

    pub(crate) fn thread_count(&self) -> usize {
        self.threads.unwrap_or_else(share_of_cores)
    }

    pub(crate) fn settings(&self) -> Settings {
        Settings {
            mode: self.mode,
            exif: self.exif,
            mask_fill: self.mask_fill,
            ..Settings::default()
        }
    }
}

/// How an epoch is ordered.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Shuffle {
    /// The dataset's own order.
    None,
    /// Blocks are shuffled and then mixed within a window, which allows large reads. Samples that
    /// were not mixed when they were packed get a full shuffle instead.
    Blocks,
    /// Every sample can go anywhere.
    Full,
    /// As [`Self::Blocks`], also for samples that were not mixed when they were packed: Python's
    /// `shuffle="blocks"`. It is for shards that were written in a random order. From sorted ones,
    /// each window would get only a few classes.
    ForcedBlocks,
}

/// What to do about a bad sample.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OnError {
    /// End the pass with an error.
    Raise,
    /// Put another sample in its place, and report it. A dataset that was replaced or is gone
    /// still ends the pass.
    Substitute,
}

/// One of several processes that train together.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ranks {
    pub(crate) rank: u64,
    pub(crate) world_size: u64,
}

impl Ranks {
    /// Fails unless `rank` is below `world_size`.
    pub fn new(rank: u32, world_size: u32) -> Result<Self> {
        if rank >= world_size {
            return Err(Error::usage(format!(
                "rank must be below world_size, but they are {rank} and {world_size}"
            )));
        }
        Ok(Self {
            rank: rank.into(),
            world_size: world_size.into(),
        })
    }
}

impl Default for Ranks {
    fn default() -> Self {
        Self {
            rank: 0,
            world_size: 1,
        }
    }
}
