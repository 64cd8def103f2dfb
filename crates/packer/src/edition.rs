//! One change to a dataset: what stays of it, how the new samples are stored, and the manifest that results.

use std::collections::{BTreeMap, HashMap};

use shardpack_format::index::{Builder, Layout};
use shardpack_format::manifest::{
    Compression, Generation, IndexFile, Manifest, Segment, Shard, Skipped,
};
use shardpack_format::names::Series;
use shardpack_format::{ShardFormat, limits, names};
use shardpack_runtime::{Error, ErrorExt, Result};
use shardpack_source::Source;

use crate::destination::output::{Output, Written};
use crate::destination::{Destination, NewFile, Outcome, Run};
use crate::options::Mode;
use crate::shard::piece::{Shards, Style};
use crate::{Options, report};

/// The manifest is read whenever a dataset opens, so it names only so many skips of each kind.
const MAX_SKIPS_NAMED: u64 = 1000;

/// What a run is about to write.
pub(crate) struct Wish<'a> {
    pub(crate) mode: Mode,
    pub(crate) splits: &'a [&'a str],
    /// By default that of the shards that stay.
    pub(crate) format: Option<ShardFormat>,
    /// Without it, the shards are compressed only if those that stay are.
    pub(crate) zstd: bool,
    pub(crate) multi_label: bool,
    pub(crate) mixed: bool,
}

