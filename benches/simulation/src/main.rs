//! What an epoch of a billion samples on 1,024 ranks would ask of an object store. No byte is read.
//!
//!     cargo run --release --package shardpack-simulation
//!
//! The order and the merging of ranges are the loader's and the reader's own source files. The samples are
//! all of one size, and the index is modelled as the pages that their rows lie in.

#[allow(dead_code)]
#[path = "../../../crates/loader-core/src/order.rs"]
mod order;
#[allow(dead_code)]
#[path = "../../../crates/reader-core/src/spans.rs"]
mod spans;

use std::collections::{BTreeMap, HashSet};
use std::time::Instant;

use shardpack_format::index::{PAGE_BYTES, Row};

use self::order::{Grain, Order, Part, epoch_key, share};
use self::spans::{Merging, Place, merge};

const SHARD_BYTES: u64 = 256 << 20;
/// What a GPU that trains a ResNet-50 takes, roughly.
const SAMPLES_A_SECOND_A_RANK: f64 = 1000.0;
/// Reads a second: of an S3 prefix, of a new GCS bucket, and of an Azure account.
const LIMITS: [(&str, f64); 3] = [("S3", 5500.0), ("GCS", 5000.0), ("Azure", 20_000.0)];
/// A step of all ranks is worked out once, and these many of them are followed.
const RANKS_FOLLOWED: u64 = 8;
/// The loader's lead over the window in use, and the most pages that an index keeps.
const LEAD_BYTES: u64 = 192 << 20;
const INDEX_BYTES: u64 = 64 << 20;
/// What a process keeps of a shard's entry in the manifest: the text, and two parsed copies.
const MANIFEST_BYTES_A_SHARD: u64 = 700;

#[derive(Debug, Clone, Copy)]
struct Job {
    samples: u64,
    sample_bytes: u64,
    ranks: u64,
    batch: u64,
}

/// For each sample that a rank uses, but for the last two.
#[derive(Debug)]
struct Cost {
    requests: f64,
    index_requests: f64,
    bytes_fetched_over_used: f64,
    memory_bytes: u64,
    order_seconds_a_step: f64,
}

fn simulate(job: Job, least_positions: u64) -> Cost {
    let grain = Grain::new(job.sample_bytes, 8 << 20, 512 << 20);
    let (parts, step) = (
        [Part {
            samples: 0..job.samples,
            block: grain.block,
        }],
        job.ranks * job.batch,
    );
    let order = Order::new(&parts, grain.window, epoch_key(0, 0));
    let steps = least_positions
        .max(4 * grain.window)
        .next_multiple_of(grain.window)
        .div_ceil(step);
    // As the loader does, each rank fetches its share of one window at a time.
    let (mut groups, started) = (BTreeMap::<(u64, u64), Vec<u64>>::new(), Instant::now());
    for first in (0..steps).map(|number| number * step) {
        let turns = order.turns(first..first + step);
        for rank in (0..job.ranks).step_by((job.ranks / RANKS_FOLLOWED).max(1) as usize) {
            for turn in share(step, rank, job.ranks).map(|at| turns[at as usize]) {
                groups
                    .entry((rank, turn.offset / grain.window))
                    .or_default()
                    .push(turn.sample);
            }
        }
    }
    let order_seconds_a_step = started.elapsed().as_secs_f64() / steps as f64;

    let (in_shard, extent) = (
        (SHARD_BYTES / job.sample_bytes).max(1),
        vec![0; job.sample_bytes as usize],
    );
    let place = |&position: &u64| {
        (
            0,
            Place {
                position,
                shard: (position / in_shard) as usize,
                row: Row::new(position % in_shard * job.sample_bytes, &extent),
            },
        )
    };
    let (mut used, mut requests, mut fetched, mut pages) = (0, 0, 0, HashSet::new());
    for (&(rank, _), samples) in &groups {
        let spans = merge(samples.iter().map(place).collect(), Merging::NETWORK);
        (used, requests) = (used + samples.len() as u64, requests + spans.len());
        fetched += spans.iter().map(|span| span.bytes()).sum::<u64>();
        pages.extend(
            samples
                .iter()
                .map(|sample| (rank, sample * size_of::<Row>() as u64 / PAGE_BYTES)),
        );
    }
    let held = (grain.window * job.sample_bytes / job.ranks).max(job.batch * job.sample_bytes)
        + LEAD_BYTES;
    Cost {
        requests: requests as f64 / used as f64,
        index_requests: pages.len() as f64 / used as f64,
        bytes_fetched_over_used: (fetched + pages.len() as u64 * PAGE_BYTES) as f64
            / (used * job.sample_bytes) as f64,
        memory_bytes: held
            + INDEX_BYTES.min(16 * job.samples)
            + job.samples / in_shard * MANIFEST_BYTES_A_SHARD,
        order_seconds_a_step,
    }
}

fn main() {
    let limits = LIMITS
        .map(|(store, limit)| format!("{store} {limit}"))
        .join(", ");
    println!(
        "Simulated: 1,000,000,000 samples, {SAMPLES_A_SECOND_A_RANK} samples/s a rank. Published reads/s: {limits}.\n"
    );
    println!(
        "| Sample | Ranks | Batch | Requests/s | Of them index | Within the limit of | Fetched / used | Memory a rank | Order, a step |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    for sample_bytes in [128 << 10, 8 << 10] {
        for (ranks, batch) in [(8, 256), (64, 256), (1024, 32)] {
            let cost = simulate(
                Job {
                    samples: 1_000_000_000,
                    sample_bytes,
                    ranks,
                    batch,
                },
                1 << 19,
            );
            let rate =
                (cost.requests + cost.index_requests) * SAMPLES_A_SECOND_A_RANK * ranks as f64;
            let within: Vec<&str> = LIMITS
                .iter()
                .filter(|(_, limit)| rate <= *limit)
                .map(|(store, _)| *store)
                .collect();
            println!(
                "| {} KiB | {ranks} | {batch} | {rate:.0} | {:.0}% | {} | {:.2} | {} MiB | {:.1} ms |",
                sample_bytes >> 10,
                100.0 * cost.index_requests / (cost.requests + cost.index_requests),
                if within.is_empty() {
                    "none".into()
                } else {
                    within.join(", ")
                },
                cost.bytes_fetched_over_used,
                cost.memory_bytes >> 20,
                1000.0 * cost.order_seconds_a_step,
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_rank_reads_whole_blocks_and_many_read_slivers() {
        let job = Job {
            samples: 1_000_000_000,
            sample_bytes: 128 << 10,
            ranks: 1,
            batch: 32,
        };
        let [one, many] = [1, 1024].map(|ranks| simulate(Job { ranks, ..job }, 1));
        assert!(
            (1.0 / 64.0..1.0 / 50.0).contains(&one.requests) && one.bytes_fetched_over_used < 1.05,
            "{one:?}"
        );
        assert!((0.24..0.3).contains(&many.requests), "{many:?}");
    }
}
