//! What an epoch of a billion samples on 1,024 ranks would ask of an object store. No byte is read.
//!
//!     cargo run --release --package shardpack-simulation
//!
//! The order and the merging of ranges are the loader's and the reader's own source files. The
//! samples are all of one size, and the index is modelled as the pages that their rows lie in.

#[allow(dead_code)]
#[path = "../../../crates/loader-core/src/order.rs"]
mod order;
#[allow(dead_code)]
#[path = "../../../crates/reader-core/src/spans.rs"]
mod spans;

use std::collections::{BTreeMap, HashSet};
use std::time::Instant;

use shardpack_format::index::{PAGE_BYTES, Row};

use self::order::{Order, Part, ShuffleSizes, epoch_key, share};
use self::spans::{Merging, Place, merge};

const SHARD_BYTES: u64 = 256 << 20;
const BLOCK_BYTES: u64 = 8 << 20;
const WINDOW_BYTES: u64 = 512 << 20;
/// What a GPU that trains a ResNet-50 takes, roughly.
const SAMPLES_A_SECOND_A_RANK: f64 = 1000.0;
/// Reads a second: of an S3 prefix, of a new GCS bucket, and of an Azure account.
const LIMITS: [(&str, f64); 3] = [("S3", 5500.0), ("GCS", 5000.0), ("Azure", 20_000.0)];
/// A step of all ranks is worked out once, and these many of them are followed.
const RANKS_FOLLOWED: u64 = 8;
/// How far the loader reads ahead of the window in use.
const LEAD_BYTES: u64 = 192 << 20;
/// The pages that an index keeps.
const MAX_INDEX_BYTES: u64 = 64 << 20;
/// What a process keeps of a shard's entry in the manifest: the text, and two parsed copies.
const MANIFEST_BYTES_A_SHARD: u64 = 700;
const ROW_BYTES: u64 = size_of::<Row>() as u64;

#[derive(Debug, Clone, Copy)]
struct Job {
    samples: u64,
    sample_bytes: u64,
    ranks: u64,
    batch: u64,
}

/// What a job asks of the store and of each rank.
#[derive(Debug)]
struct Cost {
    /// To shards, for each sample that a rank uses.
    requests: f64,
    /// To the index, likewise.
    index_requests: f64,
    bytes_fetched_over_used: f64,
    memory_bytes: u64,
    order_seconds_a_step: f64,
}

/// As the loader does, each rank fetches its share of one window at a time.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Fetch {
    rank: u64,
    window: u64,
}

/// What the ranks that are followed read, all together.
#[derive(Default)]
struct Traffic {
    samples: u64,
    shard_requests: u64,
    shard_bytes: u64,
    index_pages: u64,
}

impl Job {
    fn step_samples(&self) -> u64 {
        self.ranks * self.batch
    }

    fn shard_samples(&self) -> u64 {
        (SHARD_BYTES / self.sample_bytes).max(1)
    }
}

/// Follows at least `min_positions` of the epoch, and at least four windows.
fn simulate(job: Job, min_positions: u64) -> Cost {
    let sizes = ShuffleSizes::new(job.sample_bytes, BLOCK_BYTES, WINDOW_BYTES);
    let parts = [Part {
        samples: 0..job.samples,
        block: sizes.block,
    }];
    let order = Order::new(&parts, sizes.window, epoch_key(0, 0));
    let positions = min_positions
        .max(4 * sizes.window)
        .next_multiple_of(sizes.window);
    let steps = positions.div_ceil(job.step_samples());

    let started = Instant::now();
    let fetches = plan_fetches(job, &order, sizes.window, steps);
    let order_seconds = started.elapsed().as_secs_f64();

    let traffic = count_traffic(job, &fetches);
    let fetched_bytes = traffic.shard_bytes + traffic.index_pages * PAGE_BYTES;
    let used_bytes = traffic.samples * job.sample_bytes;
    Cost {
        requests: traffic.shard_requests as f64 / traffic.samples as f64,
        index_requests: traffic.index_pages as f64 / traffic.samples as f64,
        bytes_fetched_over_used: fetched_bytes as f64 / used_bytes as f64,
        memory_bytes: memory_bytes(job, sizes.window),
        order_seconds_a_step: order_seconds / steps as f64,
    }
}

