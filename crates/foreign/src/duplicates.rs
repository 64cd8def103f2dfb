//! Keys that come twice in a split.

use crate::Problem;
use crate::scan::Scan;

const MAX_REPORTED: usize = 1000;

/// Where a sample is among the scans.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    shard: u32,
    position: u32,
}

/// A sample, and the last before it that has the same key.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Duplicate {
    later: Place,
    earlier: Place,
}

/// Takes the scans of one split's shards.
pub(crate) fn find(scans: &[Scan<'_>]) -> Vec<Problem> {
    let mut by_hash = Vec::with_capacity(scans.iter().map(|scan| scan.samples.len()).sum());
    for (shard, scan) in (0..).zip(scans) {
        for (position, sample) in (0..).zip(&scan.samples) {
            by_hash.push((sample.key_hash, Place { shard, position }));
        }
    }
    by_hash.sort_unstable();

    let mut duplicates = Vec::new();
    for pair in by_hash.windows(2) {
        let (earlier_hash, earlier) = pair[0];
        let (later_hash, later) = pair[1];
        if earlier_hash == later_hash {
            duplicates.push(Duplicate { later, earlier });
        }
    }
    duplicates.sort_unstable();
    duplicates
        .iter()
        .take(MAX_REPORTED)
        .map(|duplicate| describe(duplicate, scans))
        .collect()
}

fn describe(&Duplicate { later, earlier }: &Duplicate, scans: &[Scan<'_>]) -> Problem {
    let scan = &scans[later.shard as usize];
    let earlier_scan = &scans[earlier.shard as usize];
    let offset = scan.samples[later.position as usize].offset;
    let earlier_offset = earlier_scan.samples[earlier.position as usize].offset;

    let (key, fields) = scan.index.key_and_fields(later.position as usize);
    let shares_a_field = || {
        let (_, earlier_fields) = earlier_scan.index.key_and_fields(earlier.position as usize);
        earlier_fields.iter().any(|field| fields.contains(field))
    };
    if later.shard == earlier.shard && !shares_a_field() {
        let cause = format!(
            "at offset {offset}: members of {key:?} lie apart from those at offset \
             {earlier_offset}, so readers see two samples"
        );
        Problem::error("apart", &scan.file.path, cause)
            .remedy("make it with `tar --sort=name`, or give it to `pack`")
            .with_key(key)
    } else {
        let cause = format!(
            "at offset {offset}: the key {key:?} is also that of the sample at offset \
             {earlier_offset} of {}",
            earlier_scan.file.path
        );
        Problem::error("repeated-key", &scan.file.path, cause)
            .remedy("--number-keys gives each sample a key of its own")
            .with_key(key)
    }
}
