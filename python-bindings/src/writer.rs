//! The packer's writer, for `_writer.py`.

use std::sync::{Mutex, PoisonError, TryLockError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use numpy::{PyReadonlyArray3, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use shardpack_packer::{Content, Error, Label, Pixels, WriterOptions};
use shardpack_runtime::{ErrorExt, PerProcess, Result, interrupt, parse_size};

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
    quality: u8,
    append: bool,
    overwrite: bool,
    threads: Option<usize>,
}

#[derive(FromPyObject)]
enum GivenContent<'py> {
    Bytes(Bound<'py, PyBytes>),
    Narrow(PyReadonlyArray3<'py, u8>),
    Wide(PyReadonlyArray3<'py, u16>),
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
        let sides =
            |shape: &[usize]| PyResult::Ok((shape[0].try_into()?, shape[1].try_into()?, shape[2]));
        Ok(match given {
            GivenContent::Bytes(bytes) => Self::Bytes(bytes.as_bytes().to_vec()),
            GivenContent::Narrow(array) => {
                let (height, width, channels) = sides(array.shape())?;
                Self::Pixels(Pixels::from_u8(
                    height,
                    width,
                    channels,
                    array.as_slice()?.to_vec(),
                ))
            }
            GivenContent::Wide(array) => {
                let (height, width, channels) = sides(array.shape())?;
                Self::Pixels(Pixels::from_u16(
                    height,
                    width,
                    channels,
                    array.as_slice()?.to_vec(),
                ))
            }
        })
    }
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
            let mut options = WriterOptions::default();
            options.format = keywords
                .format
                .map(|name| name.parse())
                .transpose()
                .map_err(Error::usage)?;
            options.zstd = keywords.zstd;
            options.shard_size = parse_size(&keywords.shard_size)?;
            (options.split, options.classes, options.quality) =
                (keywords.split, keywords.classes, keywords.quality);
            (options.append, options.overwrite, options.threads) =
                (keywords.append, keywords.overwrite, keywords.threads);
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
        let fields = fields
            .into_iter()
            .map(|(name, given)| Ok((name, given.try_into()?)))
            .collect::<PyResult<Vec<_>>>()?;
        let mut sample = Some((fields, label.map(Label::from)));
        let mut try_write = |open: &mut Option<shardpack_packer::Writer>| -> Result<bool> {
            let writer = open.as_mut().ok_or_else(closed)?;
            // A wait shorter than a slice asks for no interruption, so it runs no signal handler.
            let has_room = writer.wait_for_room(interrupt::SLICE / 2)?;
            if let Some((fields, label)) = sample.take_if(|_| has_room) {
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
        let holder = || holder.lock().unwrap_or_else(PoisonError::into_inner);
        let this_thread = Some(thread::current().id());
        let mut open = loop {
            match open.try_lock() {
                Ok(open) => break open,
                Err(TryLockError::Poisoned(open)) => break open.into_inner(),
                Err(TryLockError::WouldBlock) if *holder() == this_thread => {
                    return Err(refuse(
                        "a signal handler has interrupted a write",
                        SIGNAL_REMEDY,
                    ));
                }
                Err(TryLockError::WouldBlock) => {
                    interrupt::check()?;
                    thread::sleep(LOCK_PAUSE);
                }
            }
        };
        *holder() = this_thread;
        let result = work(&mut open);
        *holder() = None;
        Ok(result)
    }
}

fn closed() -> Error {
    Error::usage("the writer is closed").remedy("open another, with append=True")
}