/// The samples of each fetch in the epoch's first steps.
fn plan_fetches(
    job: Job,
    order: &Order,
    window_samples: u64,
    steps: u64,
) -> BTreeMap<Fetch, Vec<u64>> {
    let step_samples = job.step_samples();
    let rank_stride = (job.ranks / RANKS_FOLLOWED).max(1) as usize;
    let mut fetches: BTreeMap<Fetch, Vec<u64>> = BTreeMap::new();
    for step in 0..steps {
        let first = step * step_samples;
        let turns = order.turns(first..first + step_samples);
        for rank in (0..job.ranks).step_by(rank_stride) {
            for at in share(step_samples, rank, job.ranks) {
                let turn = turns[at as usize];
                let window = turn.offset / window_samples;
                let samples = fetches.entry(Fetch { rank, window }).or_default();
                samples.push(turn.sample);
            }
        }
    }
    fetches
}

fn count_traffic(job: Job, fetches: &BTreeMap<Fetch, Vec<u64>>) -> Traffic {
    let extent = vec![0; job.sample_bytes as usize];
    let shard_samples = job.shard_samples();
    let mut traffic = Traffic::default();
    // A rank fetches each page of the index once.
    let mut pages = HashSet::new();
    for (fetch, samples) in fetches {
        let mut places = Vec::new();
        for (tag, &position) in samples.iter().enumerate() {
            let shard = (position / shard_samples) as usize;
            let offset = position % shard_samples * job.sample_bytes;
            let row = Row::new(offset, &extent);
            places.push((
                tag,
                Place {
                    position,
                    shard,
                    row,
                },
            ));
            pages.insert((fetch.rank, position * ROW_BYTES / PAGE_BYTES));
        }
        for span in merge(places, Merging::NETWORK) {
            traffic.shard_requests += 1;
            traffic.shard_bytes += span.bytes();
        }
        traffic.samples += samples.len() as u64;
    }
    traffic.index_pages = pages.len() as u64;
    traffic
}

/// What one rank holds.
fn memory_bytes(job: Job, window_samples: u64) -> u64 {
    let window_share = window_samples * job.sample_bytes / job.ranks;
    let samples = window_share.max(job.batch * job.sample_bytes) + LEAD_BYTES;
    let index = MAX_INDEX_BYTES.min(ROW_BYTES * job.samples);
    let manifest = job.samples / job.shard_samples() * MANIFEST_BYTES_A_SHARD;
    samples + index + manifest
}

fn main() {
    let limits = LIMITS.map(|(store, limit)| format!("{store} {limit}"));
    println!(
        "Simulated: 1,000,000,000 samples, {SAMPLES_A_SECOND_A_RANK} samples/s a rank. \
         Published reads/s: {}.\n",
        limits.join(", ")
    );
    println!(
        "| Sample | Ranks | Batch | Requests/s | Of them index | Within the limit of \
         | Fetched / used | Memory a rank | Order, a step |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    for sample_bytes in [128 << 10, 8 << 10] {
        for (ranks, batch) in [(8, 256), (64, 256), (1024, 32)] {
            let job = Job {
                samples: 1_000_000_000,
                sample_bytes,
                ranks,
                batch,
            };
            print_row(job, &simulate(job, 1 << 19));
        }
    }
}

fn print_row(job: Job, cost: &Cost) {
    let requests = cost.requests + cost.index_requests;
    let rate = requests * SAMPLES_A_SECOND_A_RANK * job.ranks as f64;
    let cells = [
        format!("{} KiB", job.sample_bytes >> 10),
        job.ranks.to_string(),
        job.batch.to_string(),
        format!("{rate:.0}"),
        format!("{:.0}%", 100.0 * cost.index_requests / requests),
        stores_that_allow(rate),
        format!("{:.2}", cost.bytes_fetched_over_used),
        format!("{} MiB", cost.memory_bytes >> 20),
        format!("{:.1} ms", 1000.0 * cost.order_seconds_a_step),
    ];
    println!("| {} |", cells.join(" | "));
}

fn stores_that_allow(rate: f64) -> String {
    let stores: Vec<&str> = LIMITS
        .into_iter()
        .filter(|&(_, limit)| rate <= limit)
        .map(|(store, _)| store)
        .collect();
    if stores.is_empty() {
        "none".into()
    } else {
        stores.join(", ")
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
        assert!((1.0 / 64.0..1.0 / 50.0).contains(&one.requests), "{one:?}");
        assert!(one.bytes_fetched_over_used < 1.05, "{one:?}");
        assert!((0.24..0.3).contains(&many.requests), "{many:?}");
    }
}
