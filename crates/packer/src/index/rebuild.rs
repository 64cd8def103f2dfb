//! Makes the lost or damaged indexes of one of our datasets again, from its shards.
//!
//! Only the index had the source's paths. Where the likely ones give the hash that the manifest
//! has, the dataset is as it was. Otherwise it gets an index without them, and so a new
//! fingerprint.

use serde_json::Map;
use shardpack_foreign::{EntryPointFinder, EntryPointSearch, Extent, walk};
use shardpack_format::foreign::{self, Feature};
use shardpack_format::index::{
    Builder, Entry, EntryPoints, Hashes, Layout, Original, Row, SourceFile,
};
use shardpack_format::manifest::{Generation, IndexFile, Segment, Shard};
use shardpack_format::{
    Field, LABEL_FIELD, ShardFormat, ShardFormatExt, image_field, names, own_key,
};
use shardpack_runtime::limits::cores;
use shardpack_runtime::{Error, ErrorExt, Progress, Result, Unit, parallel_map};
use shardpack_source::{Warning, new_warning};
use shardpack_storage::{Store, StoreExt};

use super::indexed::Indexed;
use crate::destination::claim::Job;
use crate::destination::output::has_content;
use crate::destination::{Destination, NewFile, Outcome};
use crate::index_file;
use crate::shard::piece::{image_row, is_label_field};

pub(super) fn rebuild(
    destination: &Destination,
    job: Job,
    progress: &dyn Progress,
) -> Result<Indexed> {
    let store = &destination.store;
    let mut manifest = destination.manifest.clone();
    let mut next_number = destination.next_generation();
    let mut indexes = Vec::new();
    let mut generations = Vec::new();
    let mut warnings = Vec::new();
    for (name, split) in &mut manifest.splits {
        for segment in &mut split.segments {
            let index = &segment.index;
            if has_content(store, &index.path, index.bytes, &index.blake3)? {
                continue;
            }
            let has_entry_points = destination.manifest.has_entry_points_in(segment);
            let finder = has_entry_points.then(EntryPointFinder::default);
            let candidates = scan_segment(store, name, segment, finder.as_ref(), progress)?;
            let (layout, is_restored) = candidates.choose(index)?;
            if !is_restored {
                segment.index = index_file::describe(&names::index(name, next_number), &layout)?;
                generations.push(index_generation(next_number));
                warnings.push(no_source_paths(name));
                next_number += 1;
            }
            let file = NewFile {
                is_fixed: is_restored,
                ..NewFile::new(&segment.index.path, &segment.index.blake3)
            };
            indexes.push((file, layout));
        }
    }
    let written: Vec<String> = indexes.iter().map(|(file, _)| file.path.clone()).collect();
    if written.is_empty() {
        destination.keep()?;
        return Ok(Indexed::new(&manifest, store, written, warnings));
    }

    let run = destination.claim(Some(job), &written)?;
    let mut files = Vec::new();
    for (file, layout) in indexes {
        files.push(run.end_if_failed(index_file::write(&run, file, &layout))?);
    }
    let sealed = match destination.catalog() {
        Some(catalog) if generations.is_empty() => Some(catalog.manifest_bytes().to_vec()),
        _ => None,
    };
    manifest.generations.extend(generations);
    let outcome = Outcome {
        manifest,
        sealed,
        files,
    };
    let manifest = destination.commit(&run, outcome)?;
    Ok(Indexed::new(&manifest, store, written, warnings))
}

fn index_generation(number: u32) -> Generation {
    let mut options = Map::new();
    options.insert("index".into(), true.into());
    Generation {
        number,
        options,
        ..Generation::default()
    }
}

fn no_source_paths(split: &str) -> Warning {
    let message = format!(
        "the new index of {split} lacks the source's paths, and has very long keys only in short; \
         `pack --repair` would have restored both"
    );
    new_warning("no-source-paths", message)
}

fn scan_segment(
    store: &Store,
    split: &str,
    segment: &Segment,
    finder: Option<&EntryPointFinder>,
    progress: &dyn Progress,
) -> Result<Candidates> {
    let bytes = segment.shards.iter().map(|shard| shard.bytes).sum();
    progress.begin("indexing", Unit::Bytes(bytes));
    // This waits for storage, but hashes every byte too, so more threads would gain little.
    let parts = parallel_map(&segment.shards, cores(), |shard| {
        scan_shard(store, split, shard, finder, progress)
    })?;
    let mut whole = Candidates::default();
    for part in parts {
        whole.append(part);
    }
    Ok(whole)
}

