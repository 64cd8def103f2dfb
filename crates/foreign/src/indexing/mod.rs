//! Joins the scans of all shards into the manifest and the indexes that describe them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::sync::Mutex;

use serde_json::Map;
use shardpack_format::index::{Builder, Layout};
use shardpack_format::manifest::{Generation, IndexFile, Manifest, Segment, Shard, Split};
use shardpack_format::{Compression, ShardFormat, limits, names};
use shardpack_reader_core::Catalog;
use shardpack_runtime::limits::cores;
use shardpack_runtime::{Progress, Result, Unit, lock, parallel_map};
use shardpack_storage::{Store, StoreExt};

use crate::entry_point_finder::EntryPointFinder;
use crate::file_kind::FileKind;
use crate::labels::{ClassNames, number_names};
use crate::naming::initial_names;
use crate::scan::{Scan, Scanner};
use crate::shards::{ShardFile, Shards, total_bytes};
use crate::{Problem, duplicates};

/// Across a network, so many shards are read at once even with fewer cores.
const MIN_REMOTE_THREADS: usize = 4;

/// How to index.
#[derive(Debug, Clone, Default)]
pub struct IndexingOptions {
    /// Give each sample its shard's name and its number there for a key.
    pub number_keys: bool,
    /// Find the entry points of JPEGs.
    pub entry_points: bool,
    /// The number of the generation, which the indexes' names have.
    pub generation: u32,
}

/// Shards as a dataset, less those that are damaged.
pub struct IndexedShards {
    /// Where the shards lie.
    pub store: Store,
    /// It is not sealed.
    pub manifest: Manifest,
    /// By path.
    pub indexes: BTreeMap<String, Layout>,
    /// All that is wrong with the shards.
    pub problems: Vec<Problem>,
}

impl IndexedShards {
    /// The dataset, to be read like any other.
    pub fn catalog(&self) -> Result<Catalog> {
        let mut indexes = BTreeMap::new();
        for (path, layout) in &self.indexes {
            indexes.insert(path.clone(), layout.to_bytes()?.into());
        }
        Ok(Catalog::in_memory(
            &self.store,
            self.manifest.clone(),
            indexes,
        ))
    }
}

/// Reads every byte of the shards. Damage is a [`Problem`]; only a failure of the storage is an
/// error.
pub fn index_shards(
    shards: Shards,
    options: &IndexingOptions,
    progress: &dyn Progress,
) -> Result<IndexedShards> {
    let Shards {
        store,
        files,
        mut problems,
        classes,
    } = shards;
    let format = majority_format(&files);
    let files = keep_indexable(files, format, &mut problems);

    progress.begin("indexing", Unit::Bytes(total_bytes(&files)));
    let field_names = Mutex::new(initial_names(&store, &files, format));
    let mut scanner = Scanner {
        store: &store,
        format,
        field_names: &field_names,
        number_keys: options.number_keys,
        finder: options.entry_points.then(EntryPointFinder::default),
        label_ids: BTreeMap::new(),
        progress,
    };
    let min_threads = if store.is_remote() {
        MIN_REMOTE_THREADS
    } else {
        1
    };
    let threads = cores().max(min_threads);
    let to_scan: Vec<&ShardFile> = files.iter().collect();
    let mut scans = parallel_map(&to_scan, threads, |&file| scanner.scan(file))?;
    // A name's label is its place among all names, so shards that have names are read twice.
    let names = BTreeSet::from_iter(scans.iter().flat_map(|scan| scan.label_names.clone()));
    let has_numbers = scans.iter().any(|scan| scan.classes.min_label().is_some());
    if !has_numbers && (1..=limits::CLASSES).contains(&names.len()) {
        scanner.label_ids = number_names(names);
        progress.begin("labelling", Unit::Bytes(total_bytes(&files)));
        scans = parallel_map(&to_scan, threads, |&file| scanner.scan(file))?;
    }
    let fields = lock(&field_names).to_map();

    let mut manifest = Manifest::default();
    let mut found_classes = ClassNames::default();
    let mut splits: BTreeMap<&str, Vec<Scan<'_>>> = BTreeMap::new();
    for mut scan in scans {
        problems.append(&mut scan.problems);
        found_classes.merge(std::mem::take(&mut scan.classes));
        manifest.multi_label |= scan.has_label_lists;
        if !scan.samples.is_empty() {
            splits.entry(&scan.file.split).or_default().push(scan);
        }
    }

    let mut indexes = BTreeMap::new();
    for (name, scans) in splits {
        problems.extend(duplicates::find(&scans));
        let shards = scans
            .iter()
            .map(|scan| shard_record(scan, format))
            .collect();
        let (index, layout) = build_index(names::index(name, options.generation), scans)?;
        indexes.insert(index.path.clone(), layout);
        let segments = vec![Segment {
            generation: options.generation,
            mixed: false,
            index,
            shards,
            fields: fields.clone(),
        }];
        manifest.splits.insert(name.into(), Split { segments });
    }

    if classes.is_empty()
        && found_classes.min_label() == Some(1)
        && let Some(file) = files.first()
    {
        let message = "the labels start at 1, and are kept so; the class 0 has no samples";
        problems.push(Problem::warning("labels-from-one", &file.path, message));
    }
    // The names that the files give come first. Labels beyond those still need one.
    let further_classes = found_classes.list().into_iter().skip(classes.len());
    manifest.classes = classes;
    manifest.classes.extend(further_classes);
    manifest.generations.push(generation(options));
    Ok(IndexedShards {
        store,
        manifest,
        indexes,
        problems,
    })
}

