//! A draft's columns as arrays and lists.

use numpy::{PyArray1, PyArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyNotImplementedError;
use pyo3::prelude::*;
use pyo3::types::PyList;
use shardpack_augment::{Applied, Opaque, Outcome};
use shardpack_codec::Values;
use shardpack_loader_core::hosting::{DraftImages, FieldValue};
use shardpack_loader_core::{ImageData, Labels, MaskData, Masks};

use crate::arrays::{mask_to_python, values_array};
use crate::buffer::lend_array;
use crate::gil::call_method;
use crate::objects::Objects;

type Column<'py> = PyResult<Bound<'py, PyAny>>;

/// For a variant that the loader has gained, and this module not yet.
fn unknown(variant: impl std::fmt::Debug) -> PyErr {
    PyNotImplementedError::new_err(format!("there is no array for {variant:?}"))
}

/// The object that Python has made, such as a step's result that is no image.
pub(crate) fn object_of(opaque: Opaque) -> Py<PyAny> {
    *opaque.downcast().expect("only the Python host makes them")
}

fn list<'py, T>(
    py: Python<'py>,
    items: Vec<T>,
    convert: impl FnMut(T) -> Column<'py>,
) -> Column<'py> {
    let items: Vec<_> = items.into_iter().map(convert).collect::<PyResult<_>>()?;
    Ok(PyList::new(py, items)?.into_any())
}

fn image_array<'py>(py: Python<'py>, shape: &[usize], data: ImageData) -> Column<'py> {
    match data {
        ImageData::U8(values) => lend_array(py, shape, values),
        ImageData::F16(values) => lend_array(py, shape, values),
        ImageData::F32(values) => lend_array(py, shape, values),
        other => Err(unknown(other)),
    }
}

pub(crate) fn images<'py>(
    py: Python<'py>,
    images: DraftImages,
    channels_first: bool,
    host: Option<&Bound<'py, PyAny>>,
) -> PyResult<(Bound<'py, PyAny>, Vec<Applied>)> {
    match images {
        DraftImages::Stacked(images) => {
            Ok((image_array(py, &images.shape, images.data)?, images.applied))
        }
        DraftImages::List(images, applied) => {
            let column = list(py, images, |image| match image {
                Outcome::Image(image) => {
                    let data = image.data.expect("each image of a list has its own");
                    image_array(py, &image.shape.dimensions(channels_first), data)
                }
                Outcome::Other(other) => Ok(object_of(other).into_bound(py)),
            });
            Ok((column?, applied))
        }
        DraftImages::Other(others, applied) => {
            let others: Vec<_> = others.into_iter().map(object_of).collect();
            let host = host.expect("a batch of a host's objects is finished by it");
            Ok((call_method(host, "collate", (others,))?, applied))
        }
    }
}

pub(crate) fn masks(py: Python<'_>, Masks { shape, data, .. }: Masks) -> Column<'_> {
    match data {
        MaskData::U8(values) => values_array(py, &shape, values),
        MaskData::U16(values) => values_array(py, &shape, values),
        other => Err(unknown(other)),
    }
}

pub(crate) fn mask_list(py: Python<'_>, masks: Vec<Values>) -> Column<'_> {
    list(py, masks, |mask| mask_to_python(py, mask))
}

pub(crate) fn objects(py: Python<'_>, objects: Vec<shardpack_objects::Objects>) -> Column<'_> {
    list(py, objects, |objects| {
        Objects::new(py, objects)?.into_bound_py_any(py)
    })
}

/// Each sample's value of one field, not yet stacked.
pub(crate) fn field(py: Python<'_>, values: Vec<FieldValue>) -> Column<'_> {
    list(py, values, |value| match value {
        FieldValue::Image(values) => mask_to_python(py, values),
        FieldValue::Decoded(value) => Ok(object_of(value).into_bound(py)),
        FieldValue::Stored(..) => unreachable!("a draft's fields have been decoded"),
    })
}

pub(crate) fn labels(py: Python<'_>, labels: Labels, samples: usize) -> Column<'_> {
    Ok(match labels {
        Labels::Classes(classes) => PyArray1::from_vec(py, classes).into_any(),
        Labels::Targets(targets) => PyArray1::from_vec(py, targets).into_any(),
        Labels::Flags(rows) | Labels::Soft(rows) => {
            let shape = [samples, rows.len() / samples.max(1)];
            PyArray1::from_vec(py, rows).reshape(shape)?.into_any()
        }
        other => return Err(unknown(other)),
    })
}
