//! Keys that come twice in a split.

use crate::Problem;
use crate::find::ShardFile;
use crate::scan::Scan;

const MAX_CLASHES_NAMED: usize = 1000;

pub(crate) fn find(scans: &[(&ShardFile, Scan)]) -> Vec<Problem> {
    let mut all = Vec::new();
    for (shard, (_, scan)) in scans.iter().enumerate() {
        all.extend(
            scan.keys
                .iter()
                .enumerate()
                .map(|(at, &(hash, _))| (hash, shard as u32, at as u32)),
        );
    }
    all.sort_unstable();
    let mut pairs: Vec<_> = all
        .windows(2)
        .filter(|pair| pair[0].0 == pair[1].0)
        .map(|pair| [pair[1], pair[0]].map(|(_, shard, at)| (shard as usize, at as usize)))
        .collect();
    pairs.sort_unstable();
    let problem = |[later, earlier]: [(usize, usize); 2]| {
        let [(file, scan, offset), (first_file, first_scan, first_offset)] = [later, earlier]
            .map(|(shard, at)| (scans[shard].0, &scans[shard].1, scans[shard].1.keys[at].1));
        let (key, own_fields) = scan.index.key_and_fields(later.1);
        let is_apart = later.0 == earlier.0
            && first_scan
                .index
                .key_and_fields(earlier.1)
                .1
                .iter()
                .all(|field| !own_fields.contains(field));
        let problem = match is_apart {
            true => Problem::error(
                "apart",
                &file.path,
                format!(
                    "at offset {offset}: members of {key:?} lie apart from those at offset {first_offset}, so readers see two samples; \
                 make it with `tar --sort=name`, or give it to `pack`"
                ),
            ),
            false => Problem::error(
                "repeated-key",
                &file.path,
                format!(
                    "at offset {offset}: the key {key:?} is also that of the sample at offset {first_offset} of {}; \
                 --number-keys gives each sample a key of its own",
                    first_file.path
                ),
            ),
        };
        Problem {
            key: Some(key),
            ..problem
        }
    };
    pairs
        .into_iter()
        .take(MAX_CLASHES_NAMED)
        .map(problem)
        .collect()
}
