//! Joins the scans of all shards into the manifest and the indexes that describe them.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;
use shardpack_format::index::Builder;
use shardpack_format::manifest::{Generation, IndexFile, Manifest, Segment, Shard};
use shardpack_format::{Compression, ShardFormat, names};
use shardpack_reader_core::Catalog;
use shardpack_runtime::limits::cores;
use shardpack_runtime::{Progress, Result, Unit, parallel_map};
use shardpack_storage::{Store, StoreExt};

use crate::find::{Kind, ShardFile};
use crate::meaning::ClassNames;
use crate::scan::{Scan, first_names, scan};
use crate::{Problem, Shards, clashes};

/// How to survey.
#[derive(Debug, Clone, Default)]
pub struct SurveyOptions {
    /// Give each sample its shard's name and its number there for a key.
    pub number_keys: bool,
    /// The number of the generation, which the indexes' names have.
    pub generation: u32,
}

/// Shards as a dataset, less those that are damaged.
pub struct Survey {
    /// Where the shards lie.
    pub store: Store,
    /// It is not sealed.
    pub manifest: Manifest,
    /// By path.
    pub indexes: BTreeMap<String, Bytes>,
    /// All that is wrong with the shards.
    pub problems: Vec<Problem>,
}

impl Survey {
    /// The dataset, to be read like any other.
    pub fn catalog(&self) -> Catalog {
        Catalog::in_memory(&self.store, self.manifest.clone(), self.indexes.clone())
    }
}

/// Reads every byte of the shards. Damage is a [`Problem`]; only a failure of the storage is an error.
pub fn survey(
    Shards {
        store,
        files,
        mut problems,
        classes,
    }: Shards,
    options: &SurveyOptions,
    progress: &dyn Progress,
) -> Result<Survey> {
    let (files, format) = usable(files, &mut problems);
    progress.begin(
        "indexing",
        Unit::Bytes(files.iter().map(|file| file.bytes).sum()),
    );
    let names = Mutex::new(first_names(&store, &files, format));
    let threads = cores().max(if store.is_remote() { 4 } else { 1 });
    let scans = parallel_map(&files, threads, |file| {
        scan(&store, file, format, &names, options.number_keys, progress)
    })?;
    let fields = names
        .into_inner()
        .unwrap_or_else(PoisonError::into_inner)
        .to_map();
    let (mut manifest, mut indexes, mut found_classes) =
        (Manifest::default(), BTreeMap::new(), ClassNames::default());
    let mut splits: BTreeMap<&str, Vec<(&ShardFile, Scan)>> = BTreeMap::new();
    for (file, mut scan) in files.iter().zip(scans) {
        problems.append(&mut scan.problems);
        found_classes.merge(std::mem::take(&mut scan.classes));
        manifest.multi_label |= scan.has_lists;
        if !scan.keys.is_empty() {
            splits.entry(&file.split).or_default().push((file, scan));
        }
    }
    for (split, scans) in splits {
        problems.extend(clashes::find(&scans));
        let (mut index, mut shards) = (Builder::default(), Vec::new());
        for (
            ShardFile { path, bytes, .. },
            Scan {
                index: part,
                blake3,
                ..
            },
        ) in scans
        {
            shards.push(Shard {
                path: path.clone(),
                format,
                compression: Compression::None,
                owned: false,
                samples: part.samples(),
                bytes: *bytes,
                blake3,
            });
            index.append(part, 0);
        }
        let layout = index.finish();
        let (path, file) = (names::index(split, options.generation), layout.to_bytes());
        let index = IndexFile::new(
            path,
            file.len() as u64,
            blake3::hash(&file).to_string(),
            layout.head(),
        );
        indexes.insert(index.path.clone(), file.into());
        let segment = Segment {
            generation: options.generation,
            mixed: false,
            index,
            shards,
            fields: fields.clone(),
        };
        manifest
            .splits
            .entry(split.into())
            .or_default()
            .segments
            .push(segment);
    }
    if let Some(file) = files
        .first()
        .filter(|_| found_classes.least() == Some(1) && classes.is_empty())
    {
        problems.push(Problem::warning(
            "labels-from-one",
            &file.path,
            "the labels start at 1, and are kept so; the class 0 has no samples",
        ));
    }
    manifest.classes = found_classes.list();
    manifest
        .classes
        .splice(..classes.len().min(manifest.classes.len()), classes);
    let recorded = serde_json::json!({"index": true, "number_keys": options.number_keys})
        .as_object()
        .cloned()
        .unwrap_or_default();
    manifest.generations.push(Generation {
        number: options.generation,
        options: recorded,
        ..Generation::default()
    });
    Ok(Survey {
        store,
        manifest,
        indexes,
        problems,
    })
}

/// The files that can be indexed where they lie, and their format, which is that of most.
fn usable(mut files: Vec<ShardFile>, problems: &mut Vec<Problem>) -> (Vec<ShardFile>, ShardFormat) {
    let count = |format| {
        files
            .iter()
            .filter(|file| file.kind == Kind::Plain(format))
            .count()
    };
    let format = if count(ShardFormat::TfRecord) > count(ShardFormat::Tar) {
        ShardFormat::TfRecord
    } else {
        ShardFormat::Tar
    };
    files.retain(|file| {
        let (code, message) = match file.kind {
            Kind::Plain(found) if found == format => return true,
            Kind::Plain(found) => (
                "other-format",
                format!("it is {found}, and the others are {format}; give each format a folder of its own"),
            ),
            Kind::Compressed(way) => (
                "compressed",
                format!(
                    "it is compressed with {}, so it cannot be read at random; `shardpack convert` takes it",
                    format!("{way:?}").to_lowercase()
                ),
            ),
            Kind::Parquet => (
                "compressed",
                "it is Parquet, so it cannot be indexed in place; `shardpack convert` takes it".into(),
            ),
        };
        problems.push(Problem::error(code, &file.path, message));
        false
    });
    (files, format)
}

#[cfg(test)]
mod tests;
