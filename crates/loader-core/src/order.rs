//! The shuffle: from a position in an epoch to a sample, by arithmetic alone.
//!
//! Checkpoints depend on every bit of this. `format-spec/order.md` specifies it.

use std::hint::select_unpredictable;
use std::ops::Range;

/// What an epoch's key is hashed with for the keys of the parts after the first.
const PARTS: u64 = 6;
const GOLDEN_RATIO: u64 = 0x9E37_79B9_7F4A_7C15;

/// One step of SplitMix64.
fn mix(x: u64) -> u64 {
    let x = x.wrapping_add(GOLDEN_RATIO);
    let x = (x ^ x >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ x >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ x >> 31
}

pub(crate) fn hash(key: u64, x: u64) -> u64 {
    mix(key ^ mix(x))
}

/// The key from which all of an epoch's randomness comes.
pub(crate) fn epoch_key(seed: u64, epoch: u64) -> u64 {
    // `hash(mix(a), b)` is symmetric, so without the factor seed 1 would begin with seed 0's second
    // epoch.
    hash(mix(seed.wrapping_mul(GOLDEN_RATIO)), epoch)
}

/// A permutation of `0..n` that spreads every run of `j` evenly over `0..n`.
fn riffle(key: u64, mut j: u64, mut n: u64) -> u64 {
    let (mut low, mut node) = (0, 1);
    while n > 1 {
        let left = n.div_ceil(2);
        let unpaired = n % 2 == 1 && j == n - 1;
        let side = (j ^ hash(key, node << 32 | j >> 1)) & u64::from(!unpaired);
        // The side is a coin's toss, which a branch would guess wrong half the time.
        (low, n) = select_unpredictable(side == 1, (low + left, n - left), (low, left));
        (node, j) = (2 * node + side, j >> 1);
    }
    low
}

/// A permutation of `0..n` with no table: a Feistel network, walked until it lands below `n`.
fn permute(key: u64, mut i: u64, n: u64) -> u64 {
    // Narrower networks shuffle unevenly.
    let half = (u64::BITS - (n - 1).leading_zeros()).div_ceil(2).max(4);
    let mask = (1 << half) - 1;
    loop {
        let (mut left, mut right) = (i >> half, i & mask);
        for turn in 0..8 {
            (left, right) = (right, left ^ hash(key, turn << 32 | right) & mask);
        }
        i = left << half | right;
        if i < n {
            return i;
        }
    }
}

/// How many samples a block and a window hold. Both are powers of two.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct ShuffleSizes {
    pub(crate) block: u64,
    pub(crate) window: u64,
}

impl ShuffleSizes {
    /// For samples of this mean size.
    pub(crate) fn new(sample_bytes: u64, block_bytes: u64, window_bytes: u64) -> Self {
        let samples_in = |bytes: u64| 1 << (bytes / sample_bytes.max(1)).clamp(1, 1 << 31).ilog2();
        Self {
            block: samples_in(block_bytes),
            window: samples_in(window_bytes.max(block_bytes)),
        }
    }
}

/// A sample's turn. Sorting a step's turns puts those that lie close together on the same rank.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Turn {
    /// Its place in its window, as a fraction of 2³².
    pub(crate) place: u64,
    /// Its offset in the stream of shuffled blocks.
    pub(crate) offset: u64,
    pub(crate) sample: u64,
}

/// The samples of one segment, which were mixed with each other, and no others, when packed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Part {
    pub(crate) samples: Range<u64>,
    pub(crate) block: u64,
}

impl Part {
    fn len(&self) -> u64 {
        self.samples.end - self.samples.start
    }
}

/// The order of one epoch over parts that follow each other from 0, and of which none is empty.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Order<'a> {
    parts: &'a [Part],
    window: u64,
    key: u64,
}

impl<'a> Order<'a> {
    pub(crate) fn new(parts: &'a [Part], window: u64, key: u64) -> Self {
        Self { parts, window, key }
    }

    /// The turns of a step, sorted so that a rank's batch is a run of them.
    pub(crate) fn turns(&self, step: Range<u64>) -> Vec<Turn> {
        let places = step.map(|position| self.place_and_offset(position));
        let mut places: Vec<(u64, u64)> = places.collect();
        places.sort_unstable();
        let mut latest = None;
        let turn = |(place, offset)| Turn {
            place,
            offset,
            sample: self.sample(offset, &mut latest),
        };
        places.into_iter().map(turn).collect()
    }

