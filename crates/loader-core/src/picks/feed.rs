//! Steps whose indices come from the host's sampler.
//!
//! The host runs its sampler on the thread that takes the batches, and feeds a pass far enough
//! ahead that nothing else ever waits for it.

use std::sync::mpsc::{self, Receiver, Sender};

use super::pick::{Pick, Step, TRANSFORMS};
use crate::extras::SamplerKind;
use crate::options::Ranks;
use crate::order::hash;

pub(crate) struct Feed {
    kind: SamplerKind,
    /// It differs between ranks, to which a sampler may deal copies of one index.
    key: u64,
    position: u64,
    readers: Vec<Sender<Step>>,
    /// How many steps it has been given.
    pub(crate) steps: u64,
}

impl Feed {
    pub(super) fn new(kind: SamplerKind, epoch_key: u64, position: u64, ranks: Ranks) -> Self {
        Self {
            kind,
            key: hash(hash(epoch_key, TRANSFORMS), ranks.rank),
            position,
            readers: Vec::new(),
            steps: 0,
        }
    }

    /// The steps that it is given from now on. They end when it is dropped.
    pub(super) fn subscribe(&mut self) -> Receiver<Step> {
        let (sender, steps) = mpsc::channel();
        self.readers.push(sender);
        steps
    }

    /// Adds a batch. Its seeds follow from its position, so an index that comes again gets others.
    pub(crate) fn push(&mut self, indices: &[usize]) {
        let key = hash(self.key, self.position);
        let mut picks = Vec::with_capacity(indices.len());
        for (slot, &index) in (0..).zip(indices) {
            picks.push(Pick {
                source: 0,
                index,
                seed: hash(key, slot),
                group_end: 0,
            });
        }
        let start = self.position;
        self.position = start.saturating_add(match self.kind {
            SamplerKind::Samples => indices.len() as u64,
            SamplerKind::Batches => 1,
        });
        let step = Step {
            positions: start..self.position,
            picks: Some(picks),
            bucket: None,
        };
        for reader in &self.readers {
            // A reader that has failed reports that by itself.
            let _ = reader.send(step.clone());
        }
        self.steps += 1;
    }
}
