//! How to pack, and which choices go together.

use std::str::FromStr;

use serde::{Deserialize, Serialize};
use shardpack_format::{ShardFormat, names};
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::SourceOptions;
use crate::part::Part;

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
    /// Encode JPEGs anew at this quality, from 1 to 100. Those that are resized or converted get 90
    /// otherwise.
    pub quality: Option<u8>,
    /// Rewrite JPEGs without loss, so that a loader can decode a crop without reading the rest.
    pub tile_jpeg: bool,
    /// Keep entry points into the JPEGs in the index, so that a loader can skip what lies outside a
    /// crop from its first epoch on. In a dataset that has them, new samples get them in any case.
    pub entry_points: bool,
    /// Add the files that the dataset does not have yet.
    pub append: bool,
    /// Make the dataset match the source: add, remove, replace and relabel.
    pub sync: bool,
    /// In a sync, take an image whose size is as it was for unchanged, and do not open it.
    pub trust_sizes: bool,
    /// Let a sync remove a large part of the dataset, or go without an option that gave labels.
    pub force: bool,
    /// Replace the dataset, or with [`SourceOptions::split`] that split, and discard any unfinished
    /// job.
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
            _ => {
                let cause = format!("{name:?} is not a kind of check");
                Err(Error::usage(cause).remedy("choose header or full"))
            }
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
            _ => {
                let cause = format!("images cannot be converted to {name:?}");
                Err(Error::usage(cause).remedy("choose jpg or png"))
            }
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
            entry_points: false,
            append: false,
            sync: false,
            trust_sizes: false,
            force: false,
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
        if let Some(split) = &self.source.split {
            check_split_name(split)?;
        }
        self.check_ranges()?;
        self.check_conflicts()
    }

    fn check_ranges(&self) -> Result<()> {
        if let Some(threads) = self.threads
            && !(1..=MAX_THREADS).contains(&threads)
        {
            let cause = format!("--threads must be from 1 to {MAX_THREADS}");
            return Err(Error::usage(cause));
        }
        if self.shard_size == 0 || self.max_side == Some(0) {
            let cause = "--shard-size and --max-side must be at least 1";
            return Err(Error::usage(cause));
        }
        if let Some(quality) = self.quality
            && !(1..=100).contains(&quality)
        {
            return Err(Error::usage("--quality must be from 1 to 100"));
        }
        Ok(())
    }

    fn check_conflicts(&self) -> Result<()> {
        let is_png = self.image_format == Some(ImageFormat::Png);
        if self.quality.is_some() && is_png {
            let error = Error::usage("--quality is for JPEG, and PNG loses nothing");
            return Err(error.remedy("leave out one of --quality and --image-format png"));
        }
        if self.tile_jpeg && is_png {
            let error = Error::usage("--tile-jpeg is for JPEG");
            return Err(error.remedy("leave out one of it and --image-format png"));
        }
        let are_several = |flags: &[bool]| flags.iter().filter(|&&given| given).count() > 1;
        if are_several(&[self.append, self.sync, self.overwrite, self.repair]) {
            let cause = "choose only one of --append, --sync, --overwrite and --repair";
            return Err(Error::usage(cause));
        }
        let is_whole_run = self.dry_run || self.repair || self.sync;
        if are_several(&[self.plan_only, self.part.is_some(), is_whole_run]) {
            let cause = "--plan-only and --part go neither with each other, \
                         nor with --dry-run, --sync or --repair";
            return Err(Error::usage(cause));
        }
        if (self.trust_sizes || self.force) && !self.sync {
            return Err(Error::usage(
                "--trust-sizes and --force are options of --sync",
            ));
        }
        Ok(())
    }

    pub(crate) fn mode(&self) -> Mode {
        if self.overwrite && self.source.split.is_some() {
            Mode::ReplaceSplits
        } else if self.overwrite {
            Mode::ReplaceAll
        } else if self.append || self.sync {
            Mode::Append
        } else {
            Mode::Add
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
