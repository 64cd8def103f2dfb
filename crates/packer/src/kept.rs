//! Keeps the files that described a source, such as tables, beside the shards.

use std::collections::HashMap;

use shardpack_format::content_hash;
use shardpack_format::manifest::{Input, KeptFile, Manifest, Split};
use shardpack_format::names;
use shardpack_runtime::{Error, ErrorExt, Result, printable};
use shardpack_source::Source;
use shardpack_storage::StoreExt;

use crate::destination::output::Written;
use crate::destination::{Destination, NewFile, Outcome, Run};

/// Gives the bytes of an input, if they are at hand.
pub(crate) type ReadInput<'r> = &'r dyn Fn(&Input) -> Result<Option<Vec<u8>>>;

/// What a manifest records of a source's inputs, before they are kept.
pub(crate) fn inputs_of(source: &Source) -> Vec<Input> {
    let record = |input: &shardpack_source::Input| Input {
        path: printable(&input.path),
        hash: format!("{:032x}", input.hash),
        kept: None,
    };
    source.inputs.iter().map(record).collect()
}

/// A dataset's inputs without their copies, less those that a later run on the same split has read
/// anew.
pub(crate) fn current_inputs(manifest: &Manifest) -> Vec<Input> {
    let has_run = |split: &Split, run| split.segments.iter().any(|it| it.generation == run);
    let share_a_split = |a, b| {
        let mut splits = manifest.splits.values();
        splits.any(|split| has_run(split, a) && has_run(split, b))
    };
    let mut current: Vec<(u32, &Input)> = Vec::new();
    for run in &manifest.generations {
        for input in &run.inputs {
            current.retain(|(earlier, old)| {
                let is_outdated = old.hash == input.hash || share_a_split(*earlier, run.number);
                old.path != input.path || !is_outdated
            });
            current.push((run.number, input));
        }
    }
    let without_copy = |(_, input): (u32, &Input)| Input {
        kept: None,
        ..input.clone()
    };
    current.into_iter().map(without_copy).collect()
}

/// Whether they have the same paths and bytes, kept or not.
pub(crate) fn are_same(a: &[Input], b: &[Input]) -> bool {
    let is_in_b = |input: &Input| {
        b.iter()
            .any(|other| other.path == input.path && other.hash == input.hash)
    };
    a.iter().all(is_in_b)
        && b.iter()
            .all(|input| a.iter().any(|other| other.path == input.path))
}

/// Reads the one of a source's inputs that has these bytes again. Fails if it has changed.
pub(crate) fn read_again(source: &Source, wanted: &Input) -> Result<Option<Vec<u8>>> {
    let has_hash = |input: &&shardpack_source::Input| format!("{:032x}", input.hash) == wanted.hash;
    let Some(input) = source.inputs.iter().find(has_hash) else {
        return Ok(None);
    };
    let (store, path) = &input.origin;
    match store.read(path, input.bytes)? {
        Some(bytes) if content_hash(&bytes) == input.hash => Ok(Some(bytes)),
        _ => Err(Error::data("it has changed since it was read")
            .at(store.describe(path))
            .remedy("run this again")),
    }
}

/// Writes a copy of each of the outcome's inputs that has none, if its bytes are at hand.
pub(crate) fn add_copies(
    outcome: &mut Outcome,
    destination: &Destination,
    run: &Run,
    read: ReadInput<'_>,
) -> Result<()> {
    let generations = &mut outcome.manifest.generations;
    let mut by_hash = HashMap::new();
    for input in generations.iter().flat_map(|generation| &generation.inputs) {
        by_hash.extend(input.kept.clone().map(|kept| (input.hash.clone(), kept)));
    }
    let mut used = destination.used();
    for input in generations
        .iter_mut()
        .flat_map(|generation| &mut generation.inputs)
    {
        if !by_hash.contains_key(&input.hash)
            && let Some(bytes) = read(input)?
        {
            let path = used.take(&names::kept(0));
            destination.check_free(std::slice::from_ref(&path))?;
            let digest = blake3::hash(&bytes).to_string();
            let file = write(run, NewFile::new(&path, digest), &bytes)?;
            let kept = KeptFile {
                path,
                bytes: file.bytes,
                blake3: file.blake3.clone(),
            };
            by_hash.insert(input.hash.clone(), kept);
            outcome.files.push(file);
        }
        input.kept = by_hash.get(&input.hash).cloned();
    }
    Ok(())
}

pub(crate) fn write(run: &Run, file: NewFile, bytes: &[u8]) -> Result<Written> {
    let target = run.prepare_one(file)?;
    let (written, ()) = run.write(&target, &|output| output.write(bytes))?;
    Ok(written)
}
