//! What a pack tells its caller, when it succeeds and when bad files stop it.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::Serialize;
use shardpack_format::manifest::{Manifest, Skipped};
use shardpack_format::{ShardFormat, Summary};
use shardpack_source::{Skip, Source, Warning};
use shardpack_storage::{Error, Store, printable};

use crate::plan::Plan;
use crate::readers;
use crate::tally::{Cases, Tally};

const MOST_BAD_FILES_NAMED: usize = 20;

/// The outcome of a pack, as `pack --json` prints it.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The whole dataset as it is now, or would be after a dry run.
    #[serde(flatten)]
    pub summary: Summary,
    /// Whether this was only a plan.
    pub dry_run: bool,
    /// How the source is laid out.
    pub layout: String,
    /// What this run added.
    pub packed: Packed,
    /// How many files and folders were left out, by the reason's code.
    pub skipped_counts: BTreeMap<String, u64>,
    /// All of them.
    pub skipped: Vec<Skipped>,
    /// What may not be as the user expects.
    pub warnings: Vec<Warning>,
}

/// What one run added to a dataset.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Packed {
    /// The splits that it added to.
    pub splits: Vec<String>,
    /// How many samples it added.
    pub samples: u64,
    /// How many shards it added.
    pub shards: usize,
    /// The size of those shards.
    pub bytes: u64,
}

impl Report {
    pub(crate) fn new(
        manifest: &Manifest,
        plan: &Plan,
        source: Source,
        skipped: Vec<Skipped>,
        tally: &Tally,
    ) -> Self {
        let mut packed = Packed::default();
        for (name, split) in &manifest.splits {
            for segment in split.segments.iter().filter(|segment| segment.generation == plan.generation) {
                packed.splits.push(name.clone());
                packed.samples += segment.samples();
                packed.shards += segment.shards.len();
                packed.bytes += segment.shards.iter().map(|shard| shard.bytes).sum::<u64>();
            }
        }
        let mut warnings = source.warnings;
        if let Cases { count: count @ 1.., first, .. } = &tally.misnamed {
            let message = format!(
                "{count} of the images, such as {first}, are in another format than their extension says; \
                 they are packed unchanged, as the field of their true format"
            );
            warnings.push(Warning { code: "wrong-extension", message });
        }
        if let Cases { count: count @ 1.., first, .. } = &tally.irregular {
            let message = format!(
                "{count} of the images, such as {first}, decode but not cleanly; `validate --decode` lists them"
            );
            warnings.push(Warning { code: "irregular-image", message });
        }
        if plan.format() == ShardFormat::Tar {
            warnings.extend(readers::warnings(&manifest.splits, tally));
        }
        Self {
            summary: manifest.into(),
            dry_run: plan.options.dry_run,
            layout: source.layout,
            packed,
            skipped_counts: manifest
                .generations
                .last()
                .map(|last| last.skipped_counts.clone())
                .unwrap_or_default(),
            skipped,
            warnings,
        }
    }
}

pub(crate) fn skipped(skips: &mut [Skip]) -> Vec<Skipped> {
    skips.sort_by(|a, b| a.path.cmp(&b.path));
    let record = |skip: &Skip| Skipped {
        path: String::from_utf8(skip.path.clone()).unwrap_or_else(|_| printable(&skip.path)),
        code: skip.kind.code().into(),
        reason: skip.reason.clone(),
    };
    skips.iter().map(record).collect()
}

/// The error for bad files that the user has not agreed to leave out.
pub(crate) fn refuse_bad<'a>(source: &Store, how_many: &str, bad: impl Iterator<Item = &'a Skip>) -> Error {
    let remedy = "Mend or remove them, or pass --skip-bad to leave them out.";
    Error::data(format!("{how_many} cannot be packed:{}\n{remedy}", list(source, bad)))
}

/// The first few bad files, each on a line of its own.
pub(crate) fn list<'a>(source: &Store, mut bad: impl Iterator<Item = &'a Skip>) -> String {
    let mut lines = String::new();
    for skip in bad.by_ref().take(MOST_BAD_FILES_NAMED) {
        let _ = write!(lines, "\n  {}: {}", source.describe(&skip.path), skip.reason);
    }
    if let more @ 1.. = bad.count() {
        let _ = write!(lines, "\n  and {more} more");
    }
    lines
}
