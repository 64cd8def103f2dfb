//! Writes samples from a program straight into shards.
//!
//! A writer cannot say beforehand what it will write, and several may work on one dataset. So it makes no
//! claim until it commits, and its files in `.work` have a name of their own.

mod content;
mod labels;
mod shards;

use std::collections::{HashSet, VecDeque};
use std::ffi::OsStr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

pub use content::Content;
pub use labels::Label;
use serde_json::json;
use shardpack_format::{ShardFormat, Summary, content_hash, limits};
use shardpack_reader::Dataset;
use shardpack_storage::{Error, ErrorKind, Pool, Result, Store, Task, cores, interrupt};

use self::content::Pending;
use self::labels::Labeller;
use self::shards::{Files, ShardWriter};
use crate::claim::Job;
use crate::destination::Destination;
use crate::edition::{Edition, Mode, Shards, Wish};
use crate::options::{DEFAULT_SHARD_BYTES, check_split_name};
use crate::piece::Style;

/// Samples go to the threads in groups of up to this size, since handing over one costs more than a small one takes.
const GROUP_BYTES: u64 = 512 << 10;
const GROUP_SAMPLES: usize = 256;
/// What may be waiting to be encoded and written.
const MOST_HELD_BYTES: u64 = 64 << 20;
const MOST_HELD_GROUPS: usize = 256;
/// How long to go on trying while other writers commit.
const COMMIT_PATIENCE: Duration = Duration::from_secs(120);
/// How often to try again when a work file is gone, as happens when another writer has finished our commit.
const MOST_VANISHINGS: u32 = 10;

/// How to write. The fields are the Python writer's arguments.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct WriterOptions {
    /// The split that gets the samples.
    pub split: String,
    /// The class names. Without them, names become classes as they come, and numbers stand for themselves.
    pub classes: Option<Vec<String>>,
    /// The shards' container: by default that of the dataset that is added to, or else tar.
    pub format: Option<ShardFormat>,
    /// The most bytes in a shard, unless one sample alone is larger.
    pub shard_size: u64,
    /// Compress each sample.
    pub zstd: bool,
    /// The quality of JPEGs that are made of pixels, from 1 to 100.
    pub quality: u8,
    /// Add to the split if it exists.
    pub append: bool,
    /// Replace the split if it exists, and discard any unfinished pack.
    pub overwrite: bool,
    /// Threads that encode; by default one for each core.
    pub threads: Option<usize>,
}

impl Default for WriterOptions {
    fn default() -> Self {
        Self {
            split: "train".into(),
            classes: None,
            format: None,
            shard_size: DEFAULT_SHARD_BYTES,
            zstd: false,
            quality: 90,
            append: false,
            overwrite: false,
            threads: None,
        }
    }
}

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
    group: Vec<Pending>,
    group_bytes: u64,
    encoders: Pool,
    /// One thread, which writes the groups in order.
    lane: Pool,
    under_way: VecDeque<(u64, Task<()>)>,
    shards: Arc<Mutex<ShardWriter>>,
    files: Files,
    failure: Option<Error>,
    is_settled: bool,
}

impl Writer {
    /// Begins a split at a path or URL.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Usage`] if the location holds something other than a dataset, or has the split and the
    /// options do not say what to do about that.
    pub fn create(location: impl AsRef<OsStr>, options: WriterOptions) -> Result<Self> {
        Self::in_store(&Store::new(location)?, options)
    }

