//! The keywords of `pack` as the packer's options.

use std::ffi::OsString;

use pyo3::prelude::*;
use shardpack_packer::Options;
use shardpack_runtime::{Error, ErrorExt, Result, parse_size};
use shardpack_source::OptionsExt;

/// The options of a pack, as `_pack_options.py` makes them.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct PackKeywords {
    format: Option<String>,
    shard_size: String,
    zstd: bool,
    seed: u64,
    no_shuffle: bool,
    split: Option<String>,
    layout: Option<String>,
    include: Vec<String>,
    exclude: Vec<String>,
    ext: Vec<String>,
    list: Option<OsString>,
    holdout: Vec<String>,
    with_: Vec<(String, OsString)>,
    optional: Vec<String>,
    labels: Vec<OsString>,
    split_labels: Vec<(String, OsString)>,
    box_format: Option<String>,
    encoding: Option<String>,
    path_column: Option<String>,
    label_column: Option<String>,
    label_separator: Option<String>,
    label_regex: Option<String>,
    classes: Option<OsString>,
    class_names: Vec<String>,
    no_labels: bool,
    check: String,
    skip_bad: bool,
    max_side: Option<u32>,
    image_format: Option<String>,
    quality: Option<u8>,
    tile_jpeg: bool,
    entry_points: bool,
    append: bool,
    sync: bool,
    trust_sizes: bool,
    force: bool,
    overwrite: bool,
    repair: bool,
    dry_run: bool,
    plan_only: bool,
    part: Option<String>,
    threads: Option<usize>,
    pub(crate) quiet: bool,
}

impl PackKeywords {
    pub(crate) fn into_options(self) -> Result<Options> {
        let mut options = Options::default();
        let format = self.format.map(|name| name.parse()).transpose();
        options.format = format.map_err(Error::usage)?;
        options.shard_size = parse_size(&self.shard_size)?;
        options.part = self.part.map(|part| part.parse()).transpose()?;
        options.check = self.check.parse()?;
        options.image_format = self.image_format.map(|name| name.parse()).transpose()?;
        options.plan_only = self.plan_only;
        options.zstd = self.zstd;
        options.seed = self.seed;
        options.no_shuffle = self.no_shuffle;
        options.skip_bad = self.skip_bad;
        options.max_side = self.max_side;
        options.quality = self.quality;
        options.tile_jpeg = self.tile_jpeg;
        options.entry_points = self.entry_points;
        options.append = self.append;
        options.sync = self.sync;
        options.trust_sizes = self.trust_sizes;
        options.force = self.force;
        options.overwrite = self.overwrite;
        options.repair = self.repair;
        options.dry_run = self.dry_run;
        options.threads = self.threads;

        let source = &mut options.source;
        source.split = self.split;
        source.layout = self.layout;
        source.list = self.list;
        source.include = self.include;
        source.exclude = self.exclude;
        source.ext = self.ext;
        source.holdout = self.holdout;
        source.with = self.with_;
        source.optional = self.optional;
        source.split_labels = self.split_labels;
        source.set_labels(self.labels)?;
        source.box_format = self.box_format;
        source.encoding = self.encoding;
        source.label_regex = self.label_regex;
        source.no_labels = self.no_labels;
        source.path_column = self.path_column;
        source.label_column = self.label_column;
        source.label_separator = self.label_separator;
        source.classes = self.classes;
        source.class_names = self.class_names;
        Ok(options)
    }
}
