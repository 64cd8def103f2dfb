//! What a change of packed samples tells its caller.

use serde::Serialize;

/// What `edit` or `pack --sync` has changed, or would in a dry run.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Changes {
    /// How many samples are new.
    pub added: u64,
    /// How many are gone.
    pub removed: u64,
    /// How many have other files or annotations.
    pub replaced: u64,
    /// How many have another path or split.
    pub moved: u64,
    /// How many have only other labels.
    pub relabelled: u64,
    /// How many of the dataset's shards were written again or removed.
    pub rewritten_shards: usize,
    /// The first 1,000 samples of each kind.
    pub samples: Vec<ChangedSample>,
}

/// One sample that has changed.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ChangedSample {
    /// `added`, `removed`, `replaced`, `moved` or `relabelled`.
    pub change: &'static str,
    /// The split that it is in, or if it is gone, that it was in.
    pub split: String,
    /// Its key, likewise.
    pub key: String,
}

const MAX_NAMED: u64 = 1000;

#[derive(Clone, Copy)]
pub(crate) enum ChangeKind {
    Added,
    Removed,
    Replaced,
    Moved,
    Relabelled,
}

impl Changes {
    pub(crate) fn note(&mut self, kind: ChangeKind, split: &str, key: &str) {
        let (change, count) = match kind {
            ChangeKind::Added => ("added", &mut self.added),
            ChangeKind::Removed => ("removed", &mut self.removed),
            ChangeKind::Replaced => ("replaced", &mut self.replaced),
            ChangeKind::Moved => ("moved", &mut self.moved),
            ChangeKind::Relabelled => ("relabelled", &mut self.relabelled),
        };
        *count += 1;
        if *count <= MAX_NAMED {
            let (split, key) = (split.into(), key.into());
            self.samples.push(ChangedSample { change, split, key });
        }
    }
}