    /// As [`Self::create`], for a store that was opened with settings of its own.
    pub fn in_store(store: &Store, options: WriterOptions) -> Result<Self> {
        check_split_name(&options.split)?;
        if options.shard_size == 0
            || options.threads == Some(0)
            || !(1..=100).contains(&options.quality)
            || options.append && options.overwrite
        {
            return Err(Error::usage(
                "shard_size and threads must be at least 1, quality from 1 to 100, and append cannot go with overwrite",
            ));
        }
        let mut began = Destination::open(store)?.check_unused()?;
        let exists = began.manifest.splits.contains_key(&options.split);
        if exists && !options.append && !options.overwrite {
            let cause = format!("it holds a dataset with the split {} already", options.split);
            return Err(began.refuse(cause, "pass append=True or overwrite=True, or name another split"));
        }
        match began.claim.job {
            Some(_) if options.overwrite => began.claim(None, Vec::new())?,
            _ => began.admit(&Job::default())?,
        }
        let edition = edition(&began, &options, false)?;
        let earlier = began
            .catalog
            .as_ref()
            .filter(|_| exists && options.append)
            .map(|catalog| catalog.dataset(Some(&options.split)));
        let files = Files::new(store, &options.split);
        Ok(Self {
            earlier: earlier.transpose()?,
            labeller: Labeller::new(edition.clone(), options.classes.as_deref())?,
            keys: HashSet::new(),
            group: Vec::new(),
            group_bytes: 0,
            encoders: Pool::new(options.threads.unwrap_or_else(cores)),
            lane: Pool::new(1),
            under_way: VecDeque::new(),
            shards: Arc::new(Mutex::new(ShardWriter::new(files.clone(), edition, options.shard_size))),
            files,
            failure: None,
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
        self.failure.clone().map_or(Ok(()), Err)?;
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
                Error::usage(format!("the split {} has this key already", self.options.split))
                    .remedy("give each sample a key of its own"),
            ));
        }
        let mut sample = Pending::new(key, fields.into_iter().collect()).map_err(blame)?;
        (sample.labels, sample.multi_label) = self.labeller.resolve(label).map_err(blame)?;
        self.keys.insert(hash);
        self.group_bytes += sample.bytes();
        self.group.push(sample);
        if self.group_bytes >= GROUP_BYTES || self.group.len() >= GROUP_SAMPLES {
            self.hand_over();
            self.wait_until(MOST_HELD_GROUPS)?;
        }
        Ok(())
    }

    /// How many samples it has taken.
    pub fn samples(&self) -> usize {
        self.keys.len()
    }

    /// Makes the samples part of the dataset, in one step. With none, it changes nothing.
    ///
    /// # Errors
    ///
    /// If a sample could not be encoded or written, or another run has changed this split meanwhile.
    pub fn commit(mut self) -> Result<Summary> {
        self.failure.clone().map_or(Ok(()), Err)?;
        self.hand_over();
        self.wait_until(0)?;
        let shards = self.shards.lock().unwrap_or_else(PoisonError::into_inner).finish()?;
        if shards.is_empty() {
            if !self.options.append || self.began.catalog.is_none() {
                return Err(self.began.refuse(
                    "no sample was written, and a split cannot be empty".into(),
                    "nothing was changed",
                ));
            }
            return Ok((&self.began.manifest).into());
        }
        let (started, mut vanishings) = (Instant::now(), 0..MOST_VANISHINGS);
        loop {
            match self.try_commit(shards.clone()) {
                Err(error)
                    if error.kind() == ErrorKind::AlreadyExists && started.elapsed() < COMMIT_PATIENCE =>
                {
                    std::thread::sleep(interrupt::SLICE);
                    interrupt::check()?;
                }
                Err(error) if error.kind() == ErrorKind::NotFound && vanishings.next().is_some() => {}
                // Of writers that tidy up together, each may have left that to another.
                Ok(summary) if self.began.store.renames() => {
                    let _ = self.files.clear_work();
                    return Ok(summary);
                }
                committed => return committed,
            }
        }
    }

    fn try_commit(&mut self, shards: Shards) -> Result<Summary> {
        let (now, split) = (Destination::open(&self.began.store)?, &self.options.split);
        let segments = |destination: &Destination| destination.manifest.splits.get(split).cloned();
        // Another writer may have found our last attempt, and finished it.
        if segments(&now)
            .iter()
            .flat_map(|split| split.shards())
            .any(|shard| shard.path == shards[0].0.path && shard.blake3 == shards[0].0.blake3)
            && self.is_settled
        {
            return Ok((&now.manifest).into());
        }
        self.is_settled = false;
        let is_claimed = now.claim.job.is_some()
            && now
                .claim
                .files
                .iter()
                .any(|path| shardpack_format::names::index_number(split, path).is_some());
        if segments(&now) != segments(&self.began) || is_claimed {
            return Err(now.refuse(
                format!("another run has written the split {split} meanwhile"),
                "let one run at a time write a split, or give each its own",
            ));
        }
        self.files.check_present(&shards)?;
        let mut edition = edition(&now, &self.options, self.labeller.multi_label())?;
        self.labeller.settle(&mut edition).map_err(|error| error.at(now.store.to_string()))?;
        edition.generation.options =
            json!({"format": edition.style.format, "shard_size": self.options.shard_size, "writer": true})
                .as_object()
                .cloned()
                .unwrap_or_default();
        let outcome = edition.conclude(vec![(split.clone(), shards)], |path, fill| {
            let mut output = self.files.create(path)?;
            fill(&mut output).and_then(|()| output.finish())
        })?;
        now.check_free(&Vec::from_iter(
            outcome.files.iter().filter(|_| now.store.renames()).map(|file| file.path.clone()),
        ))?;
        // From here on the files may be the dataset's, even if a step fails.
        self.is_settled = true;
        Ok((&now.commit_as(outcome, now.claim.job.is_some())?).into())
    }

    fn hand_over(&mut self) {
        let (group, quality) = (std::mem::take(&mut self.group), self.options.quality);
        let style = Style { classes: Vec::new(), ..*self.labeller.style() };
        let encoded = self.encoders.spawn(move || {
            group.into_iter().map(|sample| sample.encode(&style, quality)).collect::<Result<Vec<_>>>()
        });
        let shards = Arc::clone(&self.shards);
        let written = self
            .lane
            .spawn(move || shards.lock().unwrap_or_else(PoisonError::into_inner).add_all(encoded.wait()));
        self.under_way.push_back((std::mem::take(&mut self.group_bytes), written));
    }

    fn wait_until(&mut self, most_groups: usize) -> Result<()> {
        while let Some((_, oldest)) = self.under_way.front() {
            let has_room = self.under_way.len() <= most_groups
                && self.under_way.iter().map(|(bytes, _)| bytes).sum::<u64>() <= MOST_HELD_BYTES;
            if has_room && !oldest.has_ended() {
                break;
            }
            self.under_way
                .pop_front()
                .map_or(Ok(()), |(_, oldest)| oldest.wait())
                .inspect_err(|error| self.failure = Some(error.clone()))?;
        }
        Ok(())
    }
}

fn edition(destination: &Destination, options: &WriterOptions, multi_label: bool) -> Result<Edition> {
    let mode = if options.overwrite { Mode::ReplaceSplits } else { Mode::Append };
    let wish = Wish {
        mode,
        splits: &[&options.split],
        format: options.format,
        zstd: options.zstd,
        multi_label,
        mixed: false,
    };
    Edition::new(destination, &wish, if destination.store.renames() { &[] } else { &destination.claim.files })
}

impl Drop for Writer {
    fn drop(&mut self) {
        // A forked child has a copy of the writer, and must leave the parent's files alone.
        if self.is_settled || !self.files.is_of_this_process() {
            return;
        }
        self.under_way.clear();
        self.shards.lock().unwrap_or_else(PoisonError::into_inner).abandon();
        // What cannot be removed now goes when the split is next written.
        let _ = self.files.remove_all();
    }
}