impl<'a> Wish<'a> {
    pub(crate) fn new(options: &Options, splits: &'a [&'a str], multi_label: bool) -> Self {
        let (format, zstd, mixed) = (options.format, options.zstd, !options.no_shuffle);
        Self {
            mode: options.mode(),
            splits,
            format,
            zstd,
            multi_label,
            mixed,
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Edition {
    /// What stays, but for its classes.
    pub(crate) kept: Manifest,
    pub(crate) style: Style,
    /// The record of this run.
    pub(crate) generation: Generation,
    mixed: bool,
    /// For each split, the number of its first new shard, unless a run that has not committed has used it.
    first_numbers: BTreeMap<String, u32>,
}

impl Edition {
    pub(crate) fn new(destination: &Destination, wish: &Wish<'_>) -> Result<Self> {
        let existing = &destination.manifest;
        let mut kept = if wish.mode == Mode::ReplaceAll {
            Manifest::default()
        } else {
            existing.clone()
        };
        kept.splits
            .retain(|name, _| wish.mode != Mode::ReplaceSplits || !wish.splits.contains(&&**name));
        if kept.splits.is_empty() {
            kept = Manifest::default();
        }
        let segments = || kept.splits.values().flat_map(|split| &split.segments);
        let in_use: Vec<u32> = segments().map(|segment| segment.generation).collect();
        let shard = segments().flat_map(|segment| &segment.shards).next();
        let format = wish
            .format
            .or(shard.map(|shard| shard.format))
            .unwrap_or_default();
        if let Some(shard) = shard.filter(|shard| shard.format != format) {
            return Err(destination.refuse(
                format!("it holds {} shards", shard.format),
                "leave out --format, or choose another folder",
            ));
        }
        let compression = shard.map_or(
            if wish.zstd {
                Compression::Zstd
            } else {
                Compression::None
            },
            |shard| shard.compression,
        );
        if wish.zstd && format == ShardFormat::TfRecord {
            return Err(Error::usage(
                "--zstd cannot go with TFRecord, since TensorFlow has no zstd",
            )
            .remedy("leave out one of the two"));
        } else if wish.zstd && compression == Compression::None {
            return Err(destination.refuse(
                "its shards are not compressed".into(),
                "leave out --zstd, or choose another folder",
            ));
        } else if kept.shard_location.is_some() {
            return Err(destination.refuse(
                "it is an index of shards that lie elsewhere".into(),
                "choose another folder",
            ));
        }
        if wish.multi_label && !kept.multi_label && !kept.classes.is_empty() {
            return Err(destination.refuse(
                "its samples have one label each, and these have lists".into(),
                "pack them all together, with --overwrite",
            ));
        }
        kept.generations
            .retain(|generation| in_use.contains(&generation.number));

        let used = destination.used();
        let after = |series| used.last(&series).map(|last| last.saturating_add(1));
        let first_number = |&split: &&str| {
            (
                split.into(),
                after(Series::Shards(split.into())).unwrap_or(0),
            )
        };
        let first_numbers = wish.splits.iter().map(first_number).collect();
        let later = wish
            .splits
            .iter()
            .filter_map(|&split| after(Series::Indexes(split.into())));
        let number = later
            .chain(
                existing
                    .generations
                    .last()
                    .map(|last| last.number.saturating_add(1)),
            )
            .max()
            .unwrap_or(1);
        let style = Style {
            format,
            compression,
            classes: kept.classes.clone(),
            multi_label: wish.multi_label || kept.multi_label,
        };
        Ok(Self {
            kept,
            style,
            generation: Generation {
                number,
                ..Generation::default()
            },
            mixed: wish.mixed,
            first_numbers,
        })
    }

    /// Puts new classes after the dataset's, and returns the id of each. Classes that are `numbered`
    /// keep their numbers.
    pub(crate) fn add_classes(&mut self, names: &[String], numbered: bool) -> Result<Vec<u32>> {
        let classes = &mut self.style.classes;
        let ids = if numbered {
            classes.extend(names.iter().skip(classes.len()).cloned());
            (0..names.len() as u32).collect()
        } else {
            let mut known: HashMap<String, u32> = classes.iter().cloned().zip(0..).collect();
            let id = |name: &String| {
                *known.entry(name.clone()).or_insert_with(|| {
                    classes.push(name.clone());
                    classes.len() as u32 - 1
                })
            };
            names.iter().map(id).collect()
        };
        if classes.len() > limits::CLASSES {
            let cause = format!(
                "there are {} classes, more than the limit of {}",
                classes.len(),
                limits::CLASSES
            );
            return Err(Error::data(cause).remedy("if they are not classes, pass --no-labels"));
        }
        Ok(ids)
    }

    /// The name of a split's new shard, counted from 0.
    pub(crate) fn shard_path(&self, split: &str, at: usize) -> String {
        names::shard(
            split,
            self.first_numbers[split].saturating_add(at as u32),
            self.style.format,
            self.style.compression,
        )
    }

    pub(crate) fn index_path(&self, split: &str) -> String {
        names::index(split, self.generation.number)
    }

    /// Records what was left out of a source.
    pub(crate) fn record_skips(&mut self, source: &mut Source) {
        let skipped = report::skipped(&mut source.skipped);
        let counts = &mut self.generation.skipped_counts;
        counts.clear();
        let is_named = |skip: &&Skipped| {
            let count = counts.entry(skip.code.clone()).or_insert(0);
            *count += 1;
            *count <= MAX_SKIPS_NAMED
        };
        self.generation.skipped = skipped.iter().filter(is_named).cloned().collect();
        report::count_unlisted_rows(counts, source);
    }

    /// Writes each split's index, and drafts the manifest.
    pub(crate) fn conclude(&self, splits: Vec<(String, Shards)>, run: &Run) -> Result<Outcome> {
        let (mut segments, mut files) = (Vec::new(), Vec::new());
        for (split, built) in splits {
            let (mut index, mut shards) = (Builder::default(), Vec::new());
            // A shard of nothing but bad files was not written.
            for (file, contents) in built.into_iter().filter(|(_, its)| its.index.samples() > 0) {
                shards.push(self.shard(&file, contents.index.samples()));
                index.append(contents.index, 0);
                files.push(file);
            }
            if !shards.is_empty() {
                let layout = index.finish();
                let file = write_index(
                    run,
                    NewFile::new(&self.index_path(&split), index_digest(&layout)),
                    &layout,
                )?;
                segments.push((split, index_record(&file, &layout), shards));
                files.push(file);
            }
        }
        Ok(Outcome {
            manifest: self.manifest(segments),
            sealed: None,
            files,
        })
    }

    /// The manifest with these new segments, not yet sealed.
    pub(crate) fn manifest(&self, segments: Vec<(String, IndexFile, Vec<Shard>)>) -> Manifest {
        let Style {
            classes,
            multi_label,
            ..
        } = self.style.clone();
        let mut manifest = Manifest {
            classes,
            multi_label,
            fingerprint: String::new(),
            ..self.kept.clone()
        };
        manifest.generations.push(self.generation.clone());
        for (split, index, shards) in segments {
            let segment = Segment {
                generation: self.generation.number,
                mixed: self.mixed,
                index,
                shards,
                fields: BTreeMap::new(),
            };
            manifest
                .splits
                .entry(split)
                .or_default()
                .segments
                .push(segment);
        }
        manifest
    }

    pub(crate) fn shard(&self, file: &Written, samples: u64) -> Shard {
        let Written {
            path,
            bytes,
            blake3,
            ..
        } = file.clone();
        Shard {
            path,
            format: self.style.format,
            compression: self.style.compression,
            owned: true,
            samples,
            bytes,
            blake3,
        }
    }
}

pub(crate) fn write_index(run: &Run, file: NewFile, layout: &Layout) -> Result<Written> {
    let target = run.prepare_one(file)?;
    let (written, ()) = run.write(&target, |output| layout.write(|bytes| output.write(bytes)))?;
    Ok(written)
}

/// An index's head has the checksums of all its pages.
pub(crate) fn index_digest(layout: &Layout) -> String {
    blake3::hash(layout.head()).to_string()
}

/// The record that an index would have at `path`. It writes nothing.
pub(crate) fn describe_index(path: &str, layout: &Layout) -> Result<IndexFile> {
    let mut output = Output::default();
    layout.write(|bytes| output.write(bytes))?;
    let file = Written {
        path: path.into(),
        ..output.finish()?
    };
    Ok(index_record(&file, layout))
}

fn index_record(file: &Written, layout: &Layout) -> IndexFile {
    IndexFile::new(
        file.path.clone(),
        file.bytes,
        file.blake3.clone(),
        layout.head(),
    )
}
