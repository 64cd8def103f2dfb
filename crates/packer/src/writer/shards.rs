//! Cuts a writer's samples into shards as they come.

use std::sync::Arc;

use shardpack_format::ShardFormatExt;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};
use shardpack_storage::Spill;

use crate::destination::output::Output;
use crate::destination::{NewFile, Run, Target};
use crate::draft::ManifestDraft;
use crate::shard::piece::{Contents, Piece, Shards};

pub(super) struct ShardWriter {
    run: Arc<Run>,
    split: String,
    draft: ManifestDraft,
    shard_bytes: u64,
    /// The next shards, which may be written now.
    targets: Vec<Target>,
    open: Option<(Output, Contents)>,
    finished: Shards,
    /// For the entry points of those.
    spill: Spill,
    /// After a failure samples are missing, so nothing more may be written.
    failure: Option<Error>,
}

impl ShardWriter {
    pub(super) fn new(
        run: Arc<Run>,
        split: String,
        draft: ManifestDraft,
        shard_bytes: u64,
    ) -> Self {
        Self {
            run,
            split,
            draft,
            shard_bytes,
            targets: Vec::new(),
            open: None,
            finished: Vec::new(),
            spill: Spill::default(),
            failure: None,
        }
    }

    pub(super) fn add_all(&mut self, samples: Result<Vec<Piece>>) -> Result<()> {
        self.check()?;
        let added = self.try_add_all(samples);
        self.failure = added.clone().err();
        added
    }

    fn try_add_all(&mut self, samples: Result<Vec<Piece>>) -> Result<()> {
        for sample in samples? {
            self.add(sample)?;
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn add(&mut self, sample: Piece) -> Result<()> {
        let more_bytes = (sample.bytes.len() + self.draft.schema.format.trailer().len()) as u64;
        if let Some((output, _)) = &self.open
            && output.bytes() + more_bytes > self.shard_bytes
        {
            self.close()?;
        }
        let (output, contents) = match &mut self.open {
            Some(open) => open,
            None => {
                let output = self.create_next()?;
                self.open.insert((output, Contents::default()))
            }
        };
        sample.write(output, contents)
    }

    fn create_next(&mut self) -> Result<Output> {
        if self.targets.is_empty() {
            // Reserving names takes a look at all that are reserved. So the more shards there are,
            // the more it takes at once.
            let next = self.finished.len();
            let new_file = |at| NewFile::new(&self.draft.shard_path(&self.split, at), "");
            let files = (next..=next + next / 8).map(new_file).collect();
            self.targets = self.run.prepare(files)?;
        }
        self.run.create(&self.targets.remove(0))
    }

    fn close(&mut self) -> Result<()> {
        if let Some((mut output, mut contents)) = self.open.take() {
            let entry_points = contents.index.entry_points();
            entry_points.move_out(|bytes| self.spill.keep(bytes))?;
            output.write(&self.draft.schema.trailer())?;
            self.finished.push((output.finish()?, contents));
        }
        Ok(())
    }

    pub(super) fn finish(&mut self) -> Result<Shards> {
        self.check()?;
        self.close()?;
        Ok(std::mem::take(&mut self.finished))
    }

    pub(super) fn abandon(&mut self) {
        self.open = None;
        self.failure = Some(Error::new(ErrorKind::Interrupted, "the writer was dropped"));
    }
}
