//! Lends Rust's memory to Python without a copy.

#![allow(unsafe_code)]

use std::ffi::c_int;

use numpy::ndarray::ArrayViewD;
use numpy::{Element, PyArrayDyn};
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMemoryView};
use shardpack_codec::memory::reserve;
use shardpack_reader_core::{Bytes, Sample};
use shardpack_runtime::{Error, ErrorExt};

use crate::error::raise_about;

#[pyclass(frozen, module = "shardpack._native")]
struct Buffer(Bytes);

#[pymethods]
impl Buffer {
    unsafe fn __getbuffer__(
        this: Bound<'_, Self>,
        view: *mut ffi::Py_buffer,
        flags: c_int,
    ) -> PyResult<()> {
        let bytes = &this.get().0;
        let start = bytes.as_ptr().cast_mut().cast();
        let length = bytes.len() as ffi::Py_ssize_t;
        // SAFETY: Python passes a valid view. The view takes a reference to `this`, whose bytes
        // never change or move, and it is marked read-only.
        match unsafe { ffi::PyBuffer_FillInfo(view, this.as_ptr(), start, length, 1, flags) } {
            0 => Ok(()),
            _ => Err(PyErr::fetch(this.py())),
        }
    }
}

pub(crate) fn memoryview(py: Python<'_>, bytes: Bytes) -> PyResult<Bound<'_, PyMemoryView>> {
    PyMemoryView::from(Bound::new(py, Buffer(bytes))?.as_any())
}

/// A copy of a sample's field, for a caller that needs `bytes`.
#[inline]
pub(crate) fn bytes<'py>(
    py: Python<'py>,
    sample: &Sample,
    data: &[u8],
) -> PyResult<Bound<'py, PyBytes>> {
    let no_memory = |error| raise_about(py, sample, Error::usage(error));
    let _reservation = reserve(data.len()).map_err(no_memory)?;
    Ok(PyBytes::new(py, data))
}

/// Keeps an array's memory for as long as NumPy refers to it.
#[pyclass(frozen, module = "shardpack._native")]
struct Owner(#[expect(dead_code, reason = "it is only there to be dropped")] Box<dyn Send + Sync>);

/// A writable array over the values, which go back to their loader when Python is done with them.
pub(crate) fn lend_array<'py, T: Element + 'static>(
    py: Python<'py>,
    shape: &[usize],
    mut values: shardpack_loader_core::Buffer<T>,
) -> PyResult<Bound<'py, PyAny>> {
    assert_eq!(
        values.len(),
        shape.iter().product::<usize>(),
        "a batch's shape is that of its values"
    );
    let start = values.as_mut_ptr();
    let owner = Bound::new(py, Owner(Box::new(values)))?.into_any();
    // SAFETY: the values are on the heap and as many as the shape says. The array keeps their owner
    // alive, and the owner never reads, writes or moves them.
    let array =
        unsafe { PyArrayDyn::borrow_from_array(&ArrayViewD::from_shape_ptr(shape, start), owner) };
    Ok(array.into_any())
}
