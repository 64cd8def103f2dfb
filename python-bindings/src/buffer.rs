//! Lends Rust's bytes to Python without a copy.

#![allow(unsafe_code)]

use std::ffi::c_int;

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyMemoryView;
use shardpack_reader::Bytes;

#[pyclass(frozen, module = "shardpack._native")]
struct Buffer(Bytes);

#[pymethods]
impl Buffer {
    unsafe fn __getbuffer__(this: Bound<'_, Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        let bytes = &this.get().0;
        let (start, length) = (bytes.as_ptr().cast_mut().cast(), bytes.len() as ffi::Py_ssize_t);
        // SAFETY: Python passes a valid view. The view takes a reference to `this`, whose bytes never
        // change or move, and it is marked read-only.
        match unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), start, length, 1, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}

pub(crate) fn memoryview(py: Python<'_>, bytes: Bytes) -> PyResult<Bound<'_, PyMemoryView>> {
    PyMemoryView::from(Bound::new(py, Buffer(bytes))?.as_any())
}
