//! Reads a run of samples from their old shards, for a piece of a new one.

use std::collections::BTreeMap;
use std::ops::Range;

use shardpack_reader_core::{DatasetExt, Sample};
use shardpack_runtime::{ErrorKind, Result, interrupt};
use shardpack_source::SkipKind;
use shardpack_storage::Store;

use super::fields;
use super::plan::ConversionPlan;
use crate::key_list::Pick;
use crate::options::Options;
use crate::plan::{NETWORK_PIECE_BYTES, PIECE_BYTES, Partition, Plan, PlannedShard};
use crate::shard::images::Rejection;
use crate::shard::piece::{Piece, Schema};

impl Plan for ConversionPlan {
    fn options(&self) -> &Options {
        &self.options
    }

    fn schema(&self) -> &Schema {
        &self.draft.schema
    }

    fn partition(&self) -> &Partition {
        &self.partition
    }

    fn stores(&self) -> &[Store] {
        &self.stores
    }

    fn piece_bytes(&self) -> u64 {
        if self.is_remote() {
            NETWORK_PIECE_BYTES
        } else {
            PIECE_BYTES
        }
    }

    fn encode(&self, samples: Range<usize>, expected_bytes: u64) -> Result<Piece> {
        let mut piece = Piece::with_capacity(expected_bytes);
        let picks = &self.samples[samples];
        for (sample, &pick) in self.read(picks)?.into_iter().zip(picks) {
            interrupt::check()?;
            let dataset = self.chosen.dataset(pick);
            let key = dataset.key(pick.index)?;
            let added = match sample {
                Ok(sample) => fields::add(self, &mut piece, pick, &key, &sample)?,
                Err(error) if error.kind() == ErrorKind::Data => {
                    dataset.catalog().check_present()?;
                    Err(Rejection::new(SkipKind::Unreadable, error.to_string()))
                }
                Err(error) => return Err(error),
            };
            if let Err(rejection) = added {
                piece.contents.bad.push(rejection.into_skip(key.as_bytes()));
            }
        }
        Ok(piece)
    }

    fn digest(&self, shard: &PlannedShard) -> String {
        format!("{:016x} {:?}", self.digest, shard.samples)
    }
}

/// The samples to read from one input.
#[derive(Default)]
struct Wanted {
    /// Their positions in the input.
    indices: Vec<usize>,
    /// Their positions in the piece.
    slots: Vec<usize>,
}

impl ConversionPlan {
    /// Reads samples together, so that those that lie close come in one range. Damage is an error
    /// in its own place.
    fn read(&self, picks: &[Pick]) -> Result<Vec<Result<Sample>>> {
        let mut by_input: BTreeMap<u32, Wanted> = BTreeMap::new();
        for (slot, pick) in picks.iter().enumerate() {
            let wanted = by_input.entry(pick.input).or_default();
            wanted.indices.push(pick.index);
            wanted.slots.push(slot);
        }
        let mut samples = vec![None; picks.len()];
        for (input, wanted) in by_input {
            let dataset = &self.chosen.inputs[input as usize].dataset;
            for read in dataset.reads(&wanted.indices)? {
                for (at, sample) in read.run() {
                    samples[wanted.slots[at]] = Some(sample);
                }
            }
        }
        Ok(samples.into_iter().flatten().collect())
    }
}
