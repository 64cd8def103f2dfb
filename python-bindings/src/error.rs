//! The crates' errors as Python exceptions, and Ctrl-C as one of those errors.

use std::cell::Cell;

use pyo3::exceptions::{PyKeyError, PyKeyboardInterrupt};
use pyo3::import_exception;
use pyo3::prelude::*;
use shardpack_storage::{Error, ErrorKind};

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
    let raised = Python::try_attach(|py| py.check_signals().err()).flatten();
    raised.map(|error| RAISED.set(Some(error))).is_some()
}

pub(crate) fn raise(error: Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::Data => CorruptDataError::new_err(message),
        ErrorKind::NotFound => NotFoundError::new_err(message),
        ErrorKind::Usage | ErrorKind::AlreadyExists => UsageError::new_err(message),
        ErrorKind::Interrupted => RAISED.take().unwrap_or_else(|| PyKeyboardInterrupt::new_err(())),
        _ => StorageError::new_err(message),
    }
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
