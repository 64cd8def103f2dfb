//! The next manifest of a dataset: what stays of the present one, and the generation being added.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use shardpack_format::manifest::{Compression, Generation, IndexFile, Manifest, Segment, Shard};
use shardpack_format::names::Series;
use shardpack_format::{ShardFormat, index, limits, names};
use shardpack_objects::voc_table;
use shardpack_runtime::{Error, ErrorExt, Result};
use shardpack_source::{Source, Warning, new_warning};

use crate::destination::output::Written;
use crate::destination::{Destination, NewFile, Outcome, Run};
use crate::options::{Mode, Options};
use crate::shard::piece::{Schema, Shards};
use crate::{index_file, report};

/// The manifest is read whenever a dataset opens, so it names only so many skips of each kind.
const MAX_SKIPS_NAMED: u64 = 1000;

pub(crate) const HOW_TO_ADD_ENTRY_POINTS: &str =
    "to give entry points to samples that are packed, run `shardpack index DATASET --entry-points`";

/// What a run is about to write.
pub(crate) struct WriteRequest<'a> {
    pub(crate) mode: Mode,
    pub(crate) splits: &'a [&'a str],
    /// By default that of the shards that stay.
    pub(crate) format: Option<ShardFormat>,
    /// Without it, the shards are compressed only if those that stay are.
    pub(crate) zstd: bool,
    /// Without it, the samples get entry points only if some of those that stay have them.
    pub(crate) entry_points: bool,
    pub(crate) multi_label: bool,
    pub(crate) mixed: bool,
}

