//! The ways in which Python names samples: integers, keys, slices, masks and collections of them.

use numpy::{PyArray1, PyArrayMethods};
use pyo3::exceptions::{PyIndexError, PyOverflowError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PySlice, PyString};
use shardpack_reader_core::{Dataset, DatasetExt};

use crate::error::raise_lookup;

/// The index for an integer, which may count from the end, or a key.
#[inline]
pub(crate) fn one(dataset: &Dataset, item: &Bound<'_, PyAny>) -> PyResult<usize> {
    if let Ok(key) = item.cast::<PyString>() {
        let key = key.to_string_lossy();
        let index = item.py().detach(|| dataset.index_of(&key));
        return index.map_err(raise_lookup);
    }
    match item.extract::<i64>() {
        Ok(number) => in_range(dataset, number),
        Err(error) if error.is_instance_of::<PyOverflowError>(item.py()) => {
            Err(out_of_range(dataset, item))
        }
        Err(_) => Err(PyTypeError::new_err(format!(
            "a sample is named by an integer or a key, not by {}; for several, use take or select",
            item.get_type().name()?
        ))),
    }
}

pub(crate) fn many(dataset: &Dataset, items: &Bound<'_, PyAny>) -> PyResult<Vec<usize>> {
    if let Ok(slice) = items.cast::<PySlice>() {
        let range = slice.indices(dataset.len() as isize)?;
        let index = |at| (range.start + at as isize * range.step) as usize;
        return Ok((0..range.slicelength).map(index).collect());
    }
    if items.is_instance_of::<PyString>() || items.is_instance_of::<PyBytes>() {
        return Err(PyTypeError::new_err(
            "expected several indices or keys; put a single one in a list",
        ));
    }
    // Tensors and series are iterated as scalars of their own, in which a bool passes for an
    // integer.
    let tolist = intern!(items.py(), "tolist");
    let items = if items.hasattr(tolist)? {
        if let Ok(numbers) = items.cast::<PyArray1<i64>>() {
            let numbers = numbers.try_readonly()?;
            let index = |&number: &i64| in_range(dataset, number);
            return numbers.as_array().iter().map(index).collect();
        }
        &items.call_method0(tolist)?
    } else {
        items
    };
    let items: Vec<_> = items.try_iter()?.collect::<PyResult<_>>()?;
    if items.first().is_some_and(is_bool) {
        return chosen_by_mask(dataset, &items);
    }
    items.iter().map(|item| one(dataset, item)).collect()
}

fn is_bool(item: &Bound<'_, PyAny>) -> bool {
    item.is_instance_of::<PyBool>() || item.extract::<bool>().is_ok()
}

fn chosen_by_mask(dataset: &Dataset, mask: &[Bound<'_, PyAny>]) -> PyResult<Vec<usize>> {
    if mask.len() != dataset.len() {
        let message = format!(
            "the mask has {} values for {} samples",
            mask.len(),
            dataset.len()
        );
        return Err(PyIndexError::new_err(message));
    }
    let mut indices = Vec::new();
    for (index, is_chosen) in mask.iter().enumerate() {
        if is_chosen.extract()? {
            indices.push(index);
        }
    }
    Ok(indices)
}

#[inline]
fn in_range(dataset: &Dataset, number: i64) -> PyResult<usize> {
    let length = dataset.len() as i64;
    let index = if number < 0 { number + length } else { number };
    if (0..length).contains(&index) {
        Ok(index as usize)
    } else {
        Err(out_of_range(dataset, number))
    }
}

fn out_of_range(dataset: &Dataset, index: impl std::fmt::Display) -> PyErr {
    PyIndexError::new_err(format!(
        "index {index} is out of range for {} samples",
        dataset.len()
    ))
}
