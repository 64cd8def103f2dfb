//! Writes samples from a program straight into shards.

mod commit;
mod content;
mod labels;
mod options;
mod pipeline;
mod shards;

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use shardpack_format::{Summary, content_hash, limits};
use shardpack_reader_core::{Dataset, DatasetExt};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Pool, Result};
use shardpack_storage::Store;

use self::content::Pending;
use self::labels::Labeller;
use self::pipeline::Pipeline;
use crate::destination::claim::Job;
use crate::destination::{Destination, Run};

pub use self::content::{Content, Pixels};
pub use self::labels::Label;
pub use self::options::WriterOptions;

/// How long dropping a writer waits for its files to go, and how much longer for each. A store may be silent.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(3);
const DISCARD_TIMEOUT_PER_FILE: Duration = Duration::from_millis(20);

/// Writes one split, in the order given. Nothing shows before [`Writer::commit`], and dropping it
/// uncommitted removes what it wrote.
///
/// ```no_run
/// use shardpack_packer::{Content, Label, Writer, WriterOptions};
///
/// let mut writer = Writer::create("captions", WriterOptions::default())?;
/// writer.write("cat/1", [("txt".into(), Content::Bytes(b"a cat".to_vec()))], Some(Label::Name("cat".into())))?;
/// writer.commit()?;
/// # Ok::<(), shardpack_packer::Error>(())
/// ```
pub struct Writer {
    options: WriterOptions,
    /// The destination as it was at the start, and the split's samples there if they stay.
    began: Destination,
    earlier: Option<Dataset>,
    labeller: Labeller,
    keys: HashSet<u128>,
    /// It is `None` only while the writer is dropped.
    pipeline: Option<Pipeline>,
    run: Arc<Run>,
    /// A forked child has a copy of the writer, and must leave the parent's files alone.
    process: u32,
    /// Whether the files may be the dataset's by now, so that they must not be removed.
    is_settled: bool,
}

impl Writer {
    /// Begins a split at a path or URL.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Usage`] if an option is out of range, or if the location holds something other than a
    /// dataset, or has the split and the options do not say what to do about that.
    pub fn create(location: impl AsRef<OsStr>, options: WriterOptions) -> Result<Self> {
        Self::in_store(&Store::new(location)?, options)
    }

    /// As [`Self::create`], for a store that was opened with settings of its own.
    ///
    /// # Errors
    ///
    /// As for [`Self::create`].
    pub fn in_store(store: &Store, options: WriterOptions) -> Result<Self> {
        options.check()?;
        let began = Destination::open(store)?.check_unused()?;
        let exists = began.manifest.splits.contains_key(&options.split);
        if exists && !options.append && !options.overwrite {
            let cause = format!(
                "it holds a dataset with the split {} already",
                options.split
            );
            return Err(began.refuse(
                cause,
                "pass append=True or overwrite=True, or name another split",
            ));
        }
        if options.overwrite {
            began.discard_claims()?;
        } else {
            began.admit(&Job::default())?;
        }
        let edition = options.edition(&began, false)?;
        let earlier = began.catalog().filter(|_| exists && options.append);
        let earlier = earlier.map(|catalog| catalog.dataset(Some(&options.split)));
        let run = Arc::new(began.begin_writer(&options.split));
        Ok(Self {
            earlier: earlier.transpose()?,
            labeller: Labeller::new(edition.clone(), options.classes.as_deref())?,
            keys: HashSet::new(),
            pipeline: Some(Pipeline::new(Arc::clone(&run), edition, &options)),
            run,
            process: std::process::id(),
            is_settled: false,
            began,
            options,
        })
    }

    /// Adds a sample. It waits only if the threads are far behind.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Usage`] for a repeated key, or a field or label that cannot be stored; the sample is then
    /// left out, and the writer can go on. Any other error may be that of an earlier sample, and is final.
    pub fn write(
        &mut self,
        key: &str,
        fields: impl IntoIterator<Item = (String, Content)>,
        label: Option<Label>,
    ) -> Result<()> {
        self.wait_for_room(Duration::MAX)?;
        let blame = |error: Error| error.at(format!("key {:.200}", format!("{key:?}")));
        if !(1..=limits::KEY_BYTES).contains(&key.len()) {
            return Err(blame(Error::usage(format!(
                "a key has from 1 to {} bytes, not {}",
                limits::KEY_BYTES,
                key.len()
            ))));
        }
        let was_packed = match self.earlier.as_ref().map(|earlier| earlier.index_of(key)) {
            Some(Err(error)) if error.kind() != ErrorKind::NotFound => return Err(error),
            found => found.is_some_and(|found| found.is_ok()),
        };
        let hash = content_hash(key.as_bytes());
        if was_packed || self.keys.contains(&hash) {
            return Err(blame(
                Error::usage(format!(
                    "the split {} has this key already",
                    self.options.split
                ))
                .remedy("give each sample a key of its own"),
            ));
        }
        let mut sample = Pending::new(key, fields.into_iter().collect()).map_err(blame)?;
        (sample.labels, sample.multi_label) = self.labeller.resolve(label).map_err(blame)?;
        self.keys.insert(hash);
        self.pipeline()?.add(sample);
        Ok(())
    }

    /// Waits up to about `limit` for the threads that encode and store, and says whether
    /// [`Self::write`] can now go on at once. Fails as that does if an earlier sample was lost.
    pub fn wait_for_room(&mut self, limit: Duration) -> Result<bool> {
        if self.process != std::process::id() {
            return Err(Error::usage("this writer was opened before a fork")
                .at(self.began.store.to_string())
                .remedy("open a writer in each process, and give each a split of its own"));
        }
        self.pipeline()?.wait_for_room(limit)
    }

    fn pipeline(&mut self) -> Result<&mut Pipeline> {
        self.pipeline
            .as_mut()
            .ok_or_else(|| Error::usage("the writer was dropped"))
    }

    /// How many samples it has taken.
    pub fn samples(&self) -> usize {
        self.keys.len()
    }

    /// Makes the samples part of the dataset, in one step.
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::Usage`] if another run has changed this split meanwhile, or if there is no sample and
    ///   [`append`](WriterOptions::append) is not set.
    /// - [`ErrorKind::Data`] if a sample could not be encoded.
    /// - Those that [any job](crate#errors) may have.
    pub fn commit(mut self) -> Result<Summary> {
        self.wait_for_room(Duration::MAX)?;
        let shards = self.pipeline()?.finish()?;
        if shards.is_empty() {
            if !self.options.append || self.began.catalog().is_none() {
                return Err(self.began.refuse(
                    "no sample was written, and a split cannot be empty".into(),
                    "nothing was changed",
                ));
            }
            return Ok((&self.began.manifest).into());
        }
        self.commit_shards(&shards)
    }
}

impl fmt::Debug for Writer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Writer")
            .field("location", &self.began.store.to_string())
            .field("split", &self.options.split)
            .field("samples", &self.samples())
            .finish_non_exhaustive()
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        let Some(mut pipeline) = self.pipeline.take() else {
            return;
        };
        if self.process != std::process::id() {
            return std::mem::forget(pipeline);
        }
        if self.is_settled {
            return;
        }
        let (stop, run) = (pipeline.abandon(), Arc::clone(&self.run));
        let timeout = DISCARD_TIMEOUT + DISCARD_TIMEOUT_PER_FILE * run.files_begun() as u32;
        let discarding = Pool::new(1).spawn(move || {
            stop();
            run.discard()
        });
        // What is not removed now goes when the split is next written.
        let _ = discarding.wait_for(timeout);
    }
}