fn scan_shard(
    store: &Store,
    split: &str,
    shard: &Shard,
    finder: Option<&EntryPointFinder>,
    progress: &dyn Progress,
) -> Result<Candidates> {
    let damaged = |cause: &str| {
        Error::data(cause)
            .at(store.describe(&shard.path))
            .remedy("restore it from a good copy, or run `pack --repair`")
    };
    if !shard.owned {
        return Err(Error::usage("the dataset has both our shards and others'")
            .at(store.to_string())
            .remedy("remove its manifest and indexes, and run this again"));
    }
    if store.size(&shard.path)? != Some(shard.bytes) {
        return Err(damaged("it is missing or cut"));
    }
    let mut candidates = Candidates::default();
    let mut search = finder.map(EntryPointFinder::begin);
    let visit = |extent: Extent<'_>| {
        let offset = extent.offset;
        let malformed = || damaged(&format!("at offset {offset}: a sample is malformed"));
        let added = candidates.add(split, shard, &extent, search.as_mut());
        added.ok_or_else(malformed)?
    };
    let walked = walk(
        store,
        (&shard.path, shard.bytes),
        (shard.format, shard.compression),
        progress,
        visit,
    )?;
    if walked.blake3 != shard.blake3 {
        return Err(damaged("it does not have the hash that the manifest has"));
    }
    if let Some(search) = search {
        candidates.entry_points = search.finish()?;
    }
    Ok(candidates)
}

/// One index for each guess at the source's paths.
#[derive(Default)]
struct Candidates {
    /// With the paths as the keys have them.
    as_keys: Builder,
    /// With those paths below the split's folder.
    below_split: Builder,
    without_paths: Builder,
    /// They are the same for each.
    entry_points: EntryPoints,
}

impl Candidates {
    /// `None` if the sample is malformed.
    fn add(
        &mut self,
        split: &str,
        shard: &Shard,
        extent: &Extent<'_>,
        search: Option<&mut EntryPointSearch<'_>>,
    ) -> Option<Result<()>> {
        let plain = shard.compression.decompress(extent.bytes).ok()?;
        let plain = plain.as_deref().unwrap_or(extent.bytes);
        let fields = shard.format.fields(plain).ok()?;
        let key = read_key(shard.format, plain)?;
        let labels = read_labels(&fields)?;

        // A source lists the image first.
        let is_file = |field: &&Field<'_>| !is_label_field(field.name);
        let mut files: Vec<&Field<'_>> = fields.iter().filter(is_file).collect();
        let mut image = None;
        if let Some(at) = image_field(files.iter().map(|field| field.name)) {
            files[..=at].rotate_right(1);
            image = shardpack_codec::probe(&files[0].data).ok();
        }
        let sources_in = |folder: &str| -> Vec<SourceFile> {
            let source = |field: &&Field<'_>| SourceFile {
                field: field.name.into(),
                path: format!("{folder}{key}.{}", field.name).into(),
                original: Original::Same,
            };
            files.iter().map(source).collect()
        };
        let entry = Entry {
            row: Row::new(extent.offset, extent.bytes),
            key: &key,
            labels: &labels,
            fields: &fields,
            image: image.map(image_row).unwrap_or_default(),
            hashes: Hashes::of(&fields),
            sources: &[],
            entry_points: &[],
        };
        let position = self.without_paths.samples();
        self.without_paths.push(&entry);
        let sources = &sources_in("");
        self.as_keys.push(&Entry { sources, ..entry });
        let sources = &sources_in(&format!("{split}/"));
        self.below_split.push(&Entry { sources, ..entry });
        Some(match (search, files.first()) {
            (Some(search), Some(image)) => search.add(position, &entry.image, &image.data),
            _ => Ok(()),
        })
    }

    fn append(&mut self, later: Self) {
        self.entry_points
            .append(self.as_keys.samples(), later.entry_points);
        self.as_keys.append(later.as_keys, 0);
        self.below_split.append(later.below_split, 0);
        self.without_paths.append(later.without_paths, 0);
    }

    /// The index to write, and whether it is the very one that was lost.
    fn choose(self, lost: &IndexFile) -> Result<(Layout, bool)> {
        let lay_out = |mut candidate: Builder| -> Result<(Layout, bool)> {
            *candidate.entry_points() = self.entry_points.clone();
            let layout = candidate.finish()?;
            let is_lost_one = index_file::describe(&lost.path, &layout)?.blake3 == lost.blake3;
            Ok((layout, is_lost_one))
        };
        for candidate in [self.below_split, self.as_keys] {
            if let restored @ (_, true) = lay_out(candidate)? {
                return Ok(restored);
            }
        }
        lay_out(self.without_paths)
    }
}

fn read_key(format: ShardFormat, extent: &[u8]) -> Option<String> {
    if format == ShardFormat::Tar {
        let stem = extent.split(|&byte| byte == b'.').next()?;
        let stem = str::from_utf8(stem).ok()?;
        return Some(own_key(stem, extent).unwrap_or_else(|| stem.into()));
    }
    let Feature::Bytes(values) = foreign::features(extent).ok()?.remove("key")? else {
        return None;
    };
    str::from_utf8(values.first()?).ok().map(String::from)
}

/// `None` if they are malformed.
fn read_labels(fields: &[Field<'_>]) -> Option<Vec<u32>> {
    let Some(field) = fields.iter().find(|field| is_label_field(field.name)) else {
        return Some(Vec::new());
    };
    if field.name == LABEL_FIELD {
        let label = serde_json::from_slice(&field.data).ok()?;
        return Some(vec![label]);
    }
    serde_json::from_slice(&field.data).ok()
}
