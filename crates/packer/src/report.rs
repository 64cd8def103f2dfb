//! What a pack tells its caller.

use std::collections::BTreeMap;

use serde::Serialize;
use shardpack_format::manifest::{Compression, Manifest, Skipped, new_skipped};
use shardpack_format::{ShardFormat, Summary};
use shardpack_runtime::printable;
use shardpack_source::{Sample, Skip, SkipKind, Source, Warning, new_warning};

use crate::options::Options;
use crate::rewrite::Changes;
use crate::shard::stats::{Occurrences, Stats};
use crate::{bad_files, compatibility};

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
    /// What a sync has changed in a dataset that was there.
    pub changes: Option<Changes>,
    /// How many of the source's samples were in the dataset already.
    pub present_samples: u64,
    /// How many of the new shards an earlier run had finished.
    pub resumed_shards: usize,
    /// The files that `--repair` rebuilt, or would in a dry run.
    pub repaired: Vec<String>,
    /// How many files and folders were left out, by the reason's code.
    pub skipped_counts: BTreeMap<String, u64>,
    /// All of them, but for rows of a table past the first 100,000 that name no file, which one
    /// entry counts.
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
        Self {
            summary: manifest.into(),
            dry_run: options.dry_run,
            plan_only: options.plan_only,
            part: options.part.map(|part| part.to_string()),
            unchanged: false,
            layout: source.layout.into(),
            description: source.description.clone(),
            examples: examples(source),
            packed: Packed::default(),
            changes: None,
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
            ..self.with_skips_and_warnings(source)
        }
    }

    /// For a run that has added the manifest's last generation.
    pub(crate) fn finish(self, manifest: &Manifest, source: Source, stats: &Stats) -> Self {
        let mut report = self.with_skips_and_warnings(source);
        report.summary = manifest.into();
        let last = manifest.generations.last().map(|last| last.number);
        report.packed = Packed::of_generation(manifest, last);
        report.packed.untiled_samples = stats.untiled.count;

        let warnings = &mut report.warnings;
        warnings.extend(image_warnings(stats));
        let mut shards = manifest.segments().flat_map(|segment| &segment.shards);
        if shards.any(|shard| shard.compression != Compression::None) {
            let bytes = report.packed.bytes;
            warnings.extend(compatibility::zstd_warnings(bytes, stats.plain_bytes));
        } else if report.summary.format == ShardFormat::Tar {
            warnings.extend(compatibility::tar_warnings(&manifest.splits, stats));
        }
        report
    }

    pub(crate) fn with_skips_and_warnings(mut self, mut source: Source) -> Self {
        self.skipped = skipped(&mut source.skipped);
        for skip in &self.skipped {
            *self.skipped_counts.entry(skip.code.clone()).or_default() += 1;
        }
        count_unlisted_rows(&mut self.skipped_counts, &source);
        self.warnings = source.warnings;
        self
    }
}

impl Example {
    fn new(split: &str, sample: &Sample, classes: &[String]) -> Self {
        let class_name = |&id: &u32| classes[id as usize].clone();
        let paths = sample.files.iter().map(|file| &file.path);
        Self {
            split: split.into(),
            key: sample.key.clone(),
            classes: sample.labels.iter().map(class_name).collect(),
            files: paths.map(printable).collect(),
            made_fields: sample.made.iter().map(|made| made.name.into()).collect(),
        }
    }
}

impl Packed {
    pub(crate) fn of_generation(manifest: &Manifest, number: Option<u32>) -> Self {
        let mut packed = Self::default();
        for (name, split) in &manifest.splits {
            for segment in &split.segments {
                if Some(segment.generation) == number {
                    packed.splits.push(name.clone());
                    packed.samples += segment.samples();
                    packed.shards += segment.shards.len();
                    packed.bytes += segment.shards.iter().map(|shard| shard.bytes).sum::<u64>();
                }
            }
        }
        packed
    }
}

/// A few samples of each split, evenly spaced.
fn examples(source: &Source) -> Vec<Example> {
    let mut examples = Vec::new();
    for split in &source.splits {
        let samples = &split.samples;
        let count = EXAMPLES.div_ceil(source.splits.len()).min(samples.len());
        for at in 0..count {
            let sample = samples.get(at * samples.len() / count);
            examples.push(Example::new(&split.name, &sample, &source.classes));
        }
    }
    examples
}

fn image_warnings(stats: &Stats) -> Vec<Warning> {
    let mut warnings = Vec::new();
    let Occurrences { count, first, .. } = &stats.misnamed;
    if *count > 0 {
        let message = format!(
            "{count} of the images, such as {first}, are in another format than their extension \
             says; they are packed unchanged, as the field of their true format"
        );
        warnings.push(new_warning("wrong-extension", message));
    }
    let Occurrences { count, first, .. } = &stats.irregular;
    if *count > 0 {
        let message = format!(
            "{count} of the images, such as {first}, decode but not cleanly; \
             `validate --decode` lists those that were not rewritten"
        );
        warnings.push(new_warning("irregular-image", message));
    }
    let Occurrences { count, first, .. } = &stats.deep;
    if *count > 0 {
        let message = format!(
            "{count} of the images, such as {first}, have 16 bits a sample or more, which a loader \
             cuts to 8, so that greys above 255 turn white; load them with mode=\"F\" to keep \
             their values"
        );
        warnings.push(new_warning("high-bit-depth", message));
    }
    let Occurrences { count, first, .. } = &stats.narrowed;
    if *count > 0 {
        let message = format!(
            "{count} of the images, such as {first}, were rewritten with fewer bits a sample than \
             their 16 or more, which may have lost values; to keep those, leave out --max-side \
             and --image-format"
        );
        warnings.push(new_warning("reduced-bit-depth", message));
    }
    let Occurrences { count, first, .. } = &stats.untiled;
    if *count > 0 {
        let message = format!(
            "{count} of the JPEGs, such as {first}, cannot be tiled without loss and are stored \
             as they were; they are irregular or hold several pictures"
        );
        warnings.push(new_warning("untiled-jpeg", message));
    }
    warnings
}

pub(crate) fn count_unlisted_rows(counts: &mut BTreeMap<String, u64>, source: &Source) {
    if let Some(count) = counts.get_mut(SkipKind::BadRow.code()) {
        *count += source.unlisted_bad_rows;
    }
}

pub(crate) fn skipped(skips: &mut [Skip]) -> Vec<Skipped> {
    bad_files::sort_by_path(skips);
    let record = |skip: &Skip| {
        let path = String::from_utf8(skip.path.clone()).unwrap_or_else(|_| printable(&skip.path));
        new_skipped(path, skip.kind.code().into(), skip.reason.clone())
    };
    skips.iter().map(record).collect()
}
