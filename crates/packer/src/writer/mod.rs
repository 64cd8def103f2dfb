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

use shardpack_format::{content_hash, limits};
use shardpack_reader_core::{Dataset, DatasetExt};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Pool, Result, warning};
use shardpack_storage::Store;

use self::content::Pending;
use self::labels::Labeller;
use self::pipeline::Pipeline;
use crate::destination::claim::Job;
use crate::destination::{Destination, Run};

pub use self::content::{Content, Pixels};
pub use self::labels::Label;
pub use self::options::WriterOptions;

/// How long dropping a writer waits for its files to go, and how much longer for each. A store may
/// be silent.
const DISCARD_TIMEOUT: Duration = Duration::from_secs(3);
const DISCARD_TIMEOUT_PER_FILE: Duration = Duration::from_millis(20);

/// Writes one split, in the order given. Nothing shows before [`Writer::commit`], and dropping it
/// uncommitted removes what it wrote.
///
/// ```no_run
/// use shardpack_packer::{Content, Label, Writer, WriterOptions};
///
/// let mut writer = Writer::create("captions", WriterOptions::default())?;
/// let fields = [("txt".into(), Content::Bytes(b"a cat".to_vec()))];
/// writer.write("cat/1", fields, Some(Label::Name("cat".into())))?;
/// writer.commit()?;
/// # Ok::<(), shardpack_packer::Error>(())
/// ```
pub struct Writer {
    options: WriterOptions,
    /// The destination as it was at the start.
    began: Destination,
    /// The split's samples there, if they stay.
    earlier: Option<Dataset>,
    labeller: Labeller,
    keys: HashSet<u128>,
    /// Whether its samples get entry points, which the dataset may have asked for at the start.
    has_entry_points: bool,
    /// It is `None` only while the writer is dropped.
    pipeline: Option<Pipeline>,
    run: Arc<Run>,
    /// A forked child has a copy of the writer, and must leave the parent's files alone.
    process: u32,
    /// Whether the files may be the dataset's by now, so that they must not be removed.
    may_be_committed: bool,
}

impl Writer {
    /// Begins a split at a path or URL.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Usage`] if an option is out of range, or if the location holds something other
    /// than a dataset, or has the split and the options do not say what to do about that.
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
        let split = &options.split;
        let exists = began.manifest.splits.contains_key(split);
        if exists && !options.append && !options.overwrite {
            let cause = format!("it holds a dataset with the split {split} already");
            let remedy = "pass append=True or overwrite=True, or name another split";
            return Err(began.refuse(&cause).remedy(remedy));
        }
        if options.overwrite {
            began.discard_claims()?;
        } else {
            began.admit(&Job::default())?;
        }
        let draft = options.draft(&began, false)?;
        if let Some(lack) = draft.entry_point_warning(options.entry_points) {
            warning::report(&lack.message);
        }
        let run = Arc::new(began.begin_writer(split));
        let earlier = match began.catalog() {
            Some(catalog) if exists && options.append => Some(catalog.dataset(Some(split))?),
            _ => None,
        };
        Ok(Self {
            earlier,
            labeller: Labeller::new(draft.clone(), options.classes.as_deref())?,
            keys: HashSet::new(),
            has_entry_points: draft.schema.entry_points,
            pipeline: Some(Pipeline::new(Arc::clone(&run), draft, &options)),
            run,
            process: std::process::id(),
            may_be_committed: false,
            began,
            options,
        })
    }

    /// Adds a sample. It waits only if the threads are far behind.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Usage`] for a repeated key, or a field or label that cannot be stored; the
    /// sample is then left out, and the writer can go on. Any other error may be that of an earlier
    /// sample, and is final.
    pub fn write(
        &mut self,
        key: &str,
        fields: impl IntoIterator<Item = (String, Content)>,
        label: Option<Label>,
    ) -> Result<()> {
        self.wait_for_room(Duration::MAX)?;
        let at_key = |error: Error| error.at(format!("key {:.200}", format!("{key:?}")));
        check_key_length(key).map_err(at_key)?;
        let hash = content_hash(key.as_bytes());
        if self.was_packed(key)? || self.keys.contains(&hash) {
            let cause = format!("the split {} has this key already", self.options.split);
            let error = Error::usage(cause).remedy("give each sample a key of its own");
            return Err(at_key(error));
        }
        let mut sample = Pending::new(key, fields.into_iter().collect()).map_err(at_key)?;
        sample.labels = self.labeller.resolve(label).map_err(at_key)?;
        sample.multi_label = self.labeller.multi_label();
        self.keys.insert(hash);
        self.pipeline()?.add(sample);
        Ok(())
    }

    /// Whether the split had this key before the writer began.
    fn was_packed(&self, key: &str) -> Result<bool> {
        let Some(earlier) = &self.earlier else {
            return Ok(false);
        };
        match earlier.index_of(key) {
            Ok(_) => Ok(true),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) => Err(error),
        }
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
}

fn check_key_length(key: &str) -> Result<()> {
    let limit = limits::KEY_BYTES;
    if !(1..=limit).contains(&key.len()) {
        let cause = format!("a key has from 1 to {limit} bytes, not {}", key.len());
        return Err(Error::usage(cause));
    }
    Ok(())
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
            std::mem::forget(pipeline);
            return;
        }
        if self.may_be_committed {
            return;
        }
        let stop = pipeline.abandon();
        let run = Arc::clone(&self.run);
        let timeout = DISCARD_TIMEOUT + DISCARD_TIMEOUT_PER_FILE * run.files_begun() as u32;
        let discarding = Pool::new(1).spawn(move || {
            stop();
            run.discard()
        });
        // What is not removed now goes when the split is next written.
        let _ = discarding.wait_for(timeout);
    }
}