fn majority_format(files: &[ShardFile]) -> ShardFormat {
    let count = |format| {
        let kind = FileKind::Plain(format);
        files.iter().filter(|file| file.kind == kind).count()
    };
    if count(ShardFormat::TfRecord) > count(ShardFormat::Tar) {
        ShardFormat::TfRecord
    } else {
        ShardFormat::Tar
    }
}

/// The files that can be indexed where they lie. The others become problems.
fn keep_indexable(
    files: Vec<ShardFile>,
    format: ShardFormat,
    problems: &mut Vec<Problem>,
) -> Vec<ShardFile> {
    const CONVERT: &str = "`shardpack convert` takes it";
    let mut indexable = Vec::new();
    for file in files {
        match file.kind {
            FileKind::Plain(found) if found == format => indexable.push(file),
            FileKind::Plain(found) => {
                let cause = format!("it is {found}, and the others are {format}");
                let problem = Problem::error("other-format", &file.path, cause);
                problems.push(problem.remedy("give each format a folder of its own"));
            }
            FileKind::Compressed(deflation) => {
                let name = format!("{deflation:?}").to_lowercase();
                let cause = format!("it is compressed with {name}, so it cannot be read at random");
                problems.push(Problem::error("compressed", &file.path, cause).remedy(CONVERT));
            }
            FileKind::Parquet => {
                let cause = "it is Parquet, so it cannot be indexed in place";
                problems.push(Problem::error("compressed", &file.path, cause).remedy(CONVERT));
            }
        }
    }
    indexable
}

fn shard_record(scan: &Scan<'_>, format: ShardFormat) -> Shard {
    Shard {
        path: scan.file.path.clone(),
        format,
        compression: Compression::None,
        owned: false,
        samples: scan.index.samples(),
        bytes: scan.file.bytes,
        blake3: scan.blake3.clone(),
    }
}

/// The manifest's record of one split's index, and that index.
fn build_index(path: String, scans: Vec<Scan<'_>>) -> Result<(IndexFile, Layout)> {
    let mut builder = Builder::default();
    for scan in scans {
        builder.append(scan.index, 0);
    }
    let layout = builder.finish()?;
    let mut hasher = blake3::Hasher::new();
    layout.write(|bytes| hasher.write_all(bytes))?;
    let record = layout.record(path, hasher.count(), hasher.finalize().to_string());
    Ok((record, layout))
}

fn generation(options: &IndexingOptions) -> Generation {
    let mut recorded = Map::new();
    recorded.insert("index".into(), true.into());
    recorded.insert("number_keys".into(), options.number_keys.into());
    let mut generation = Generation {
        number: options.generation,
        options: recorded,
        ..Generation::default()
    };
    if options.entry_points {
        generation.set_has_entry_points();
    }
    generation
}

#[cfg(test)]
mod tests;
