//! The crates' warnings as Python's. They arise on native threads, and wait here for a Python one.

use std::ffi::CString;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};

use pyo3::exceptions::PyRuntimeWarning;
use pyo3::prelude::*;
use shardpack_codec::observe;
use shardpack_loader_core::hosting::CLIPPED;
use shardpack_reader_core::{Sample, SampleExt};
use shardpack_runtime::{PerProcess, lock};

static ANY_WAITING: AtomicBool = AtomicBool::new(false);
static PRINTS: AtomicBool = AtomicBool::new(false);
static WAITING: PerProcess<Mutex<Vec<String>>> = PerProcess::new();

fn waiting() -> MutexGuard<'static, Vec<String>> {
    lock(WAITING.get_or(Mutex::default))
}

/// Makes this process print its warnings, as the commands do.
pub(crate) fn print_from_now_on() {
    PRINTS.store(true, Ordering::Relaxed);
}

pub(crate) fn keep(message: &str) {
    if PRINTS.load(Ordering::Relaxed) {
        return shardpack_runtime::warning::print(message);
    }
    waiting().push(message.into());
    ANY_WAITING.store(true, Ordering::Release);
}

/// As [`detach`], for decoding one sample outside a loader, where nothing is counted.
pub(crate) fn detach_decoding<T: Send>(
    py: Python<'_>,
    sample: &Sample,
    decode: impl FnOnce() -> T + Send,
) -> PyResult<T> {
    detach(py, || {
        let (result, notes) = observe(decode);
        if let Some(fault) = notes.damage {
            let name = sample.describe();
            keep(&format!(
                "a damaged image is decoded as Pillow would: {name}: {fault}"
            ));
        }
        // With no name in it, Python shows this once and not for every image.
        if notes.is_clipped {
            keep(&format!(
                "{CLIPPED}; a Loader with mode=\"F\" keeps their values, as does naming the \
                 field, as in sample.decode(\"png\")"
            ));
        }
        result
    })
}

/// Runs a read or a job without the GIL, and then issues the warnings that are waiting.
#[inline]
pub(crate) fn detach<T: Send>(py: Python<'_>, read: impl FnOnce() -> T + Send) -> PyResult<T> {
    let result = py.detach(read);
    if ANY_WAITING.load(Ordering::Acquire) && ANY_WAITING.swap(false, Ordering::AcqRel) {
        let messages = std::mem::take(&mut *waiting());
        let category = py.get_type::<PyRuntimeWarning>();
        for message in messages {
            PyErr::warn(py, &category, &CString::new(message)?, 1)?;
        }
    }
    Ok(result)
}
