//! How to pack, and which choices go together.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use shardpack_format::{ShardFormat, names};
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::{Part, SourceOptions};

pub(crate) const DEFAULT_SHARD_BYTES: u64 = 256 << 20;
pub(crate) const MAX_THREADS: usize = 1024;

/// How to pack. The fields are the command's options, and so are their defaults.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// How to find samples, labels and splits.
    pub source: SourceOptions,
    /// The shards' container: by default that of the dataset that is added to, or else tar.
    pub format: Option<ShardFormat>,
    /// The most bytes in a shard, unless one sample alone is larger.
    pub shard_size: u64,
    /// Compress each sample. [`Self::shard_size`] counts the bytes before that.
    pub zstd: bool,
    /// Chooses the order of the samples.
    pub seed: u64,
    /// Store the samples in the order of their keys.
    pub no_shuffle: bool,
    /// How closely to look at each image.
    pub check: Check,
    /// Leave out bad files and report them, where they would otherwise stop the pack.
    pub skip_bad: bool,
    /// Shrink images whose longer side has more pixels than this.
    pub max_side: Option<u32>,
    /// Store every image in this format.
    pub image_format: Option<ImageFormat>,
    /// Encode JPEGs anew at this quality, from 1 to 100. Those that are resized or converted get 90 otherwise.
    pub quality: Option<u8>,
    /// Rewrite JPEGs without loss, so that a loader can decode a crop without reading the rest.
    pub tile_jpeg: bool,
    /// Add the files that the dataset does not have yet.
    pub append: bool,
    /// Replace the dataset, or with [`SourceOptions::split`] that split, and discard any unfinished job.
    pub overwrite: bool,
    /// Rebuild the dataset's damaged and missing files.
    pub repair: bool,
    /// Plan and report, but open no image and write nothing.
    pub dry_run: bool,
    /// Write the plan, for parts to build and a last plain pack to commit.
    pub plan_only: bool,
    /// Build only this part of that plan.
    pub part: Option<Part>,
    /// How many files to read at once, from 1 to 1024. The default suits the kind of storage.
    pub threads: Option<usize>,
}

/// How closely a pack looks at each image.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Check {
    /// Read its header, and make sure that it is not cut short.
    Header,
    /// Decode it.
    Full,
}

impl FromStr for Check {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "header" => Ok(Self::Header),
            "full" => Ok(Self::Full),
            _ => Err(Error::usage(format!(
                "{name:?} is not a kind of check; choose header or full"
            ))),
        }
    }
}

/// A format that images can be converted to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ImageFormat {
    /// JPEG.
    Jpg,
    /// PNG.
    Png,
}

impl FromStr for ImageFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.trim_start_matches('.').to_ascii_lowercase().as_str() {
            "jpg" | "jpeg" => Ok(Self::Jpg),
            "png" => Ok(Self::Png),
            _ => Err(Error::usage(format!(
                "images cannot be converted to {name:?}; choose jpg or png"
            ))),
        }
    }
}

/// What becomes of a dataset that is there already.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    /// It gets new splits.
    Add,
    /// Its splits get more samples.
    Append,
    /// The splits that are written take the place of those of the same names.
    ReplaceSplits,
    ReplaceAll,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            source: SourceOptions::default(),
            format: None,
            shard_size: DEFAULT_SHARD_BYTES,
            zstd: false,
            seed: 0,
            no_shuffle: false,
            check: Check::Header,
            skip_bad: false,
            max_side: None,
            image_format: None,
            quality: None,
            tile_jpeg: false,
            append: false,
            overwrite: false,
            repair: false,
            dry_run: false,
            plan_only: false,
            part: None,
            threads: None,
        }
    }
}

impl Options {
    pub(crate) fn check(&self) -> Result<()> {
        self.source
            .split
            .as_deref()
            .map_or(Ok(()), check_split_name)?;
        let cause = if self
            .threads
            .is_some_and(|threads| !(1..=MAX_THREADS).contains(&threads))
        {
            format!("--threads must be from 1 to {MAX_THREADS}")
        } else if self.shard_size == 0 || self.max_side == Some(0) {
            "--shard-size and --max-side must be at least 1".into()
        } else if self
            .quality
            .is_some_and(|quality| !(1..=100).contains(&quality))
        {
            "--quality must be from 1 to 100".into()
        } else if self.quality.is_some() && self.image_format == Some(ImageFormat::Png) {
            "--quality is for JPEG, and PNG loses nothing; leave out one of --quality and --image-format png"
                .into()
        } else if self.tile_jpeg && self.image_format == Some(ImageFormat::Png) {
            "--tile-jpeg is for JPEG; leave out one of it and --image-format png".into()
        } else if u8::from(self.append) + u8::from(self.overwrite) + u8::from(self.repair) > 1 {
            "choose only one of --append, --overwrite and --repair".into()
        } else if [
            self.plan_only,
            self.part.is_some(),
            self.dry_run || self.repair,
        ]
        .iter()
        .filter(|&&given| given)
        .count()
            > 1
        {
            "--plan-only and --part go neither with each other, nor with --dry-run or --repair"
                .into()
        } else {
            return Ok(());
        };
        Err(Error::usage(cause))
    }

    pub(crate) fn mode(&self) -> Mode {
        match self.overwrite {
            true if self.source.split.is_some() => Mode::ReplaceSplits,
            true => Mode::ReplaceAll,
            false if self.append => Mode::Append,
            false => Mode::Add,
        }
    }
}

pub(crate) fn check_split_name(split: &str) -> Result<()> {
    if names::is_split_name(split) {
        return Ok(());
    }
    let remedy = "use up to 64 letters, digits, `_` and `-`, starting with a letter or digit";
    Err(Error::usage(format!("{split:?} cannot name a split")).remedy(remedy))
}
