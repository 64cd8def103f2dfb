use std::str::FromStr;

use serde_json::{Map, Value, json};
use shardpack_format::{ShardFormat, names};
use shardpack_storage::{Error, Result};

use crate::SourceOptions;

const MOST_THREADS: usize = 1024;

/// How to pack. The fields are the command's options.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Options {
    /// How to find samples, labels and splits.
    pub source: SourceOptions,
    /// The shards' container.
    pub format: ShardFormat,
    /// The most bytes in a shard, unless one sample alone is larger.
    pub shard_size: u64,
    /// Chooses the order of the samples.
    pub seed: u64,
    /// Store the samples in the order of their keys.
    pub no_shuffle: bool,
    /// How closely to look at each image.
    pub check: Check,
    /// Leave out bad files and report them, where they would otherwise stop the pack.
    pub skip_bad: bool,
    /// Plan and report, but open no image and write nothing.
    pub dry_run: bool,
    /// How many files to read at once. The default suits the kind of storage.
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
            _ => Err(Error::usage(format!("{name:?} is not a kind of check; choose header or full"))),
        }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            source: SourceOptions::default(),
            format: ShardFormat::default(),
            shard_size: 256 << 20,
            seed: 0,
            no_shuffle: false,
            check: Check::Header,
            skip_bad: false,
            dry_run: false,
            threads: None,
        }
    }
}

impl Options {
    pub(crate) fn check(&self) -> Result<()> {
        if let Some(split) = self.source.split.as_ref().filter(|split| !names::is_split_name(split)) {
            let remedy = "use up to 64 letters, digits, `_` and `-`, starting with a letter or digit";
            return Err(Error::usage(format!("{split:?} cannot name a split")).remedy(remedy));
        }
        if self.threads.is_some_and(|threads| !(1..=MOST_THREADS).contains(&threads)) {
            return Err(Error::usage(format!("--threads must be from 1 to {MOST_THREADS}")));
        }
        if self.shard_size == 0 {
            return Err(Error::usage("--shard-size must be at least 1"));
        }
        Ok(())
    }

    /// The options that shape the output, as the manifest records them. Those that were not given
    /// are left out, so that a new option does not change what an old command writes.
    pub(crate) fn recorded(&self) -> Map<String, Value> {
        let output = json!({
            "format": self.format,
            "shard_size": self.shard_size,
            "seed": self.seed,
            "no_shuffle": self.no_shuffle,
        });
        let members = [output, json!(self.source)].into_iter().filter_map(|value| value.as_object().cloned());
        let mut recorded: Map<_, _> =
            members.flatten().filter(|(_, value)| !value.is_null() && value != false).collect();
        recorded.sort_keys();
        recorded
    }
}
