//! A writer's files, and the cutting of its samples into shards.

use std::sync::{Arc, Mutex, PoisonError};

use shardpack_format::names::WORK_FOLDER;
use shardpack_reader::Catalog;
use shardpack_storage::{Error, ErrorKind, Result, Store, parallel_map};

use crate::edition::{Edition, Shards};
use crate::piece::{Contents, Piece};
use crate::staging::{Output, random_name};
use crate::work::{WriterFile, inside};

/// The files of one writer. Clones share the list.
#[derive(Clone)]
pub(super) struct Files {
    store: Store,
    split: String,
    run: String,
    process: u32,
    begun: Arc<Mutex<Vec<String>>>,
}

impl Files {
    pub(super) fn new(store: &Store, split: &str) -> Self {
        Self {
            store: store.clone(),
            split: split.into(),
            run: random_name(),
            process: std::process::id(),
            begun: Arc::default(),
        }
    }

    pub(super) fn is_of_this_process(&self) -> bool {
        self.process == std::process::id()
    }

    pub(super) fn create(&self, path: &str) -> Result<Output> {
        let (own_path, mut begun) =
            (self.own_path(path), self.begun.lock().unwrap_or_else(PoisonError::into_inner));
        if begun.iter().any(|earlier| earlier == path) {
            self.store.remove(&own_path)?;
        }
        begun.push(path.into());
        if self.store.renames() {
            return Output::create(&self.store, &own_path, path);
        }
        self.store.check_creatable(path).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => {
                begun.pop();
                error
                    .with_kind(ErrorKind::Usage)
                    .remedy("let one run at a time write a split, or give each its own")
            }
            _ => error,
        })?;
        self.store.write(&own_path, b"")?;
        self.store.sync_folder(WORK_FOLDER)?;
        Output::create(&self.store, path, path)
    }

    /// Fails if someone has removed a finished shard, as when clearing the folder by hand.
    pub(super) fn check_present(&self, shards: &Shards) -> Result<()> {
        let checked = parallel_map(shards, self.store.concurrency(), |(file, _)| {
            let is_at = |path| self.store.size(path).map(|bytes| bytes == Some(file.bytes));
            if is_at(&file.staged_path)? || is_at(&file.path)? {
                return Ok(());
            }
            let error = Error::usage("something else removed it before the writer could commit");
            Err(error.at(self.store.describe(&file.path)).remedy("write the split again"))
        });
        checked.map(drop)
    }

    pub(super) fn remove_all(&self) -> Result<()> {
        let begun = self.begun.lock().unwrap_or_else(PoisonError::into_inner);
        if begun.is_empty() {
            return Ok(());
        }
        if !self.store.renames() {
            // A name that another writer has noted too, or has committed, may be that one's.
            let work = crate::work::Work::open(&self.store)?;
            let catalog = Catalog::find(&self.store)?;
            let others = work.noted().filter(|file| file.run != self.run).map(|file| file.path);
            let others: Vec<&str> =
                others.chain(catalog.iter().flat_map(|catalog| catalog.manifest().files())).collect();
            begun
                .iter()
                .filter(|path| !others.contains(&path.as_str()))
                .try_for_each(|path| self.store.remove(path))?;
            self.store.sync_folder("")?;
        }
        drop(begun);
        self.clear_work()
    }

    /// Removes what this writer has in the work folder, and the folder if that was all.
    pub(super) fn clear_work(&self) -> Result<()> {
        let work = crate::work::Work::open(&self.store)?;
        work.found()
            .filter(|name| WriterFile::parse(name).is_some_and(|file| file.run == self.run))
            .try_for_each(|name| work.remove(name))?;
        self.store.remove_folder(WORK_FOLDER)
    }

    fn own_path(&self, path: &str) -> String {
        inside(&WriterFile { split: &self.split, run: &self.run, path }.name())
    }
}

pub(super) struct ShardWriter {
    files: Files,
    edition: Edition,
    shard_bytes: u64,
    open: Option<(Output, Contents)>,
    finished: Shards,
    /// After a failure samples are missing, so nothing more may be written.
    failure: Option<Error>,
}

impl ShardWriter {
    pub(super) fn new(files: Files, edition: Edition, shard_bytes: u64) -> Self {
        Self { files, edition, shard_bytes, open: None, finished: Vec::new(), failure: None }
    }

    pub(super) fn add_all(&mut self, samples: Result<Vec<Piece>>) -> Result<()> {
        if self.failure.is_none() {
            self.failure =
                samples.and_then(|samples| samples.into_iter().try_for_each(|sample| self.add(sample))).err();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn add(&mut self, sample: Piece) -> Result<()> {
        let more_bytes = (sample.bytes.len() + self.edition.style.format.trailer().len()) as u64;
        if self.open.as_ref().is_some_and(|(output, _)| output.bytes() + more_bytes > self.shard_bytes) {
            self.close()?;
        }
        let (output, contents) = match &mut self.open {
            Some(open) => open,
            none => none.insert((
                self.files.create(&self.edition.shard_path(&self.files.split, self.finished.len()))?,
                Contents::default(),
            )),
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
        self.close().map(|()| std::mem::take(&mut self.finished))
    }

    pub(super) fn abandon(&mut self) {
        (self.open, self.failure) =
            (None, Some(Error::new(ErrorKind::Interrupted, "the writer was dropped")));
    }
}
