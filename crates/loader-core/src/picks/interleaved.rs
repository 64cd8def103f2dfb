//! The order of a mix. Which dataset has a position, and its how-manieth draw that is, follow from
//! integers alone.
//!
//! A dataset's draws go on from one epoch to the next, in *cycles* that each have all its samples.

use std::ops::Range;
use std::sync::Arc;

use super::pick::{Pick, SOURCES};
use super::source::Source;
use crate::options::Ranks;
use crate::order::{epoch_key, hash, scale, share};

pub(super) struct Interleaved {
    /// How many samples an epoch draws from each source.
    counts: Vec<u64>,
    /// The sources that it draws any from.
    drawn: Vec<usize>,
    /// For each of those, and for the end, the sum of the counts before it.
    starts: Vec<u64>,
    /// That of the first epoch.
    key: u64,
}

impl Interleaved {
    pub(super) fn new(counts: &[u64], seed: u64) -> Self {
        let drawn: Vec<usize> = (0..counts.len()).filter(|&at| counts[at] > 0).collect();
        let mut starts = vec![0];
        for &source in &drawn {
            starts.push(starts[starts.len() - 1] + counts[source]);
        }
        Self {
            counts: counts.into(),
            drawn,
            starts,
            key: epoch_key(seed, 0),
        }
    }

    pub(super) fn counts(&self) -> &[u64] {
        &self.counts
    }

    /// How many of the positions before this one are a source's. It is the rule by which the parts
    /// of one dataset are interleaved.
    pub(super) fn draws_before(&self, source: usize, mut position: u64) -> u64 {
        let Ok(at) = self.drawn.binary_search(&source) else {
            return 0;
        };
        let mut among = 0..self.drawn.len();
        while among.len() > 1 {
            let middle = among.start + among.len() / 2;
            let left = self.starts[middle] - self.starts[among.start];
            let both = self.starts[among.end] - self.starts[among.start];
            let from_left = scale(position, left, both);
            if at < middle {
                position = from_left;
                among.end = middle;
            } else {
                position -= from_left;
                among.start = middle;
            }
        }
        position
    }

    /// One rank's batch of a step.
    pub(super) fn batch(
        &self,
        sources: &[Arc<Source>],
        epoch: u64,
        step: Range<u64>,
        ranks: Ranks,
    ) -> Vec<Pick> {
        let mut placed = Vec::with_capacity((step.end - step.start) as usize);
        for &source in &self.drawn {
            let draws = self.draws_before(source, step.start)..self.draws_before(source, step.end);
            self.draw(&sources[source], source, epoch, draws, ranks, &mut placed);
        }
        // Each rank then has the same part of every source's window, step after step.
        placed.sort_by_key(|&(place, _)| place);
        let own = share(placed.len() as u64, ranks.rank, ranks.world_size);
        let own = &placed[own.start as usize..own.end as usize];
        own.iter().map(|&(_, pick)| pick).collect()
    }

    /// Adds these of a source's draws in an epoch, each with its place in its window.
    fn draw(
        &self,
        source: &Source,
        number: usize,
        epoch: u64,
        mut draws: Range<u64>,
        ranks: Ranks,
        placed: &mut Vec<(u64, Pick)>,
    ) {
        let length = source.samples();
        let in_earlier_epochs = u128::from(epoch) * u128::from(self.counts[number]);
        while !draws.is_empty() {
            let overall = in_earlier_epochs + u128::from(draws.start);
            let cycle = (overall / u128::from(length)) as u64;
            let start = (overall % u128::from(length)) as u64;
            let end = length.min(start + (draws.end - draws.start));
            let key = hash(hash(hash(self.key, SOURCES), number as u64), cycle);
            for turn in source.turns(key, start..end) {
                let group_end = match source.group_end(turn.offset, ranks.world_size) {
                    0 => 0,
                    in_cycle => draws.start + (in_cycle.min(length) - start),
                };
                placed.push((turn.place, source.pick(key, &turn, group_end)));
            }
            draws.start += end - start;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_position_is_one_sources_and_every_prefix_is_near_the_shares() {
        let counts = [70, 0, 1, 25, 4];
        let mix = Interleaved::new(&counts, 0);
        for position in 0..=100 {
            let draws = [0, 1, 2, 3, 4].map(|source| mix.draws_before(source, position));
            assert_eq!(draws.iter().sum::<u64>(), position);
            for (drawn, count) in draws.into_iter().zip(counts) {
                assert!((100 * drawn).abs_diff(position * count) < 200);
            }
        }
    }
}
