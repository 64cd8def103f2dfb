//! Calls Python from native threads, in a way that survives the interpreter's exit.
//!
//! Python before 3.14 ends a thread that asks for the GIL during finalisation by unwinding its
//! stack, which aborts a process with Rust frames on it. So at exit no new call is let in, those
//! under way get a moment to end, and a thread that outlasts it is parked for good.

#![allow(unsafe_code)]

use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use shardpack_runtime::{PerProcess, lock};

/// How long an exit waits for the calls that are running.
const EXIT_WAIT: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Calls {
    running: usize,
    is_exiting: bool,
}

static CALLS: PerProcess<(Mutex<Calls>, Condvar)> = PerProcess::new();

fn calls() -> (MutexGuard<'static, Calls>, &'static Condvar) {
    let (calls, ended) = CALLS.get_or(Default::default);
    (lock(calls), ended)
}

struct Running;

impl Drop for Running {
    fn drop(&mut self) {
        let (mut calls, ended) = calls();
        calls.running -= 1;
        ended.notify_all();
    }
}

/// Runs `work` with the GIL, and tells it how long it had to wait for that. Gives `None` once
/// Python is exiting.
pub(crate) fn attach<T>(work: impl FnOnce(Python<'_>, Duration) -> T) -> Option<T> {
    let _running = {
        let (mut calls, _) = calls();
        if calls.is_exiting {
            return None;
        }
        calls.running += 1;
        Running
    };
    let asked = Instant::now();
    Python::try_attach(|py| work(py, asked.elapsed()))
}

/// Keeps Python's state for this thread between calls, so that a step's `threading.local` values
/// last. It is freed at exit, so this is for threads that live as long as their loader.
pub(crate) fn keep_thread_state(_attached: Python<'_>) {
    thread_local! {
        // SAFETY: this thread has the GIL, so the call only counts one more use of its state.
        static KEPT: ffi::PyGILState_STATE = unsafe { ffi::PyGILState_Ensure() };
    }
    KEPT.with(|_| ());
}

/// As [`call`], for an object's method.
pub(crate) fn call_method<'py>(
    object: &Bound<'py, PyAny>,
    name: &str,
    arguments: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>>,
) -> PyResult<Bound<'py, PyAny>> {
    let arguments = arguments.into_pyobject(object.py()).map_err(Into::into)?;
    call(&object.getattr(name)?, &arguments)
}

/// Calls a function that may run for long, during which Python may begin to exit.
fn call<'py>(
    function: &Bound<'py, PyAny>,
    arguments: &Bound<'py, PyTuple>,
) -> PyResult<Bound<'py, PyAny>> {
    type Object = *mut ffi::PyObject;
    struct ParkIfUnwound;
    impl Drop for ParkIfUnwound {
        fn drop(&mut self) {
            loop {
                std::thread::park();
            }
        }
    }

    let declared: unsafe extern "C" fn(Object, Object) -> Object =
        std::hint::black_box(ffi::PyObject_CallObject);
    // SAFETY: the two conventions differ only in that the second lets the function unwind, as this
    // one may.
    let unwinding: unsafe extern "C-unwind" fn(Object, Object) -> Object =
        unsafe { std::mem::transmute(declared) };
    let guard = ParkIfUnwound;
    // SAFETY: this thread has the GIL, and both objects live. The result is a new reference, or
    // null with an error.
    let result = unsafe { unwinding(function.as_ptr(), arguments.as_ptr()) };
    std::mem::forget(guard);
    // SAFETY: as above.
    unsafe { Bound::from_owned_ptr_or_err(function.py(), result) }
}

/// Has Python raise a Ctrl-C again, for one that could not be passed on as it was.
pub(crate) fn repeat_interrupt() {
    // SAFETY: it may be called at any time, from any thread.
    unsafe { ffi::PyErr_SetInterrupt() }
}

/// For `atexit`.
#[pyfunction]
pub(crate) fn end_calls(py: Python<'_>) {
    py.detach(|| {
        let (mut calls, ended) = calls();
        calls.is_exiting = true;
        drop(ended.wait_timeout_while(calls, EXIT_WAIT, |calls| calls.running > 0));
    });
}