    fn place_and_offset(&self, position: u64) -> (u64, u64) {
        let number = position / self.window;
        let start = number * self.window;
        let size = self.window.min(samples_of(self.parts) - start);
        let window_key = hash(hash(self.key, 2), number);
        let within = riffle(window_key, position % self.window, size);
        ((within << 32) / size, start + within)
    }

    /// The sample at an offset in the stream of shuffled blocks. Finding a block takes the longest,
    /// so the one that was found last is kept for its neighbours.
    fn sample(&self, offset: u64, latest: &mut Option<Block>) -> u64 {
        let (at, offset) = interleave(self.parts, offset);
        let part = &self.parts[at];
        let number = offset / part.block;
        let block = match *latest {
            Some(block) if block.part == at && block.number == number => block,
            _ => *latest.insert(self.block(at, number)),
        };
        part.samples.start + (block.start + offset % part.block) % part.len()
    }

    fn block(&self, at: usize, number: u64) -> Block {
        let part = &self.parts[at];
        let key = match at {
            0 => self.key,
            _ => hash(hash(self.key, PARTS), at as u64),
        };
        // The short block stays last.
        let whole_blocks = part.len() / part.block;
        let chosen = if number < whole_blocks {
            permute(hash(key, 1), number, whole_blocks)
        } else {
            number
        };
        let rotation = hash(key, 0) % part.len();
        Block {
            part: at,
            number,
            start: rotation + chosen * part.block,
        }
    }
}

/// Where a block of a part's stream starts among that part's samples.
#[derive(Clone, Copy)]
struct Block {
    part: usize,
    number: u64,
    start: u64,
}

/// The run of a step of this size that is one rank's batch.
pub(crate) fn share(size: u64, rank: u64, world_size: u64) -> Range<u64> {
    scale(size, rank, world_size)..scale(size, rank + 1, world_size)
}

/// `count * numerator / denominator`, rounded down, with no overflow on the way.
pub(crate) fn scale(count: u64, numerator: u64, denominator: u64) -> u64 {
    (u128::from(count) * u128::from(numerator) / u128::from(denominator)) as u64
}

fn samples_of(parts: &[Part]) -> u64 {
    match (parts.first(), parts.last()) {
        (Some(first), Some(last)) => last.samples.end - first.samples.start,
        _ => 0,
    }
}

/// Takes from the parts' streams in proportion. Gives the part that has an offset, and the offset
/// in that part's own stream.
fn interleave(mut parts: &[Part], mut offset: u64) -> (usize, u64) {
    let mut first = 0;
    while parts.len() > 1 {
        let (left, right) = parts.split_at(parts.len() / 2);
        let from_left = |count| scale(count, samples_of(left), samples_of(parts));
        let before = from_left(offset);
        if from_left(offset + 1) > before {
            parts = left;
            offset = before;
        } else {
            parts = right;
            first += left.len();
            offset -= before;
        }
    }
    (first, offset)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_count_near_a_power_of_two_gets_a_permutation() {
        for samples in (1..70).chain([127, 128, 129, 255, 256, 257, 4095, 4097]) {
            let cuts = match samples % 3 {
                0 => vec![0, 1, samples / 3 + 1, samples],
                _ => vec![0, samples],
            };
            for (block, window) in [(1, 16), (4, 16), (64, 512)] {
                let part = |cut: &[u64]| Part {
                    samples: cut[0]..cut[1],
                    block,
                };
                let parts: Vec<_> = cuts.windows(2).map(part).collect();
                let turns = Order::new(&parts, window, epoch_key(samples, 1)).turns(0..samples);
                let mut seen: Vec<u64> = turns.iter().map(|turn| turn.sample).collect();
                seen.sort_unstable();
                assert_eq!(seen, Vec::from_iter(0..samples), "blocks of {block}");
            }
        }
    }

    #[test]
    fn one_seed_does_not_replay_another_an_epoch_apart() {
        assert_ne!(epoch_key(0, 1), epoch_key(1, 0));
    }

    #[test]
    fn blocks_and_windows_round_down_to_powers_of_two() {
        for (sample_bytes, block, window) in [(130_000, 64, 4096), (1 << 30, 1, 1)] {
            let found = ShuffleSizes::new(sample_bytes, 8 << 20, 512 << 20);
            assert_eq!(found, ShuffleSizes { block, window });
        }
    }
}
