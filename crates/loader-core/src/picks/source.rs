//! The order within one dataset, and the seeds of its samples' transforms.

use std::ops::Range;

use shardpack_format::manifest::Segment;
use shardpack_reader_core::{Dataset, DatasetExt};

use super::pick::{Pick, TRANSFORMS};
use crate::options::Shuffle;
use crate::order::{Order, Part, ShuffleSizes, Turn, hash};

/// What all epochs of one dataset have in common.
pub(crate) struct Source {
    /// Its position in the mix.
    number: usize,
    pub(crate) dataset: Dataset,
    shuffle: Shuffle,
    pub(crate) sizes: ShuffleSizes,
    parts: Vec<Part>,
    sample_bytes: u64,
    /// A view's indices in stored order, so that a block of it lies close together.
    stored_order: Option<Vec<usize>>,
}

impl Source {
    pub(super) fn new(
        number: usize,
        dataset: Dataset,
        shuffle: Shuffle,
        block_bytes: u64,
        window_bytes: u64,
    ) -> Self {
        let split = &dataset.catalog().manifest().splits[dataset.split()];
        let shard_bytes = split.shards().map(|shard| shard.bytes);
        let bytes = shard_bytes.fold(0, u64::saturating_add);
        let samples: u64 = split.shards().map(|shard| shard.samples).sum();
        let sample_bytes = bytes / samples.max(1);
        let mut sizes = ShuffleSizes::new(sample_bytes, block_bytes, window_bytes);
        let is_mixed = |segment: &Segment| segment.mixed || shuffle == Shuffle::ForcedBlocks;
        if shuffle == Shuffle::Full || !split.segments.iter().any(is_mixed) {
            sizes.block = 1;
        }
        let stored_order = dataset.selection().and_then(stored_order);

        let mut parts = Vec::new();
        let mut start = 0;
        let mut end_in_split = 0;
        for segment in &split.segments {
            end_in_split += segment.samples();
            let end = samples_before(end_in_split, dataset.selection(), stored_order.as_deref());
            if start < end {
                let block = if is_mixed(segment) { sizes.block } else { 1 };
                parts.push(Part {
                    samples: start..end,
                    block,
                });
            }
            start = end;
        }
        Self {
            number,
            dataset,
            shuffle,
            sizes,
            parts,
            sample_bytes,
            stored_order,
        }
    }

    pub(crate) fn samples(&self) -> u64 {
        self.dataset.len() as u64
    }

    /// The turns at these positions of the order with this key, sorted so that those which lie
    /// close together follow each other.
    pub(super) fn turns(&self, key: u64, positions: Range<u64>) -> Vec<Turn> {
        if self.shuffle != Shuffle::None {
            return Order::new(&self.parts, self.sizes.window, key).turns(positions);
        }
        let in_order = |position| Turn {
            place: 0,
            offset: position,
            sample: position,
        };
        positions.map(in_order).collect()
    }

    pub(super) fn index(&self, turn: &Turn) -> usize {
        match &self.stored_order {
            Some(indices) if self.shuffle != Shuffle::None => indices[turn.sample as usize],
            _ => turn.sample as usize,
        }
    }

    pub(super) fn pick(&self, key: u64, turn: &Turn, group_end: u64) -> Pick {
        let index = self.index(turn);
        let in_split = match self.dataset.selection() {
            Some(positions) => positions[index],
            None => index as u64,
        };
        Pick {
            source: self.number,
            index,
            seed: hash(hash(key, TRANSFORMS), in_split),
            group_end,
        }
    }

    /// The end of the run of positions around this one whose samples are best fetched together, or
    /// 0 if those lie far apart.
    pub(super) fn group_end(&self, position: u64, world_size: u64) -> u64 {
        let length = match self.shuffle {
            Shuffle::None => self.sizes.block * world_size,
            _ if self.sizes.block > 1 => self.sizes.window,
            _ => 1,
        };
        if length == 1 {
            0
        } else {
            (position / length + 1) * length
        }
    }

    /// What must be held at once, on all ranks together, for reads to be large.
    pub(super) fn held_bytes(&self) -> u64 {
        if self.shuffle == Shuffle::None || self.sizes.block == 1 {
            return 0;
        }
        self.sizes.window.saturating_mul(self.sample_bytes)
    }
}

/// A view's indices in stored order, unless it has that order already.
fn stored_order(positions: &[u64]) -> Option<Vec<usize>> {
    if positions.is_sorted() {
        return None;
    }
    let mut indices: Vec<usize> = (0..positions.len()).collect();
    indices.sort_by_key(|&index| positions[index]);
    Some(indices)
}

/// How many of a view's samples lie before a position in its split.
fn samples_before(end: u64, view: Option<&[u64]>, stored_order: Option<&[usize]>) -> u64 {
    let Some(positions) = view else { return end };
    let count = match stored_order {
        Some(indices) => indices.partition_point(|&index| positions[index] < end),
        None => positions.partition_point(|&position| position < end),
    };
    count as u64
}
