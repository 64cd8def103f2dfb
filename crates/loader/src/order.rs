//! The shuffle: from a position in an epoch to a sample, by arithmetic alone.
//!
//! Checkpoints depend on every bit of this. `format-spec/order.md` specifies it.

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
    // `hash(mix(a), b)` is symmetric, so without the factor seed 1 would begin with seed 0's second epoch.
    hash(mix(seed.wrapping_mul(GOLDEN_RATIO)), epoch)
}

/// A permutation of `0..n` that spreads every run of `j` evenly over `0..n`.
fn riffle(key: u64, mut j: u64, mut n: u64) -> u64 {
    let (mut low, mut node) = (0, 1);
    while n > 1 {
        let left = n.div_ceil(2);
        let unpaired = n % 2 == 1 && j == n - 1;
        let side = if unpaired { 0 } else { (j ^ hash(key, node << 32 | j >> 1)) & 1 };
        (low, n) = if side == 1 { (low + left, n - left) } else { (low, left) };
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
pub(crate) struct Grain {
    pub(crate) block: u64,
    pub(crate) window: u64,
}

impl Grain {
    /// For samples of this mean size.
    pub(crate) fn new(sample_bytes: u64, block_bytes: u64, window_bytes: u64) -> Self {
        let samples_in = |bytes: u64| 1 << (bytes / sample_bytes.max(1)).clamp(1, 1 << 31).ilog2();
        Self { block: samples_in(block_bytes), window: samples_in(window_bytes.max(block_bytes)) }
    }
}

/// A sample's turn. Sorting a step's turns puts those that lie close together on the same rank.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Turn {
    /// Its place in its window, as a fraction of 2³².
    pub(crate) place: u64,
    /// Its offset in the stream of shuffled blocks.
    pub(crate) offset: u64,
    pub(crate) sample: u64,
}

/// The order of one epoch over `0..samples`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Order {
    samples: u64,
    grain: Grain,
    shift: u64,
    block_key: u64,
    window_key: u64,
}

impl Order {
    pub(crate) fn new(samples: u64, grain: Grain, key: u64) -> Self {
        Self {
            samples,
            grain,
            shift: hash(key, 0) % samples.max(1),
            block_key: hash(key, 1),
            window_key: hash(key, 2),
        }
    }

    pub(crate) fn at(&self, position: u64) -> Turn {
        let Grain { block, window } = self.grain;
        let number = position / window;
        let size = window.min(self.samples - number * window);
        let within = riffle(hash(self.window_key, number), position % window, size);
        let offset = number * window + within;
        let whole_blocks = self.samples / block;
        // The short block stays last.
        let chosen = match offset / block {
            at if at < whole_blocks => permute(self.block_key, at, whole_blocks),
            at => at,
        };
        let sample = (self.shift + chosen * block + offset % block) % self.samples;
        Turn { place: (within << 32) / size, offset, sample }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_count_near_a_power_of_two_gets_a_permutation() {
        for samples in (1..70).chain([127, 128, 129, 255, 256, 257, 4095, 4097]) {
            for grain in [
                Grain { block: 1, window: 16 },
                Grain { block: 4, window: 16 },
                Grain { block: 64, window: 512 },
            ] {
                let order = Order::new(samples, grain, epoch_key(samples, 1));
                let mut seen: Vec<u64> = (0..samples).map(|position| order.at(position).sample).collect();
                seen.sort_unstable();
                assert!(seen.into_iter().eq(0..samples), "{samples} samples, {grain:?}");
            }
        }
    }

    #[test]
    fn one_seed_does_not_replay_another_an_epoch_apart() {
        assert_ne!(epoch_key(0, 1), epoch_key(1, 0));
    }

    #[test]
    fn blocks_and_windows_round_down_to_powers_of_two() {
        assert_eq!(Grain::new(130_000, 8 << 20, 512 << 20), Grain { block: 64, window: 4096 });
        assert_eq!(Grain::new(1 << 30, 8 << 20, 512 << 20), Grain { block: 1, window: 1 });
    }
}
