//! Commits a writer's shards onto the dataset as it is by then, and tries again if another run is
//! quicker.

use std::time::Duration;

use serde_json::json;
use shardpack_format::Summary;
use shardpack_format::manifest::Manifest;
use shardpack_runtime::{ErrorExt, ErrorKind, Result};
use shardpack_storage::Backoff;

use super::Writer;
use crate::destination::Destination;
use crate::shard::piece::Shards;

/// Each attempt that is lost is another run's commit. This counts no time, since a writer may be
/// paused.
const MAX_ATTEMPTS: usize = 1000;

impl Writer {
    /// Makes the samples part of the dataset, in one step.
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::Usage`] if another run has changed this split meanwhile, or if there is no
    ///   sample and [`append`](crate::WriterOptions::append) is not set.
    /// - [`ErrorKind::Data`] if a sample could not be encoded.
    /// - Those that [any job](crate#errors) may have.
    pub fn commit(mut self) -> Result<Summary> {
        self.wait_for_room(Duration::MAX)?;
        let shards = self.pipeline()?.finish()?;
        if !shards.is_empty() {
            return self.commit_with_retries(&shards);
        }
        if !self.options.append || self.began.catalog().is_none() {
            let cause = "no sample was written, and a split cannot be empty";
            return Err(self.began.refuse(cause).remedy("nothing was changed"));
        }
        Ok(Summary::from(&self.began.manifest))
    }

    fn commit_with_retries(&mut self, shards: &Shards) -> Result<Summary> {
        let mut backoff = Backoff::new(Duration::from_micros(200), Duration::from_secs(1));
        let mut attempts = 1;
        loop {
            let error = match self.try_commit(shards) {
                Ok(manifest) => return Ok(Summary::from(&manifest)),
                Err(error) => error,
            };
            if error.kind() != ErrorKind::AlreadyExists || attempts == MAX_ATTEMPTS {
                return Err(error);
            }
            attempts += 1;
            backoff.wait()?;
        }
    }

    fn try_commit(&mut self, shards: &Shards) -> Result<Manifest> {
        let now = Destination::open(&self.began.store)?;
        let split = &self.options.split;
        let has_changed = now.manifest.splits.get(split) != self.began.manifest.splits.get(split);
        if has_changed || now.claims.iter().any(|claim| claim.splits.contains(split)) {
            let cause = format!("another run has written the split {split} meanwhile");
            let remedy = "let one run at a time write a split, or give each its own";
            return Err(now.refuse(&cause).remedy(remedy));
        }
        let files: Vec<_> = shards.iter().map(|(file, _)| file).collect();
        self.run.check_present(&files)?;
        let mut draft = self.options.draft(&now, self.labeller.multi_label())?;
        let merged = self.labeller.merge_into(&mut draft.schema);
        merged.map_err(|error| error.at(now.store.to_string()))?;
        draft.generation.options.extend([
            ("format".into(), json!(draft.schema.format)),
            ("shard_size".into(), json!(self.options.shard_size)),
            ("writer".into(), json!(true)),
        ]);
        if self.has_entry_points {
            draft.generation.set_has_entry_points();
        }
        let outcome = draft.finish(vec![(split.clone(), shards.clone())], &self.run)?;
        let committed = now.commit(&self.run, outcome);
        // After any other failure the manifest may have been replaced, or may yet be.
        self.may_be_committed = match &committed {
            Ok(_) => true,
            Err(error) => !matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::Usage),
        };
        committed
    }
}
