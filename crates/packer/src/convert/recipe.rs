//! Reads a run of samples from their old shards, for a piece of a new one.

use std::collections::BTreeMap;
use std::ops::Range;

use shardpack_reader_core::{DatasetExt, Sample};
use shardpack_runtime::{ErrorKind, Result, interrupt};
use shardpack_source::{Skip, SkipKind};
use shardpack_storage::{Store, StoreExt};

use super::choose::Pick;
use super::plan::Conversion;
use crate::Options;
use crate::recipe::{PIECE_BYTES, PlannedShard, Recipe};
use crate::shard::piece::{Piece, Style};

const NETWORK_PIECE_BYTES: u64 = 8 << 20;

impl Recipe for Conversion {
    fn options(&self) -> &Options {
        &self.options
    }

    fn style(&self) -> &Style {
        &self.edition.style
    }

    fn stores(&self) -> &[Store] {
        &self.stores
    }

    fn piece_bytes(&self) -> u64 {
        if self.stores.iter().any(Store::is_remote) {
            NETWORK_PIECE_BYTES
        } else {
            PIECE_BYTES
        }
    }

    fn sizes(&self, sample: usize) -> [u64; 2] {
        self.samples[sample].1.map(u64::from)
    }

    fn encode(&self, samples: Range<usize>, expected_bytes: u64) -> Result<Piece> {
        let (mut piece, picks) = (
            Piece {
                bytes: Vec::with_capacity(expected_bytes as usize),
                ..Piece::default()
            },
            &self.samples[samples],
        );
        for ((_, sample), &(pick, _)) in self.read(picks)?.into_iter().zip(picks) {
            interrupt::check()?;
            let key = self.chosen.dataset(pick).key(pick.index)?;
            let added = match sample {
                Err(error) if error.kind() == ErrorKind::Data => {
                    self.chosen.dataset(pick).catalog().check_present()?;
                    Err((SkipKind::Unreadable, error.to_string()))
                }
                sample => self.add(&mut piece, pick, &key, &sample?)?,
            };
            piece.contents.bad.extend(
                added
                    .err()
                    .map(|(kind, reason)| Skip::new(key.as_bytes(), kind, reason)),
            );
        }
        Ok(piece)
    }

    fn digest(&self, shard: &PlannedShard) -> String {
        format!("{:016x} {:?}", self.digest, shard.samples)
    }
}

impl Conversion {
    /// Reads samples together, so that those that lie close come in one range. Damage is an error in its own place.
    fn read(&self, picks: &[(Pick, [u32; 2])]) -> Result<Vec<(usize, Result<Sample>)>> {
        let mut by_input: BTreeMap<u32, (Vec<usize>, Vec<usize>)> = BTreeMap::new();
        for (slot, (pick, _)) in picks.iter().enumerate() {
            by_input
                .entry(pick.input)
                .or_default()
                .extend([(slot, pick.index)]);
        }
        let mut samples = Vec::with_capacity(picks.len());
        for (input, (slots, indices)) in by_input {
            let reads = self.chosen.inputs[input as usize].dataset.reads(&indices)?;
            samples.extend(
                reads
                    .into_iter()
                    .flat_map(|read| read.run())
                    .map(|(at, sample)| (slots[at], sample)),
            );
        }
        samples.sort_unstable_by_key(|&(slot, _)| slot);
        Ok(samples)
    }
}
