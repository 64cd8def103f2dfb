//! Cuts a writer's samples into shards as they come.

use std::sync::Arc;

use shardpack_format::ShardFormatExt;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};

use crate::destination::output::Output;
use crate::destination::{NewFile, Run, Target};
use crate::edition::Edition;
use crate::shard::piece::{Contents, Piece, Shards};

pub(super) struct ShardWriter {
    run: Arc<Run>,
    split: String,
    edition: Edition,
    shard_bytes: u64,
    /// The next shards, which may be written now.
    targets: Vec<Target>,
    open: Option<(Output, Contents)>,
    finished: Shards,
    /// After a failure samples are missing, so nothing more may be written.
    failure: Option<Error>,
}

impl ShardWriter {
    pub(super) fn new(run: Arc<Run>, split: String, edition: Edition, shard_bytes: u64) -> Self {
        Self {
            run,
            split,
            edition,
            shard_bytes,
            targets: Vec::new(),
            open: None,
            finished: Vec::new(),
            failure: None,
        }
    }

    pub(super) fn add_all(&mut self, samples: Result<Vec<Piece>>) -> Result<()> {
        if self.failure.is_none() {
            self.failure = samples
                .and_then(|samples| samples.into_iter().try_for_each(|sample| self.add(sample)))
                .err();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn add(&mut self, sample: Piece) -> Result<()> {
        let more_bytes = (sample.bytes.len() + self.edition.style.format.trailer().len()) as u64;
        if self
            .open
            .as_ref()
            .is_some_and(|(output, _)| output.bytes() + more_bytes > self.shard_bytes)
        {
            self.close()?;
        }
        let (output, contents) = match &mut self.open {
            Some(open) => open,
            none => {
                if self.targets.is_empty() {
                    self.targets =
                        prepare_more(&self.run, &self.edition, &self.split, self.finished.len())?;
                }
                none.insert((
                    self.run.create(&self.targets.remove(0))?,
                    Contents::default(),
                ))
            }
        };
        sample.write(output, contents)
    }

    fn close(&mut self) -> Result<()> {
        if let Some((mut output, contents)) = self.open.take() {
            output.write(&self.edition.style.trailer())?;
            self.finished.push((output.finish()?, contents));
        }
        Ok(())
    }

    pub(super) fn finish(&mut self) -> Result<Shards> {
        self.failure.clone().map_or(Ok(()), Err)?;
        self.close()?;
        Ok(std::mem::take(&mut self.finished))
    }

    pub(super) fn abandon(&mut self) {
        (self.open, self.failure) = (
            None,
            Some(Error::new(ErrorKind::Interrupted, "the writer was dropped")),
        );
    }
}

/// Reserving names takes a look at all that are reserved. So the more shards there are, the more it takes at once.
fn prepare_more(run: &Run, edition: &Edition, split: &str, finished: usize) -> Result<Vec<Target>> {
    let numbers = finished..=finished + finished / 8;
    run.prepare(
        numbers
            .map(|at| NewFile::new(&edition.shard_path(split, at), ""))
            .collect(),
    )
}
