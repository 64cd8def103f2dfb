//! Refuses a sync that would remove much, since the source may be half mounted.

use std::collections::BTreeMap;

use shardpack_runtime::{Error, ErrorExt, Result};

use crate::pack::append::PackedSegment;
use crate::pack::sync::matching::{Counterpart, Matching};

const MAX_REMOVED_PERCENT: usize = 30;
/// So few may go whatever share they are.
const ALWAYS_REMOVABLE: usize = 2;

#[derive(Default)]
struct Counts {
    gone: usize,
    packed: usize,
}

pub(super) fn check(segments: &[PackedSegment<'_>], matching: &Matching) -> Result<()> {
    let mut all = Counts::default();
    let mut by_split: BTreeMap<&str, Counts> = BTreeMap::new();
    for (segment, counterparts) in segments.iter().zip(&matching.counterparts) {
        let gone = counterparts.iter().filter(|&&it| it == Counterpart::Gone);
        let gone = gone.count();
        for counts in [&mut all, by_split.entry(segment.split).or_default()] {
            counts.gone += gone;
            counts.packed += counterparts.len();
        }
    }
    let Counts { gone, packed } = all;
    if gone > ALWAYS_REMOVABLE && 100 * gone > MAX_REMOVED_PERCENT * packed {
        let lacking = format!("{gone} of the {packed} samples that were packed");
        return Err(refusal(&lacking));
    }
    for (split, Counts { gone, packed }) in by_split {
        if gone > ALWAYS_REMOVABLE && gone == packed {
            return Err(refusal(&format!("all {gone} samples of {split}")));
        }
    }
    Ok(())
}

fn refusal(lacking: &str) -> Error {
    Error::usage(format!("it lacks {lacking}, which --sync would remove"))
        .remedy("check that it is the right source and wholly mounted, or pass --force")
}
