//! `shardpack.Batch`.

use numpy::{Element, PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use shardpack_augment::Applied;
use shardpack_loader_core::hosting::{Draft, free_in_background};

use crate::columns;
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
    /// Each sample's `Objects`, or a list of such lists for Views; None if they were not asked for.
    #[pyo3(get)]
    objects: Py<PyAny>,
    /// For each name in `fields`, the samples' values: stacked where they can be, and else a list.
    #[pyo3(get)]
    fields: Py<PyDict>,
    #[pyo3(get, name = "_substitutions")]
    substitutions: Vec<String>,
    samples: Vec<shardpack_reader_core::Sample>,
    /// For each view.
    applied: Vec<Vec<Applied>>,
    /// For each view that has images.
    sizes: Vec<Vec<[u32; 2]>>,
    sources: Vec<usize>,
    has_views: bool,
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
        let mut sizes = Vec::new();
        let mut objects = Vec::new();
        // Each field's name, and its column in each view.
        let mut masks: Vec<(String, Vec<_>)> = Vec::new();
        for view in draft.views {
            let (column, of_view) = columns::images(py, view.images, draft.channels_first, host)?;
            images.push(column);
            applied.push(of_view);
            sizes.push(view.sizes);
            objects.push(view.objects);
            let mut own_masks = Vec::new();
            for field in view.masks {
                own_masks.push((field.name.clone(), columns::masks(py, field)?));
            }
            for (name, list) in view.mask_lists {
                own_masks.push((name, columns::mask_list(py, list)?));
            }
            masks.resize_with(own_masks.len(), Default::default);
            for ((name, columns), (own_name, column)) in masks.iter_mut().zip(own_masks) {
                *name = own_name;
                columns.push(column);
            }
        }
        objects.push(draft.objects);
        let mut object_columns = Vec::new();
        for column in objects.into_iter().filter(|column| !column.is_empty()) {
            object_columns.push(columns::objects(py, column)?);
        }
        let are_lists = has_views && !object_columns.is_empty();
        let objects = per_view(py, object_columns, are_lists)?;

        let fields = PyDict::new(py);
        for (name, values) in draft.fields {
            let values = columns::field(py, values)?;
            let stacker = py.import("shardpack._fields")?;
            fields.set_item(name, call_method(&stacker, "stack", (values,))?)?;
        }
        let by_name = PyDict::new(py);
        for (name, columns) in masks {
            by_name.set_item(name, per_view(py, columns, has_views)?)?;
        }

        let mut labels = columns::labels(py, draft.labels, draft.samples.len())?;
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
            objects: objects.unbind(),
            fields: fields.unbind(),
            sizes,
            sources: draft.sources,
            substitutions: draft.substitutions,
            samples: draft.samples,
            applied,
            has_views,
        })
    }

    /// For each view, an array of so many values for each sample.
    fn reported<'py, C, T: Element, const N: usize>(
        &self,
        py: Python<'py>,
        views: &[Vec<C>],
        values: impl Fn(&C) -> [T; N],
    ) -> PyResult<Bound<'py, PyAny>> {
        let mut columns = Vec::new();
        for view in views {
            if view.is_empty() {
                columns.push(py.None().into_bound(py));
                continue;
            }
            let flat = PyArray1::from_iter(py, view.iter().flat_map(&values));
            columns.push(flat.reshape([view.len(), N])?.into_any());
        }
        per_view(py, columns, self.has_views)
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        free_in_background(std::mem::take(&mut self.samples));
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

#[pymethods]
impl Batch {
    /// Each sample's index in the dataset or view.
    #[getter]
    fn indices<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i64>> {
        PyArray1::from_iter(py, self.samples.iter().map(|sample| sample.index() as i64))
    }

    /// The position in a mix of each sample's dataset.
    #[getter]
    fn sources<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i64>> {
        PyArray1::from_iter(py, self.sources.iter().map(|&source| source as i64))
    }

    /// (B, 2): each image's height and width, before any padding.
    #[getter]
    fn sizes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.reported(py, &self.sizes, |size| size.map(i64::from))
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
        self.reported(py, &self.applied, |applied| applied.crop.map(i64::from))
    }

    /// (B, 2): whether each image was flipped horizontally, and vertically.
    #[getter]
    fn flips<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.reported(py, &self.applied, |applied| applied.flips)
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
