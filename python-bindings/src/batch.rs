//! `shardpack.Batch`.

use numpy::{Element, PyArray1, PyArrayMethods};
use pyo3::exceptions::PyNotImplementedError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use shardpack_augment::Applied;
use shardpack_loader_core::hosting::{Draft, DraftImages};
use shardpack_loader_core::{ImageData, Labels, MaskData, Masks};

use crate::arrays::values_array;
use crate::buffer::lend_array;
use crate::error::raise;
use crate::gil::call_method;
use crate::sample::Sample;

/// One rank's samples of one step. Its arrays are yours: they are never written again.
#[pyclass(frozen, module = "shardpack")]
pub(crate) struct Batch {
    /// (B, H, W, C), or a list of those for Views; None if there is no transform.
    #[pyo3(get)]
    images: Py<PyAny>,
    /// int64 with -1 for no label; float32 for a target, or as (B, classes) for lists of labels and
    /// mixed ones.
    #[pyo3(get)]
    labels: Py<PyAny>,
    /// For each name in `masks`, (B, H, W) or (B, H, W, C) of the stored values, or a list of those
    /// for Views.
    #[pyo3(get)]
    masks: Py<PyAny>,
    #[pyo3(get, name = "_substitutions")]
    substitutions: Vec<String>,
    samples: Vec<shardpack_reader_core::Sample>,
    /// For each view.
    applied: Vec<Vec<Applied>>,
    has_views: bool,
}

/// For a variant that the loader has gained, and this module not yet.
fn unknown(variant: impl std::fmt::Debug) -> PyErr {
    PyNotImplementedError::new_err(format!("there is no array for {variant:?}"))
}

impl Batch {
    /// The host stacks what Python steps have made, and runs the batch steps that are left.
    pub(crate) fn new(
        py: Python<'_>,
        draft: Draft,
        host: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Self> {
        let has_views = draft.has_views;
        let mut images = Vec::new();
        let mut applied = Vec::new();
        // Each field's name, and its column in each view.
        let mut masks: Vec<(String, Vec<_>)> = Vec::new();
        for view in draft.views {
            let (column, of_view) = image_column(py, view.images, host)?;
            images.push(column);
            applied.push(of_view);
            masks.resize_with(view.masks.len(), Default::default);
            for ((name, columns), field) in masks.iter_mut().zip(view.masks) {
                name.clone_from(&field.name);
                columns.push(mask_column(py, field)?);
            }
        }
        let by_name = PyDict::new(py);
        for (name, columns) in masks {
            by_name.set_item(name, per_view(py, columns, has_views)?)?;
        }

        let mut labels = label_column(py, draft.labels, draft.samples.len())?;
        let mut images = per_view(py, images, has_views)?;
        let mut masks = by_name.into_any();
        if let Some(host) = host {
            let arguments = (images, labels, masks, draft.later_steps);
            (images, labels, masks) = call_method(host, "finish", arguments)?.extract()?;
        }
        Ok(Self {
            images: images.unbind(),
            labels: labels.unbind(),
            masks: masks.unbind(),
            substitutions: draft.substitutions,
            samples: draft.samples,
            applied,
            has_views,
        })
    }

    /// An array of so many values for each sample, from its crop and flips.
    fn reported<'py, T: Element, const N: usize>(
        &self,
        py: Python<'py>,
        values: impl Fn(&Applied) -> [T; N],
    ) -> PyResult<Bound<'py, PyAny>> {
        let mut columns = Vec::new();
        for view in &self.applied {
            let flat = PyArray1::from_iter(py, view.iter().flat_map(&values));
            columns.push(flat.reshape([view.len(), N])?.into_any());
        }
        per_view(py, columns, self.has_views)
    }
}

/// A list of the views' columns for a recipe that has views. Otherwise the one column, or None.
fn per_view<'py>(
    py: Python<'py>,
    mut columns: Vec<Bound<'py, PyAny>>,
    has_views: bool,
) -> PyResult<Bound<'py, PyAny>> {
    if has_views {
        return Ok(PyList::new(py, columns)?.into_any());
    }
    Ok(columns.pop().unwrap_or_else(|| py.None().into_bound(py)))
}

fn image_column<'py>(
    py: Python<'py>,
    images: DraftImages,
    host: Option<&Bound<'py, PyAny>>,
) -> PyResult<(Bound<'py, PyAny>, Vec<Applied>)> {
    match images {
        DraftImages::Stacked(images) => {
            let array = match images.data {
                ImageData::U8(values) => lend_array(py, images.shape, values),
                ImageData::F16(values) => lend_array(py, images.shape, values),
                ImageData::F32(values) => lend_array(py, images.shape, values),
                other => Err(unknown(other)),
            };
            Ok((array?, images.applied))
        }
        DraftImages::Other(objects, applied) => {
            let objects: Vec<_> = objects.into_iter().map(object_of).collect();
            let host = host.expect("a batch of a host's objects is finished by it");
            Ok((call_method(host, "collate", (objects,))?, applied))
        }
    }
}

/// The object that a step has made, if it is no image.
pub(crate) fn object_of(opaque: shardpack_augment::Opaque) -> Py<PyAny> {
    *opaque.downcast().expect("only the Python host makes them")
}

fn mask_column(py: Python<'_>, Masks { shape, data, .. }: Masks) -> PyResult<Bound<'_, PyAny>> {
    match data {
        MaskData::U8(values) => values_array(py, &shape, values),
        MaskData::U16(values) => values_array(py, &shape, values),
        other => Err(unknown(other)),
    }
}

fn label_column(py: Python<'_>, labels: Labels, samples: usize) -> PyResult<Bound<'_, PyAny>> {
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

#[pymethods]
impl Batch {
    /// Each sample's index in the dataset or view.
    #[getter]
    fn indices<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i64>> {
        PyArray1::from_iter(py, self.samples.iter().map(|sample| sample.index() as i64))
    }

    /// Each sample's key.
    #[getter]
    fn keys(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        let keys = self.samples.iter().map(|sample| sample.key());
        py.detach(|| keys.collect::<Result<_, _>>()).map_err(raise)
    }

    /// The samples as they are stored.
    #[getter]
    fn samples(&self) -> Vec<Sample> {
        self.samples.iter().cloned().map(Sample).collect()
    }

    /// (B, 4): top, left, height and width in each source image.
    #[getter]
    fn crops<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.reported(py, |applied| applied.crop.map(i64::from))
    }

    /// (B, 2): whether each image was flipped horizontally, and vertically.
    #[getter]
    fn flips<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.reported(py, |applied| applied.flips)
    }

    fn __len__(&self) -> usize {
        self.samples.len()
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let images = self.images.bind(py);
        let images = if images.is_none() {
            "not decoded".into()
        } else if images.hasattr("shape")? {
            let shape = images.getattr("shape")?;
            format!("images {shape} {}", images.getattr("dtype")?)
        } else {
            format!("images as a {}", images.get_type().name()?)
        };
        let count = self.samples.len();
        Ok(format!("<shardpack.Batch of {count} samples, {images}>"))
    }
}
