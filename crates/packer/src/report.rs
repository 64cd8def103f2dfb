//! What a pack tells its caller.

use std::collections::BTreeMap;

use serde::Serialize;
use shardpack_format::manifest::{Compression, Manifest, Skipped, new_skipped};
use shardpack_format::{ShardFormat, Summary};
use shardpack_runtime::printable;
use shardpack_source::{Skip, SkipKind, Source, Split, Warning, new_warning};

use crate::shard::tally::{Cases, Tally};
use crate::{Options, readers};

const EXAMPLES: usize = 3;

/// The outcome of a pack or a conversion, as `pack --json` prints it.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The whole dataset as it is now, or would be after a dry run.
    #[serde(flatten)]
    pub summary: Summary,
    /// Whether this was only a plan.
    pub dry_run: bool,
    /// Whether the plan was written for parts to build, and the summary is of what they will make.
    pub plan_only: bool,
    /// The part that was built, such as `0/4`. Its shards are not in the dataset yet.
    pub part: Option<String>,
    /// Whether the dataset was left as it was, since it has all that the source has.
    pub unchanged: bool,
    /// The name of the source's layout, as `--layout` takes it.
    pub layout: String,
    /// What was made of the source, in a few words.
    pub description: String,
    /// A few of its samples, to show how it was read.
    pub examples: Vec<Example>,
    /// What this run added.
    pub packed: Packed,
    /// How many of the source's samples were in the dataset already.
    pub present_samples: u64,
    /// How many of the new shards an earlier run had finished.
    pub resumed_shards: usize,
    /// The files that `--repair` rebuilt, or would in a dry run.
    pub repaired: Vec<String>,
    /// How many files and folders were left out, by the reason's code.
    pub skipped_counts: BTreeMap<String, u64>,
    /// All of them, but for rows of a table past the first 100,000 that name no file, which one entry counts.
    pub skipped: Vec<Skipped>,
    /// What may not be as the user expects.
    pub warnings: Vec<Warning>,
}

/// One sample of a source.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Example {
    /// Its split.
    pub split: String,
    /// Its key.
    pub key: String,
    /// The names of its classes.
    pub classes: Vec<String>,
    /// Its files, the image first.
    pub files: Vec<String>,
    /// The fields that are made of a table's row or of annotations.
    pub made_fields: Vec<String>,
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
    /// How many JPEGs `--tile-jpeg` had to store as they were.
    pub untiled_samples: u64,
}

impl Report {
    /// The report of a run that has not changed the dataset so far.
    pub(crate) fn begin(manifest: &Manifest, source: &Source, options: &Options) -> Self {
        let mut examples = Vec::new();
        for Split { name, samples } in &source.splits {
            let count = EXAMPLES.div_ceil(source.splits.len()).min(samples.len());
            examples.extend(
                (0..count)
                    .map(|at| samples.get(at * samples.len() / count))
                    .map(|sample| Example {
                        split: name.clone(),
                        key: sample.key.clone(),
                        classes: sample
                            .labels
                            .iter()
                            .map(|&id| source.classes[id as usize].clone())
                            .collect(),
                        files: sample
                            .files
                            .iter()
                            .map(|file| printable(&file.path))
                            .collect(),
                        made_fields: sample.made.iter().map(|made| made.name.into()).collect(),
                    }),
            );
        }
        Self {
            summary: manifest.into(),
            dry_run: options.dry_run,
            plan_only: options.plan_only,
            part: options.part.map(|part| part.to_string()),
            unchanged: false,
            layout: source.layout.into(),
            description: source.description.clone(),
            examples,
            packed: Packed::default(),
            present_samples: 0,
            resumed_shards: 0,
            repaired: Vec::new(),
            skipped_counts: BTreeMap::new(),
            skipped: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub(crate) fn unchanged(self, source: Source) -> Self {
        Self {
            unchanged: true,
            ..self.with_remarks(source)
        }
    }

    /// For a run that has added the manifest's last generation.
    pub(crate) fn conclude(self, manifest: &Manifest, source: Source, tally: &Tally) -> Self {
        let (mut report, newest) = (
            self.with_remarks(source),
            manifest.generations.last().map(|last| last.number),
        );
        report.summary = manifest.into();
        for (name, split) in &manifest.splits {
            for segment in split
                .segments
                .iter()
                .filter(|segment| Some(segment.generation) == newest)
            {
                report.packed.splits.push(name.clone());
                report.packed.samples += segment.samples();
                report.packed.shards += segment.shards.len();
                report.packed.bytes += segment.shards.iter().map(|shard| shard.bytes).sum::<u64>();
            }
        }
        if let Cases {
            count: count @ 1..,
            first,
            ..
        } = &tally.misnamed
        {
            let message = format!(
                "{count} of the images, such as {first}, are in another format than their extension says; \
                 they are packed unchanged, as the field of their true format"
            );
            report
                .warnings
                .push(new_warning("wrong-extension", message));
        }
        if let Cases {
            count: count @ 1..,
            first,
            ..
        } = &tally.irregular
        {
            let message = format!(
                "{count} of the images, such as {first}, decode but not cleanly; `validate --decode` lists them"
            );
            report
                .warnings
                .push(new_warning("irregular-image", message));
        }
        if let Cases {
            count: count @ 1..,
            first,
            ..
        } = &tally.untiled
        {
            let message = format!(
                "{count} of the JPEGs, such as {first}, cannot be tiled without loss and are stored as they were; \
                 they are irregular or hold several pictures"
            );
            report.packed.untiled_samples = *count;
            report.warnings.push(new_warning("untiled-jpeg", message));
        }
        if manifest
            .segments()
            .flat_map(|segment| &segment.shards)
            .any(|shard| shard.compression != Compression::None)
        {
            report
                .warnings
                .extend(readers::about_zstd(report.packed.bytes, tally.plain_bytes));
        } else if report.summary.format == ShardFormat::Tar {
            report
                .warnings
                .extend(readers::warnings(&manifest.splits, tally));
        }
        report
    }

    pub(crate) fn with_remarks(mut self, mut source: Source) -> Self {
        self.skipped = skipped(&mut source.skipped);
        self.skipped
            .iter()
            .for_each(|skip| *self.skipped_counts.entry(skip.code.clone()).or_default() += 1);
        count_unlisted_rows(&mut self.skipped_counts, &source);
        self.warnings = source.warnings;
        self
    }
}

pub(crate) fn count_unlisted_rows(counts: &mut BTreeMap<String, u64>, source: &Source) {
    if let Some(count) = counts.get_mut(SkipKind::BadRow.code()) {
        *count += source.unlisted_bad_rows;
    }
}

pub(crate) fn skipped(skips: &mut [Skip]) -> Vec<Skipped> {
    skips.sort_by(|a, b| a.path.cmp(&b.path));
    let record = |skip: &Skip| {
        new_skipped(
            String::from_utf8(skip.path.clone()).unwrap_or_else(|_| printable(&skip.path)),
            skip.kind.code().into(),
            skip.reason.clone(),
        )
    };
    skips.iter().map(record).collect()
}
