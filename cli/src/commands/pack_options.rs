//! The groups of options that say how to pack.

use std::ffi::OsString;

use clap::ValueHint;
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap_lex::OsStrExt;
use shardpack_packer::{Check, ImageFormat, Options, ShardFormat};
use shardpack_runtime::{Result, parse_size};
use shardpack_source::OptionsExt;

use super::choice::one_of;

const LAYOUTS: [&str; 13] = [
    "folders",
    "classes",
    "captions",
    "masks",
    "huggingface",
    "coco",
    "voc",
    "yolo",
    "darknet",
    "cityscapes",
    "cub",
    "tiny-imagenet",
    "kaggle-imagenet",
];

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct Output {
    /// The shards' format [default: that of the dataset, or else tar]
    #[arg(long, ignore_case = true, value_parser = one_of::<ShardFormat>(&["tar", "tfrecord"]))]
    format: Option<ShardFormat>,
    /// The most in one shard, such as 1GB or 500000
    #[arg(long, default_value = "256MiB", value_name = "SIZE", value_parser = parse_size)]
    shard_size: u64,
    /// Compress each sample; only shardpack and tar --zstd then read the shards
    #[arg(long)]
    zstd: bool,
    /// Choose the order of the samples, and those that are held out
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
    /// Keep the samples in order, and do not mix them
    #[arg(long)]
    no_shuffle: bool,
    /// The split's name [default: train]; where there are several, the one to take
    #[arg(long, value_name = "NAME")]
    split: Option<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Choosing files")]
pub(super) struct Files {
    /// How the source is laid out [default: guessed]
    #[arg(long, value_name = "NAME", ignore_case = true, value_parser = one_of::<String>(&LAYOUTS))]
    layout: Option<String>,
    /// Take only the images that match; repeatable
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,
    /// Leave out the images that match; repeatable
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Pack files with these extensions in place of images, such as npy,wav
    #[arg(long, value_name = "EXT", value_delimiter = ',')]
    ext: Vec<String>,
    /// Take only the images that this file names, one a line
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    list: Option<OsString>,
    /// Move a share of each class to a new split, such as val=0.1; repeatable
    #[arg(long, value_name = "NAME=SHARE")]
    holdout: Vec<String>,
    /// Add a field from a folder whose files have the images' stems, such as mask=./masks, or
    /// from the files beside them, such as 'depth=*_depth'; repeatable
    #[arg(long, value_name = "NAME=FOLDER")]
    #[arg(value_parser = OsStringValueParser::new().try_map(name_and_folder))]
    with: Vec<(String, OsString)>,
    /// Let images lack this paired field, such as mask; repeatable
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    optional: Vec<String>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Labels")]
pub(super) struct Labels {
    /// A table of labels or boxes, or a labelling tool's export; repeatable as SPLIT=FILE
    #[arg(long, value_name = "[SPLIT=]FILE", value_hint = ValueHint::FilePath)]
    labels: Vec<OsString>,
    /// Its column of paths, by name or by number from 1; none if its rows are in the sorted order
    /// of the files [default: guessed]
    #[arg(long, value_name = "COLUMN")]
    path_column: Option<String>,
    /// Its column of labels, or 0/1 columns with commas between them [default: guessed]
    #[arg(long, value_name = "COLUMN")]
    label_column: Option<String>,
    /// What stands between several labels in a cell, or none
    #[arg(long, value_name = "TEXT")]
    label_separator: Option<String>,
    /// What its four numbers for a box are [default: what the columns are called]
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    #[arg(value_parser = one_of::<String>(&["xyxy", "xywh", "cxcywh"]))]
    box_format: Option<String>,
    /// The encoding of tables and lists, such as shift_jis, gbk or windows-1251 [default: UTF-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// Take the label from the file's name, or path, with this pattern's first group
    #[arg(long, value_name = "REGEX")]
    label_regex: Option<String>,
    /// A file that lists the classes in order, or numeric to use their names as their ids
    #[arg(long, value_name = "FILE|numeric")]
    classes: Option<OsString>,
    /// Give no sample a label
    #[arg(long)]
    no_labels: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Images")]
pub(super) struct Images {
    /// Read each image's header and end, or decode all of it
    #[arg(long, default_value = "header", value_name = "DEPTH")]
    #[arg(value_parser = one_of::<Check>(&["header", "full"]))]
    check: Check,
    /// Leave out and report bad files, where they would stop the run
    #[arg(long)]
    skip_bad: bool,
    /// Shrink images, and their masks, whose longer side has more pixels than this
    #[arg(long, value_name = "PX")]
    max_side: Option<u32>,
    /// Convert images that are in another format
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    #[arg(value_parser = one_of::<ImageFormat>(&["jpg|jpeg|.jpg|.jpeg", "png|.png"]))]
    image_format: Option<ImageFormat>,
    /// Encode all JPEGs anew at this quality [default: 90, for those that change]
    #[arg(long, value_name = "1-100", value_parser = clap::value_parser!(u8).range(1..=100))]
    quality: Option<u8>,
    /// Rewrite JPEGs without loss, so that random crops decode faster
    #[arg(long)]
    tile_jpeg: bool,
    /// Keep entry points into the JPEGs in the index, so that random crops decode faster from the
    /// first epoch on; no image changes [default: if the dataset has them]
    #[arg(long)]
    entry_points: bool,
}

// Each `apply` assigns by a pattern, so that an option that it forgets does not compile.

impl Output {
    pub(super) fn apply(self, options: &mut Options) {
        Self {
            format: options.format,
            shard_size: options.shard_size,
            zstd: options.zstd,
            seed: options.seed,
            no_shuffle: options.no_shuffle,
            split: options.source.split,
        } = self;
    }
}

impl Files {
    pub(super) fn apply(self, options: &mut Options) {
        let source = &mut options.source;
        Self {
            layout: source.layout,
            include: source.include,
            exclude: source.exclude,
            ext: source.ext,
            list: source.list,
            holdout: source.holdout,
            with: source.with,
            optional: source.optional,
        } = self;
    }
}

impl Labels {
    pub(super) fn apply(self, options: &mut Options) -> Result<()> {
        let source = &mut options.source;
        let labels;
        Self {
            labels,
            path_column: source.path_column,
            label_column: source.label_column,
            label_separator: source.label_separator,
            box_format: source.box_format,
            encoding: source.encoding,
            label_regex: source.label_regex,
            classes: source.classes,
            no_labels: source.no_labels,
        } = self;
        source.set_labels(labels)
    }
}

impl Images {
    pub(super) fn apply(self, options: &mut Options) {
        Self {
            check: options.check,
            skip_bad: options.skip_bad,
            max_side: options.max_side,
            image_format: options.image_format,
            quality: options.quality,
            tile_jpeg: options.tile_jpeg,
            entry_points: options.entry_points,
        } = self;
    }
}

fn name_and_folder(given: OsString) -> Result<(String, OsString), &'static str> {
    match given.split_once("=") {
        Some((name, folder)) if !folder.is_empty() => {
            Ok((name.to_string_lossy().into(), folder.into()))
        }
        _ => Err("write it as mask=./masks"),
    }
}