impl<'a> WriteRequest<'a> {
    pub(crate) fn new(options: &Options, splits: &'a [&'a str], multi_label: bool) -> Self {
        Self {
            mode: options.mode(),
            splits,
            format: options.format,
            zstd: options.zstd,
            entry_points: options.entry_points,
            multi_label,
            mixed: !options.no_shuffle,
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct ManifestDraft {
    /// What stays, but for its classes.
    pub(crate) kept: Manifest,
    pub(crate) schema: Schema,
    /// The record of this run.
    pub(crate) generation: Generation,
    mixed: bool,
    /// For each split, the number of its first new shard, unless a run that has not committed has
    /// used it.
    first_numbers: BTreeMap<String, u32>,
}

/// What a run adds to one split.
pub(crate) struct NewSegment {
    pub(crate) split: String,
    pub(crate) index: IndexFile,
    pub(crate) shards: Vec<Shard>,
}

impl ManifestDraft {
    pub(crate) fn new(destination: &Destination, request: &WriteRequest<'_>) -> Result<Self> {
        let kept = what_stays(&destination.manifest, request);
        let schema = choose_schema(destination, &kept, request)?;

        let used = destination.used();
        let next_in = |series| used.last(&series).map(|last| last.saturating_add(1));
        let last_generation = destination.manifest.generations.last();
        let mut number = last_generation.map_or(1, |last| last.number.saturating_add(1));
        let mut first_numbers = BTreeMap::new();
        for &split in request.splits {
            let first_shard = next_in(Series::Shards(split.into())).unwrap_or(0);
            first_numbers.insert(split.into(), first_shard);
            if let Some(next_index) = next_in(Series::Indexes(split.into())) {
                number = number.max(next_index);
            }
        }
        Ok(Self {
            kept,
            schema,
            generation: Generation {
                number,
                ..Generation::default()
            },
            mixed: request.mixed,
            first_numbers,
        })
    }

    /// Puts new classes after the dataset's, and returns the id of each. Classes that are
    /// `numbered` keep their numbers.
    pub(crate) fn add_classes(&mut self, names: &[String], numbered: bool) -> Result<Vec<u32>> {
        let classes = &mut self.schema.classes;
        let ids = if numbered {
            classes.extend(names.iter().skip(classes.len()).cloned());
            (0..names.len() as u32).collect()
        } else {
            merge_classes(classes, names)
        };
        let count = classes.len();
        let limit = limits::CLASSES;
        if count > limit {
            let cause = format!("there are {count} classes, more than the limit of {limit}");
            return Err(Error::data(cause).remedy("if they are not classes, pass --no-labels"));
        }
        Ok(ids)
    }

    /// The name of a split's new shard, counted from 0.
    pub(crate) fn shard_path(&self, split: &str, at: usize) -> String {
        let number = self.first_numbers[split].saturating_add(at as u32);
        names::shard(split, number, self.schema.format, self.schema.compression)
    }

    pub(crate) fn index_path(&self, split: &str) -> String {
        names::index(split, self.generation.number)
    }

    /// A warning if entry points are asked for, and samples that stay have none.
    pub(crate) fn entry_point_warning(&self, are_asked_for: bool) -> Option<Warning> {
        let kept = &self.kept;
        if !are_asked_for || kept.segments().all(|it| kept.has_entry_points_in(it)) {
            return None;
        }
        let message = format!("only new samples get entry points; {HOW_TO_ADD_ENTRY_POINTS}");
        Some(new_warning("no-entry-points", message))
    }

    /// Records what was left out of a source.
    pub(crate) fn record_skips(&mut self, source: &mut Source) {
        let mut counts = BTreeMap::new();
        let mut named = Vec::new();
        for skip in report::skipped(&mut source.skipped) {
            let count = counts.entry(skip.code.clone()).or_insert(0);
            *count += 1;
            if *count <= MAX_SKIPS_NAMED {
                named.push(skip);
            }
        }
        report::count_unlisted_rows(&mut counts, source);
        self.generation.skipped = named;
        self.generation.skipped_counts = counts;
    }

    /// Writes each split's index, and returns what is then to be committed.
    pub(crate) fn finish(&self, splits: Vec<(String, Shards)>, run: &Run) -> Result<Outcome> {
        let mut segments = Vec::new();
        let mut files = Vec::new();
        let mut voc_names = BTreeSet::new();
        for (split, built) in splits {
            let mut index = index::Builder::default();
            let mut shards = Vec::new();
            for (file, contents) in built {
                voc_names.extend(contents.stats.voc_names);
                // A shard of nothing but bad files was not written.
                if contents.index.samples() > 0 {
                    shards.push(self.shard(&file, contents.index.samples()));
                    index.append(contents.index, 0);
                    files.push(file);
                }
            }
            if shards.is_empty() {
                continue;
            }
            let layout = index.finish()?;
            let new_file = NewFile::new(&self.index_path(&split), index_file::digest(&layout));
            let file = index_file::write(run, new_file, &layout)?;
            let index = index_file::record(&file, &layout);
            segments.push(NewSegment {
                split,
                index,
                shards,
            });
            files.push(file);
        }
        let mut manifest = self.manifest(segments);
        if let Some(generation) = manifest.generations.last_mut()
            && !voc_names.is_empty()
        {
            generation
                .objects
                .get_or_insert_with(|| voc_table(voc_names));
        }
        Ok(Outcome {
            manifest,
            sealed: None,
            files,
        })
    }

    /// The manifest with these new segments, not yet sealed.
    pub(crate) fn manifest(&self, segments: Vec<NewSegment>) -> Manifest {
        let mut manifest = Manifest {
            classes: self.schema.classes.clone(),
            multi_label: self.schema.multi_label,
            fingerprint: String::new(),
            ..self.kept.clone()
        };
        manifest.generations.push(self.generation.clone());
        for new in segments {
            let split = manifest.splits.entry(new.split).or_default();
            split.segments.push(Segment {
                generation: self.generation.number,
                mixed: self.mixed,
                index: new.index,
                shards: new.shards,
                fields: BTreeMap::new(),
            });
        }
        manifest
    }

    /// The manifest's record of a new shard.
    pub(crate) fn shard(&self, file: &Written, samples: u64) -> Shard {
        Shard {
            path: file.path.clone(),
            format: self.schema.format,
            compression: self.schema.compression,
            owned: true,
            samples,
            bytes: file.bytes,
            blake3: file.blake3.clone(),
        }
    }
}

/// Adds the names that `classes` lacks, and returns the position of each name there.
pub(crate) fn merge_classes(classes: &mut Vec<String>, names: &[String]) -> Vec<u32> {
    let mut known: HashMap<String, u32> = classes.iter().cloned().zip(0..).collect();
    let mut ids = Vec::with_capacity(names.len());
    for name in names {
        let id = known.entry(name.clone()).or_insert_with(|| {
            classes.push(name.clone());
            classes.len() as u32 - 1
        });
        ids.push(*id);
    }
    ids
}

/// The manifest less the splits that are to be replaced, and less the generations that only they
/// had.
fn what_stays(existing: &Manifest, request: &WriteRequest<'_>) -> Manifest {
    if request.mode == Mode::ReplaceAll {
        return Manifest::default();
    }
    let mut kept = existing.clone();
    if request.mode == Mode::ReplaceSplits {
        for &split in request.splits {
            kept.splits.remove(split);
            kept.edits.retain(|edit| edit.split != split);
        }
    }
    if kept.splits.is_empty() {
        return Manifest::default();
    }
    let in_use: Vec<u32> = kept.segments().map(|segment| segment.generation).collect();
    kept.generations
        .retain(|generation| in_use.contains(&generation.number));
    kept
}

/// Fails if the new shards cannot go with those that stay.
fn choose_schema(
    destination: &Destination,
    kept: &Manifest,
    request: &WriteRequest<'_>,
) -> Result<Schema> {
    let refuse = |cause: &str, remedy: &str| Err(destination.refuse(cause).remedy(remedy));
    let kept_shard = kept.segments().flat_map(|segment| &segment.shards).next();
    let kept_format = kept_shard.map(|shard| shard.format);
    let format = request.format.or(kept_format).unwrap_or_default();
    let compression = match kept_shard {
        Some(shard) => shard.compression,
        None if request.zstd => Compression::Zstd,
        None => Compression::None,
    };
    if let Some(kept_format) = kept_format
        && kept_format != format
    {
        let cause = format!("it holds {kept_format} shards");
        return refuse(&cause, "leave out --format, or choose another folder");
    }
    if request.zstd && format == ShardFormat::TfRecord {
        let cause = "--zstd cannot go with TFRecord, since TensorFlow has no zstd";
        return Err(Error::usage(cause).remedy("leave out one of the two"));
    }
    if request.zstd && compression == Compression::None {
        let cause = "its shards are not compressed";
        return refuse(cause, "leave out --zstd, or choose another folder");
    }
    if kept.shard_location.is_some() {
        let cause = "it is an index of shards that lie elsewhere";
        return refuse(cause, "choose another folder");
    }
    if request.multi_label && !kept.multi_label && !kept.classes.is_empty() {
        let cause = "its samples have one label each, and these have lists";
        return refuse(cause, "pack them all together, with --overwrite");
    }
    Ok(Schema {
        format,
        compression,
        classes: kept.classes.clone(),
        multi_label: request.multi_label || kept.multi_label,
        entry_points: request.entry_points || kept.has_entry_points(),
    })
}
