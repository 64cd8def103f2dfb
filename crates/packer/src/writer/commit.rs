//! Commits a writer's shards onto the dataset as it is by then, and tries again if another run is quicker.

use std::time::Duration;

use serde_json::json;
use shardpack_format::Summary;
use shardpack_format::manifest::Manifest;
use shardpack_runtime::{ErrorExt, ErrorKind, Result};
use shardpack_storage::Backoff;

use super::Writer;
use crate::destination::Destination;
use crate::shard::piece::Shards;

/// Each attempt that is lost is another run's commit. This counts no time, since a writer may be paused.
const MAX_ATTEMPTS: usize = 1000;

impl Writer {
    pub(super) fn commit_shards(&mut self, shards: &Shards) -> Result<Summary> {
        let mut backoff = Backoff::new(Duration::from_micros(200), Duration::from_secs(1));
        let mut attempts = 1;
        loop {
            match self.try_commit(shards) {
                Err(error)
                    if error.kind() == ErrorKind::AlreadyExists && attempts < MAX_ATTEMPTS =>
                {
                    attempts += 1;
                    backoff.wait()?;
                }
                committed => return committed.map(|manifest| (&manifest).into()),
            }
        }
    }

    fn try_commit(&mut self, shards: &Shards) -> Result<Manifest> {
        let (now, split) = (Destination::open(&self.began.store)?, &self.options.split);
        let has_changed = now.manifest.splits.get(split) != self.began.manifest.splits.get(split);
        if has_changed || now.claims.iter().any(|claim| claim.splits.contains(split)) {
            return Err(now.refuse(
                format!("another run has written the split {split} meanwhile"),
                "let one run at a time write a split, or give each its own",
            ));
        }
        self.run
            .check_present(&Vec::from_iter(shards.iter().map(|(file, _)| file)))?;
        let mut edition = self.options.edition(&now, self.labeller.multi_label())?;
        self.labeller
            .settle(&mut edition)
            .map_err(|error| error.at(now.store.to_string()))?;
        edition.generation.options.extend([
            ("format".into(), json!(edition.style.format)),
            ("shard_size".into(), json!(self.options.shard_size)),
            ("writer".into(), json!(true)),
        ]);
        let outcome = edition.conclude(vec![(split.clone(), shards.clone())], &self.run)?;
        let committed = now.commit(&self.run, outcome);
        // After any other failure the manifest may have been replaced, or may yet be.
        let is_refused = |kind| matches!(kind, ErrorKind::AlreadyExists | ErrorKind::Usage);
        self.is_settled = !committed
            .as_ref()
            .is_err_and(|error| is_refused(error.kind()));
        committed
    }
}
