//! Tells whether a pack would only write what is there already.
//!
//! No time reaches a dataset, and people delete their files on hearing that all is packed. So the
//! shards are built again, to be hashed and not written.

use std::collections::HashSet;
use std::sync::Arc;

use shardpack_format::index;
use shardpack_format::manifest::{Manifest, Segment};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result, parallel_map};
use shardpack_source::Skip;
use shardpack_storage::StoreExt;

use super::plan::Plan;
use crate::build::Builder;
use crate::destination::Destination;
use crate::destination::output::has_content;
use crate::edition::describe_index;
use crate::options::Mode;
use crate::recipe::PlannedSplit;

/// If so, `skips` gets the bad files, which the dataset lacks however up to date it is.
pub(super) fn is_packed(
    destination: &Destination,
    plan: &Arc<Plan>,
    skips: &mut Vec<Skip>,
    progress: &dyn Progress,
) -> Result<bool> {
    let (existing, store) = (&destination.manifest, &destination.store);
    let Some(segments) = counterparts(existing, plan) else {
        return Ok(false);
    };
    let (builder, mut bad) = (Builder::new(plan, progress), Vec::new());
    for (split, segment) in plan.splits.iter().zip(&segments) {
        let planned = &plan.shards[split.shards.clone()];
        let hashes: HashSet<&String> = segment.shards.iter().map(|shard| &shard.blake3).collect();
        let built = builder.each("comparing", planned, |_, shard| {
            let (file, contents) = builder.rehearse(shard)?;
            let is_there = contents.index.samples() == 0 || hashes.contains(&file.blake3);
            if is_there && (contents.bad.is_empty() || plan.options.skip_bad) {
                Ok(contents)
            } else {
                Err(Error::data("it differs"))
            }
        });
        let mut whole = index::Builder::default();
        match built {
            Err(error) if error.kind() == ErrorKind::Data => return Ok(false),
            built => built?.into_iter().for_each(|part| {
                whole.append(part.index, 0);
                bad.extend(part.bad);
            }),
        }
        if describe_index("", &whole.finish())?.blake3 != segment.index.blake3 {
            return Ok(false);
        }
    }
    // Whoever overwrites may be doing so because of damage.
    let files: Vec<_> = segments
        .iter()
        .flat_map(|segment| segment.stored_files())
        .collect();
    let are_sound = parallel_map(&files, store.concurrency().min(8), |file| {
        match plan.options.overwrite {
            true => has_content(store, file.path, file.bytes, file.blake3),
            false => Ok(store.size(file.path)? == Some(file.bytes)),
        }
    })?;
    match files.iter().zip(are_sound).find(|(_, is_sound)| !is_sound) {
        Some((file, _)) if !plan.options.overwrite => Err(Error::data(
            "it is missing or cut, though the dataset was packed whole",
        )
        .at(store.describe(file.path))
        .remedy("pass --repair")),
        Some(_) => Ok(false),
        None => {
            skips.extend(bad);
            Ok(true)
        }
    }
}

/// The segment that each of the plan's splits would repeat, if nothing known so far differs.
fn counterparts<'a>(existing: &'a Manifest, plan: &Plan) -> Option<Vec<&'a Segment>> {
    let drops_splits =
        plan.options.mode() == Mode::ReplaceAll && existing.splits.len() != plan.splits.len();
    (existing.classes == plan.edition.style.classes && !drops_splits).then_some(())?;
    let counterpart = |split: &PlannedSplit| {
        let [segment] = &existing.splits.get(&split.name)?.segments[..] else {
            return None;
        };
        let generation = existing
            .generations
            .iter()
            .find(|generation| generation.number == segment.generation)?;
        let planned: u64 = plan.shards[split.shards.clone()]
            .iter()
            .map(|shard| shard.samples.len() as u64)
            .sum();
        let has_as_many =
            planned == segment.samples() || plan.options.skip_bad && planned > segment.samples();
        (has_as_many && generation.options == plan.edition.generation.options).then_some(segment)
    };
    plan.splits.iter().map(counterpart).collect()
}
