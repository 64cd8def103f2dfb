//! The packer's writer, for `_writer.py`.

use std::sync::{Mutex, TryLockError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use numpy::{Element, PyReadonlyArray3};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use shardpack_packer::{Content, Error, Label, Pixels, WriterOptions};
use shardpack_runtime::{ErrorExt, PerProcess, Result, interrupt, lock, parse_size};

use crate::error::raise;
use crate::location::Location;
use crate::warning::detach;

const FORK_REMEDY: &str = "open a writer in each process, and give each a split of its own";
const SIGNAL_REMEDY: &str =
    "let the handler set a flag, and close the writer once `write` has returned";
/// How long a thread sleeps before it asks again for a writer that another thread is using.
const LOCK_PAUSE: Duration = Duration::from_micros(100);

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Keywords {
    split: String,
    classes: Option<Vec<String>>,
    format: Option<String>,
    shard_size: String,
    zstd: bool,
    entry_points: bool,
    quality: u8,
    append: bool,
    overwrite: bool,
    threads: Option<usize>,
}

impl Keywords {
    fn into_options(self) -> Result<WriterOptions> {
        let mut options = WriterOptions::default();
        let format = self.format.map(|name| name.parse()).transpose();
        options.format = format.map_err(Error::usage)?;
        options.shard_size = parse_size(&self.shard_size)?;
        options.split = self.split;
        options.classes = self.classes;
        options.zstd = self.zstd;
        options.entry_points = self.entry_points;
        options.quality = self.quality;
        options.append = self.append;
        options.overwrite = self.overwrite;
        options.threads = self.threads;
        Ok(options)
    }
}

#[derive(FromPyObject)]
enum GivenContent<'py> {
    Bytes(Bound<'py, PyBytes>),
    U8(PyReadonlyArray3<'py, u8>),
    U16(PyReadonlyArray3<'py, u16>),
}

#[derive(FromPyObject)]
enum GivenLabel {
    Name(String),
    Id(u32),
    List(Vec<GivenLabel>),
}

/// Pixels are copied, since the caller may fill its array anew before they are encoded.
impl TryFrom<GivenContent<'_>> for Content {
    type Error = PyErr;

    fn try_from(given: GivenContent<'_>) -> PyResult<Self> {
        Ok(match given {
            GivenContent::Bytes(bytes) => Self::Bytes(bytes.as_bytes().to_vec()),
            GivenContent::U8(array) => Self::Pixels(copy_pixels(&array, Pixels::from_u8)?),
            GivenContent::U16(array) => Self::Pixels(copy_pixels(&array, Pixels::from_u16)?),
        })
    }
}

fn copy_pixels<T: Element + Copy>(
    array: &PyReadonlyArray3<'_, T>,
    make: fn(u32, u32, usize, Vec<T>) -> Pixels,
) -> PyResult<Pixels> {
    let (height, width, channels) = array.as_array().dim();
    let height = height.try_into()?;
    let width = width.try_into()?;
    Ok(make(height, width, channels, array.as_slice()?.to_vec()))
}

impl From<GivenLabel> for Label {
    fn from(given: GivenLabel) -> Self {
        match given {
            GivenLabel::Name(name) => Self::Name(name),
            GivenLabel::Id(id) => Self::Id(id),
            GivenLabel::List(labels) => Self::List(labels.into_iter().map(Self::from).collect()),
        }
    }
}

/// What `shardpack.Writer` drives.
#[pyclass(frozen, module = "shardpack._native")]
pub(crate) struct Writer {
    /// Without any secret.
    #[pyo3(get)]
    location: String,
    /// A forked child finds nothing here, and so cannot touch the parent's files.
    slot: PerProcess<Option<Slot>>,
}

struct Slot {
    open: Mutex<Option<shardpack_packer::Writer>>,
    /// The thread that has locked `open`. A signal handler on that thread must not wait for it.
    holder: Mutex<Option<ThreadId>>,
}

#[pymethods]
impl Writer {
    #[new]
    fn new(py: Python<'_>, location: Location, keywords: Keywords) -> PyResult<Self> {
        let create = || {
            let options = keywords.into_options()?;
            let store = location.store()?;
            let writer = shardpack_packer::Writer::in_store(&store, options)?;
            let slot = PerProcess::new();
            slot.get_or(|| {
                Some(Slot {
                    open: Mutex::new(Some(writer)),
                    holder: Mutex::default(),
                })
            });
            Ok(Self {
                location: store.to_string(),
                slot,
            })
        };
        detach(py, create)?.map_err(raise)
    }

    fn write(
        &self,
        py: Python<'_>,
        key: &str,
        fields: Vec<(String, GivenContent<'_>)>,
        label: Option<GivenLabel>,
    ) -> PyResult<()> {
        let mut contents = Vec::with_capacity(fields.len());
        for (name, given) in fields {
            contents.push((name, Content::try_from(given)?));
        }
        let mut sample = Some((contents, label.map(Label::from)));
        let mut try_write = |open: &mut Option<shardpack_packer::Writer>| -> Result<bool> {
            let writer = open.as_mut().ok_or_else(closed)?;
            // A wait shorter than a slice asks for no interruption, so it runs no signal handler.
            let has_room = writer.wait_for_room(interrupt::SLICE / 2)?;
            if has_room && let Some((fields, label)) = sample.take() {
                writer.write(key, fields, label)?;
            }
            Ok(has_room)
        };
        let write = || -> Result<()> {
            // Signal handlers run here, with the writer unlocked, so that they can close it.
            while !self.with(&mut try_write)?? {
                interrupt::check()?;
            }
            Ok(())
        };
        detach(py, write)?.map_err(raise)
    }

    fn commit(&self, py: Python<'_>) -> PyResult<String> {
        let commit = || self.with(Option::take)?.ok_or_else(closed)?.commit();
        let summary = detach(py, commit)?.map_err(raise)?;
        Ok(serde_json::json!(summary).to_string())
    }

    fn abort(&self, py: Python<'_>) -> PyResult<()> {
        detach(py, || self.with(Option::take).map(drop))?.map_err(raise)
    }

    /// Whether this is a forked child of the process that opened it.
    #[getter]
    fn is_inherited(&self) -> bool {
        self.slot.get_or(|| None).is_none()
    }
}

impl Writer {
    fn with<T>(&self, work: impl FnOnce(&mut Option<shardpack_packer::Writer>) -> T) -> Result<T> {
        let refuse = |cause, remedy| Error::usage(cause).at(&self.location).remedy(remedy);
        let Some(Slot { open, holder }) = self.slot.get_or(|| None) else {
            return Err(refuse("this writer was opened before a fork", FORK_REMEDY));
        };
        let this_thread = Some(thread::current().id());
        let mut open = loop {
            match open.try_lock() {
                Ok(open) => break open,
                Err(TryLockError::Poisoned(open)) => break open.into_inner(),
                Err(TryLockError::WouldBlock) if *lock(holder) == this_thread => {
                    let cause = "a signal handler has interrupted a write";
                    return Err(refuse(cause, SIGNAL_REMEDY));
                }
                Err(TryLockError::WouldBlock) => {
                    interrupt::check()?;
                    thread::sleep(LOCK_PAUSE);
                }
            }
        };
        *lock(holder) = this_thread;
        let result = work(&mut open);
        *lock(holder) = None;
        Ok(result)
    }
}

fn closed() -> Error {
    Error::usage("the writer is closed").remedy("open another, with append=True")
}
