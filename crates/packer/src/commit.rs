//! Turns finished shards into a dataset. The manifest goes last: until it is there, nothing is.

use std::collections::BTreeMap;

use shardpack_format::index::{Builder, Head};
use shardpack_format::limits;
use shardpack_format::manifest::{Compression, Generation, IndexFile, Manifest, Segment, Shard, Skipped};
use shardpack_storage::{Error, Result};

use crate::build::Contents;
use crate::destination::Destination;
use crate::plan::Plan;
use crate::work::{Work, Written};

/// The manifest is read whenever a dataset opens, so it names only so many skips of each kind.
const MOST_SKIPS_NAMED: u64 = 1000;

pub(crate) fn commit(
    destination: &Destination,
    plan: &Plan,
    built: Vec<(Written, Contents)>,
    skipped: &[Skipped],
) -> Result<Manifest> {
    let mut manifest = begin_manifest(&destination.manifest, plan, skipped);
    let (mut built, mut files) = (built.into_iter(), Vec::new());
    for split in &plan.splits {
        let (mut index, mut shards) = (Builder::default(), Vec::new());
        // A shard of nothing but bad files is left out, since other readers fail on an empty one.
        for (file, contents) in
            built.by_ref().take(split.shards.len()).filter(|(_, its)| its.index.samples() > 0)
        {
            shards.push(shard_record(plan, &file.path, contents.index.samples(), file.bytes, &file.blake3));
            index.append(contents.index, 0);
            files.push(file);
        }
        if !shards.is_empty() {
            let (file, record) = write_index(&destination.work, &plan.index_path(split), index)?;
            add_segment(&mut manifest, plan, &split.name, record, shards);
            files.push(file);
        }
    }
    let bytes = manifest.seal();
    if bytes.len() as u64 > limits::MANIFEST_BYTES {
        return Err(Error::usage("the manifest would pass its limit of 256 MiB").remedy("raise --shard-size"));
    }
    destination.commit(&files, &manifest, &bytes).map(|()| manifest)
}

/// The manifest that a commit would write if no file turned out bad, less the hashes.
pub(crate) fn foresee(existing: &Manifest, plan: &Plan, skipped: &[Skipped]) -> Manifest {
    let mut manifest = begin_manifest(existing, plan, skipped);
    for split in &plan.splits {
        let shards = plan.shards[split.shards.clone()].iter();
        let shards =
            shards.map(|shard| shard_record(plan, &shard.path, shard.samples.len() as u64, shard.bytes, ""));
        add_segment(&mut manifest, plan, &split.name, IndexFile::default(), shards.collect());
    }
    manifest
}

fn begin_manifest(existing: &Manifest, plan: &Plan, skipped: &[Skipped]) -> Manifest {
    let mut skipped_counts = BTreeMap::new();
    let named = skipped.iter().filter(|skip| {
        let count = skipped_counts.entry(skip.code.clone()).or_insert(0);
        *count += 1;
        *count <= MOST_SKIPS_NAMED
    });
    let skipped = named.cloned().collect();
    let mut manifest =
        Manifest { classes: plan.classes.clone(), fingerprint: String::new(), ..existing.clone() };
    let options = plan.options.recorded();
    manifest.generations.push(Generation { number: plan.generation, options, skipped_counts, skipped });
    manifest
}

fn add_segment(manifest: &mut Manifest, plan: &Plan, split: &str, index: IndexFile, shards: Vec<Shard>) {
    let segment = Segment { generation: plan.generation, mixed: !plan.options.no_shuffle, index, shards };
    manifest.splits.entry(split.into()).or_default().segments.push(segment);
}

fn shard_record(plan: &Plan, path: &str, samples: u64, bytes: u64, blake3: &str) -> Shard {
    let (path, blake3) = (path.into(), blake3.into());
    Shard { path, format: plan.format(), compression: Compression::None, owned: true, samples, bytes, blake3 }
}

fn write_index(work: &Work, path: &str, index: Builder) -> Result<(Written, IndexFile)> {
    let ((head, body), mut writer) = (index.finish(), work.create(path)?);
    writer.write(&head)?;
    writer.write(&body)?;
    let file = writer.finish()?;
    let record = IndexFile {
        path: path.into(),
        bytes: file.bytes,
        blake3: file.blake3.clone(),
        head_bytes: head.len() as u64,
        head_crc32: Head::parse(&head).map_err(|error| Error::data(error).at(path))?.crc(),
    };
    Ok((file, record))
}
