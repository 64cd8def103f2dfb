//! Turns finished shards into a dataset. The manifest goes last: until it is there, nothing is.

use std::collections::BTreeMap;

use shardpack_format::index::{Builder, Head};
use shardpack_format::manifest::{Compression, Generation, IndexFile, Manifest, Segment, Shard, Skipped};
use shardpack_format::{limits, names};
use shardpack_storage::{Error, Result};

use crate::destination::Destination;
use crate::plan::{Plan, PlannedShard};
use crate::work::Receipt;

/// The manifest is read whenever a dataset opens, so it names only so many skips of each kind.
const MOST_SKIPS_NAMED: u64 = 1000;

pub(crate) fn commit(
    destination: &Destination,
    plan: &Plan,
    receipts: Vec<Receipt>,
    skipped: &[Skipped],
) -> Result<Manifest> {
    let Destination { store, work, .. } = destination;
    let mut receipts = plan.shards.iter().zip(receipts);
    let mut manifest = begin_manifest(&destination.manifest, plan, skipped);
    let mut moves = Vec::new();
    for split in &plan.splits {
        let (mut index, mut shards) = (Builder::default(), Vec::new());
        // A shard of nothing but bad files is left out, since other readers fail on an empty one.
        for (planned, receipt) in
            receipts.by_ref().take(split.shards.len()).filter(|(_, r)| r.index.samples() > 0)
        {
            shards.push(shard_record(plan, planned, receipt.index.samples(), receipt.bytes, receipt.blake3));
            moves.push((receipt.staged_path, &planned.path));
            index.append(receipt.index, 0);
        }
        if !shards.is_empty() {
            let (path, (head, body)) = (plan.index_path(split), index.finish());
            work.put(&path, &[&head, &body])?;
            add_segment(&mut manifest, plan, &split.name, index_record(path, &head, &body)?, shards);
        }
    }
    let bytes = manifest.seal();
    if bytes.len() as u64 > limits::MANIFEST_BYTES {
        return Err(Error::usage("the manifest would pass its limit of 256 MiB").remedy("raise --shard-size"));
    }
    moves.into_iter().try_for_each(|(staged, path)| store.rename(staged, path))?;
    store.sync_folder("")?;
    work.put(names::MANIFEST, &[&bytes])?;
    store.sync_folder("")?;
    work.clear()?;
    Ok(manifest)
}

/// The manifest that a commit would write if no file turned out bad, less the hashes.
pub(crate) fn foresee(existing: &Manifest, plan: &Plan, skipped: &[Skipped]) -> Manifest {
    let mut manifest = begin_manifest(existing, plan, skipped);
    for split in &plan.splits {
        let shards = plan.shards[split.shards.clone()].iter();
        let shards = shards
            .map(|shard| shard_record(plan, shard, shard.samples.len() as u64, shard.bytes, String::new()));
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

fn shard_record(plan: &Plan, planned: &PlannedShard, samples: u64, bytes: u64, blake3: String) -> Shard {
    let (path, format) = (planned.path.clone(), plan.format());
    Shard { path, format, compression: Compression::None, owned: true, samples, bytes, blake3 }
}

fn index_record(path: String, head: &[u8], body: &[u8]) -> Result<IndexFile> {
    Ok(IndexFile {
        head_crc32: Head::parse(head).map_err(|error| Error::data(error).at(&path))?.crc(),
        path,
        bytes: (head.len() + body.len()) as u64,
        blake3: blake3::Hasher::new().update(head).update(body).finalize().to_string(),
        head_bytes: head.len() as u64,
    })
}
