//! Gives the samples of one of our datasets entry points. Only its indexes are written again.

use std::ops::Range;

use shardpack_foreign::EntryPointFinder;
use shardpack_format::index::{Builder, Layout};
use shardpack_format::manifest::{Manifest, Segment};
use shardpack_format::names;
use shardpack_reader_core::{Catalog, Dataset, DatasetExt};
use shardpack_runtime::limits::cores;
use shardpack_runtime::{Progress, Result, Unit, interrupt, parallel_map};

use super::indexed::Indexed;
use crate::destination::claim::Job;
use crate::destination::output::Written;
use crate::destination::{Destination, NewFile, Outcome, Run};
use crate::index_file;

/// Shards read at once. Each keeps all cores busy with its images, if it is read quickly enough.
const MAX_OPEN_SHARDS: usize = 4;

/// Finds them all anew, so that wrong ones are replaced too. `earlier` is the report so far.
pub(super) fn add(
    destination: &Destination,
    job: Job,
    earlier: Indexed,
    progress: &dyn Progress,
) -> Result<Indexed> {
    let store = &destination.store;
    let Some(catalog) = destination.catalog() else {
        return Err(destination.refuse("its dataset has gone meanwhile"));
    };
    let mut manifest = destination.manifest.clone();
    for generation in &mut manifest.generations {
        generation.set_has_entry_points();
    }
    let run = destination.claim(Some(job), &[])?;
    let written = write_indexes(destination, catalog, &run, &mut manifest, progress);
    let files = run.end_if_failed(written)?;
    if manifest == destination.manifest {
        run.finish_unchanged()?;
        return Ok(earlier);
    }

    let outcome = Outcome {
        manifest,
        sealed: None,
        files,
    };
    let manifest = destination.commit(&run, outcome)?;
    let mut written = Vec::new();
    for (old, new) in destination.manifest.segments().zip(manifest.segments()) {
        if old.index.blake3 != new.index.blake3 || earlier.written.contains(&new.index.path) {
            written.push(new.index.path.clone());
        }
    }
    Ok(Indexed::new(&manifest, store, written, earlier.warnings))
}

/// Writes those that differ from what is there, and puts them in the manifest.
fn write_indexes(
    destination: &Destination,
    catalog: &Catalog,
    run: &Run,
    manifest: &mut Manifest,
    progress: &dyn Progress,
) -> Result<Vec<Written>> {
    let shards = manifest.segments().flat_map(|segment| &segment.shards);
    progress.begin("indexing", Unit::Bytes(shards.map(|it| it.bytes).sum()));
    let mut used = destination.used();
    let mut files = Vec::new();
    for (name, split) in &mut manifest.splits {
        let dataset = catalog.dataset(Some(name))?;
        let mut first = 0;
        for segment in &mut split.segments {
            let layout = index_with_entry_points(&dataset, first, segment, progress)?;
            first += segment.samples() as usize;
            let same_name = index_file::describe(&segment.index.path, &layout)?;
            if same_name.blake3 == segment.index.blake3 {
                segment.index = same_name;
                continue;
            }
            let path = used.take(&names::index(name, 1));
            let new_file = NewFile::new(&path, index_file::digest(&layout));
            let file = index_file::write(run, new_file, &layout)?;
            segment.index = index_file::record(&file, &layout);
            files.push(file);
        }
    }
    Ok(files)
}

/// `first` is the position of the segment's first sample in its split.
fn index_with_entry_points(
    dataset: &Dataset,
    mut first: usize,
    segment: &Segment,
    progress: &dyn Progress,
) -> Result<Layout> {
    let mut shards = Vec::new();
    for shard in &segment.shards {
        let end = first + shard.samples as usize;
        shards.push(first..end);
        first = end;
    }
    let finder = EntryPointFinder::default();
    let parts = parallel_map(&shards, cores().min(MAX_OPEN_SHARDS), |samples| {
        index_shard(dataset, samples.clone(), &finder, progress)
    })?;
    let mut whole = Builder::default();
    for part in parts {
        whole.append(part, 0);
    }
    Ok(whole.finish()?)
}

fn index_shard(
    dataset: &Dataset,
    samples: Range<usize>,
    finder: &EntryPointFinder,
    progress: &dyn Progress,
) -> Result<Builder> {
    let view = dataset.select(&Vec::from_iter(samples))?;
    let mut entries = Builder::default();
    let mut search = finder.begin();
    for sample in &view {
        interrupt::check()?;
        let sample = sample?;
        let (index, position, _) = view.entry(sample.index())?;
        let image = index.image(position)?;
        if !image.format().is_empty() {
            search.add(entries.samples(), &image, &sample.image()?)?;
        }
        let row = index.row(position)?;
        entries.push_copy(index, position, row)?;
        progress.advance(row.range().end - row.range().start);
    }
    *entries.entry_points() = search.finish()?;
    entries.compact();
    Ok(entries)
}
