//! The crates' errors as Python exceptions, and Ctrl-C as one of those errors.

use std::cell::Cell;
use std::error::Error as _;
use std::fmt;

use pyo3::exceptions::{PyKeyError, PyKeyboardInterrupt};
use pyo3::import_exception;
use pyo3::prelude::*;
use shardpack_reader_core::{Sample, SampleExt};
use shardpack_runtime::{Error, ErrorExt, ErrorKind};

import_exception!(shardpack._errors, CorruptDataError);
import_exception!(shardpack._errors, NotFoundError);
import_exception!(shardpack._errors, StorageError);
import_exception!(shardpack._errors, UsageError);

thread_local! {
    /// What a signal handler raised, kept until the interrupted call has unwound.
    static RAISED: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// Runs Python's pending signal handlers, and says whether one raised.
pub(crate) fn signal_handler_raised() -> bool {
    let Some(Err(raised)) = Python::try_attach(|py| py.check_signals()) else {
        return false;
    };
    RAISED.set(Some(raised));
    true
}

/// The exception of a Python step, on its way from the loader's thread to the training loop.
pub(crate) struct Raised(pub(crate) PyErr);

// Formatting the exception itself would take the GIL.
impl fmt::Debug for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Python step has raised an exception")
    }
}

impl fmt::Display for Raised {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl std::error::Error for Raised {}

impl Raised {
    /// The exception with its own type and traceback, and a note that names the sample.
    fn with_note(&self, py: Python<'_>, place: Option<&str>) -> PyErr {
        let exception = self.0.clone_ref(py);
        if let Some(place) = place {
            // An exception that takes no note is still the one to raise.
            let note = format!("while loading {place}");
            let _ = exception.value(py).call_method1("add_note", (note,));
        }
        exception
    }
}

pub(crate) fn raise(error: Error) -> PyErr {
    if let Some(source) = error.source()
        && let Some(raised) = source.downcast_ref::<Raised>()
    {
        return Python::attach(|py| raised.with_note(py, error.place()));
    }
    let message = error.to_string();
    match error.kind() {
        ErrorKind::Data => CorruptDataError::new_err(message),
        ErrorKind::NotFound => NotFoundError::new_err(message),
        ErrorKind::Usage | ErrorKind::AlreadyExists => UsageError::new_err(message),
        ErrorKind::Interrupted => RAISED
            .take()
            .unwrap_or_else(|| PyKeyboardInterrupt::new_err(())),
        _ => StorageError::new_err(message),
    }
}

/// As [`raise`], with a sample's name. Finding that may wait for storage, and storage for a
/// credential provider, which needs the GIL.
pub(crate) fn raise_about(py: Python<'_>, sample: &Sample, error: Error) -> PyErr {
    raise(py.detach(|| sample.add_context(error)))
}

/// As [`raise`], where what was not found is a key or a field.
pub(crate) fn raise_lookup(error: Error) -> PyErr {
    match error.kind() {
        ErrorKind::NotFound => PyKeyError::new_err(error.to_string()),
        _ => raise(error),
    }
}

/// Whether a lookup found anything.
pub(crate) fn found<T>(lookup: Result<T, Error>) -> PyResult<bool> {
    match lookup {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        other => other.map(|_| true).map_err(raise),
    }
}
