//! What a sync takes over from the options that the dataset was packed with.

use std::collections::BTreeSet;

use serde_json::{Map, Value};
use shardpack_format::manifest::{Generation, Manifest};
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::options::Options;

/// The recorded options that say how a source is read. Without one of them its samples would lose
/// labels or fields.
pub(super) const READING_OPTIONS: [&str; 12] = [
    "labels",
    "split_labels",
    "path_column",
    "label_column",
    "label_separator",
    "label_regex",
    "box_format",
    "encoding",
    "no_labels",
    "layout",
    "ext",
    "with",
];

/// Whether a pack or a conversion wrote it. What a `Writer` has added says nothing of the source.
pub(super) fn is_of_pack(generation: &Generation) -> bool {
    generation.options.contains_key("seed")
}

/// New samples are to be like the old ones: shrunk as they are, and held out in the same shares.
pub(in crate::pack) fn inherited(manifest: &Manifest, given: &Options) -> Options {
    let is_for_split = |generation: &&Generation| {
        let split = generation.options.get("split").and_then(Value::as_str);
        is_of_pack(generation) && split == given.source.split.as_deref()
    };
    let Some(latest) = manifest.generations.iter().rev().find(is_for_split) else {
        return given.clone();
    };
    let mut options = given.clone();
    let recorded = given.as_recorded(&latest.options);
    if given.max_side.is_none()
        && given.image_format.is_none()
        && given.quality.is_none()
        && !given.tile_jpeg
    {
        options = Options {
            seed: given.seed,
            check: given.check,
            skip_bad: given.skip_bad,
            ..recorded
        };
    }
    if options.source.holdout.is_empty() {
        options.source.holdout = holdout_of(&latest.options);
    }
    options
}

fn holdout_of(recorded: &Map<String, Value>) -> Vec<String> {
    let shares = recorded
        .get("holdout")
        .and_then(Value::as_array)
        .into_iter()
        .flatten();
    shares.filter_map(Value::as_str).map(String::from).collect()
}

/// The splits that `--holdout` has made, now or earlier.
pub(super) fn held_out_splits(generations: &[&Generation], options: &Options) -> BTreeSet<String> {
    let earlier = generations
        .iter()
        .flat_map(|generation| holdout_of(&generation.options));
    let mut names = BTreeSet::new();
    for shares in earlier.chain(options.source.holdout.clone()) {
        let named = shares.split(',').filter_map(|share| share.split_once('='));
        names.extend(named.map(|(name, _)| name.trim().to_owned()));
    }
    names
}

/// Fails if an option that gave labels or fields is left out.
pub(super) fn check_none_is_missing(
    before: &Map<String, Value>,
    now: &Map<String, Value>,
) -> Result<()> {
    let gives_labels = ["labels", "split_labels", "label_regex"]
        .iter()
        .any(|name| now.contains_key(*name));
    let is_replaced = |name: &str| {
        gives_labels
            && matches!(
                name,
                "labels" | "split_labels" | "label_regex" | "no_labels"
            )
    };
    let is_missing =
        |name: &&str| before.contains_key(*name) && !now.contains_key(*name) && !is_replaced(name);
    let Some(name) = READING_OPTIONS.into_iter().find(is_missing) else {
        return Ok(());
    };
    let flag = name.trim_start_matches("split_").replace('_', "-");
    let cause = format!(
        "it was packed with --{flag} ({}), without which its samples may change",
        before[name]
    );
    Err(Error::usage(cause).remedy("give that option again, or pass --force"))
}
