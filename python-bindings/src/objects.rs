//! `shardpack.Objects`.

use numpy::{Element, PyArray1, PyArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyBytes;
use shardpack_objects::{ImageId, Object};
use shardpack_runtime::{Error, ErrorExt};

use crate::error::raise;

/// The size, the image's id, the items and the mirrored keypoints, as a pickle has them.
type Message = ([u32; 2], Option<ImageId>, Vec<Object>, Vec<usize>);

/// The objects of one image. Row n of each array is about the same object.
#[pyclass(frozen, module = "shardpack")]
pub(crate) struct Objects {
    inner: shardpack_objects::Objects,
    /// An array, or None if the loader was not asked for masks. A sample's are drawn on first use.
    masks: PyOnceLock<Py<PyAny>>,
}

impl Objects {
    pub(crate) fn new(py: Python<'_>, mut inner: shardpack_objects::Objects) -> PyResult<Self> {
        let masks = take_masks(py, &mut inner)?;
        let objects = Self::with_lazy_masks(inner);
        objects.masks.get_or_init(py, || masks);
        Ok(objects)
    }

    pub(crate) fn with_lazy_masks(inner: shardpack_objects::Objects) -> Self {
        Self {
            inner,
            masks: PyOnceLock::new(),
        }
    }

    fn column<'py, T: Element>(
        &self,
        py: Python<'py>,
        value: impl Fn(&Object) -> T,
    ) -> Bound<'py, PyArray1<T>> {
        PyArray1::from_iter(py, self.inner.items.iter().map(value))
    }
}

/// The bitmaps as an array, or None.
fn take_masks(py: Python<'_>, objects: &mut shardpack_objects::Objects) -> PyResult<Py<PyAny>> {
    let Some(bitmaps) = objects.bitmaps.take() else {
        return Ok(py.None());
    };
    let [height, width] = objects.size.map(|length| length as usize);
    let shape = [objects.items.len(), height, width];
    PyArray1::from_vec(py, bitmaps)
        .reshape(shape)?
        .into_py_any(py)
}

#[pymethods]
impl Objects {
    /// (N, 4) float32: left, top, right and bottom, in pixels.
    #[getter]
    fn boxes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let items = &self.inner.items;
        let flat = PyArray1::from_iter(py, items.iter().flat_map(|object| object.bbox));
        Ok(flat.reshape([items.len(), 4])?.into_any())
    }

    /// (N,) int64: positions in the dataset's `object_classes`.
    #[getter]
    fn labels<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i64>> {
        self.column(py, |object| object.label.into())
    }

    /// (N,) int64: the classes' numbers in the annotations.
    #[getter]
    fn category_ids<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i64>> {
        self.column(py, |object| object.category_id)
    }

    /// (N,) bool: whether each stands for many things.
    #[getter]
    fn iscrowd<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<bool>> {
        self.column(py, |object| object.is_crowd)
    }

    /// (N,) float32, in square pixels.
    #[getter]
    fn areas<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f32>> {
        self.column(py, |object| object.area)
    }

    /// (N, K, 3) float32: x, y and visibility. None if there are none, or they were not asked for.
    #[getter]
    fn keypoints<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        let count = self.inner.mirrored_keypoints.len();
        if count == 0 {
            return Ok(None);
        }
        let mut flat = Vec::new();
        for object in &self.inner.items {
            let end = flat.len() + 3 * count;
            flat.extend(object.keypoints.as_flattened());
            flat.resize(end, 0f32);
        }
        let shape = [self.inner.items.len(), count, 3];
        Ok(Some(
            PyArray1::from_vec(py, flat).reshape(shape)?.into_any(),
        ))
    }

    /// (N, H, W) uint8 of 0 and 1, or None if masks were not asked for.
    #[getter]
    fn masks(&self, py: Python<'_>) -> PyResult<&Py<PyAny>> {
        self.masks.get_or_try_init(py, || {
            let mut drawn = self.inner.clone();
            py.detach(|| drawn.draw_masks()).map_err(raise)?;
            take_masks(py, &mut drawn)
        })
    }

    /// What the annotations call the image, or None.
    #[getter]
    fn image_id(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        match &self.inner.image_id {
            Some(ImageId::Number(number)) => number.into_py_any(py),
            Some(ImageId::Text(text)) => text.into_py_any(py),
            None => Ok(py.None()),
        }
    }

    /// The height and width of the image that they lie on.
    #[getter]
    fn size(&self) -> (u32, u32) {
        self.inner.size.into()
    }

    fn __len__(&self) -> usize {
        self.inner.items.len()
    }

    fn __repr__(&self) -> String {
        let [height, width] = self.inner.size;
        let count = self.inner.items.len();
        format!("<shardpack.Objects: {count} on an image {height} high and {width} wide>")
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let inner = &self.inner;
        let parts = (
            inner.size,
            &inner.image_id,
            &inner.items,
            &*inner.mirrored_keypoints,
        );
        let message = bincode::serde::encode_to_vec(parts, bincode::config::standard());
        let message = message.map_err(|error| raise(Error::data(error)))?;
        let masks = Vec::from_iter(self.masks.get(py));
        let receive = py.import("shardpack._native")?.getattr("receive_objects")?;
        (receive, (PyBytes::new(py, &message), masks)).into_bound_py_any(py)
    }
}

/// The other half of `Objects.__reduce__`. `masks` is empty if they are still to be drawn.
#[pyfunction]
pub(crate) fn receive_objects(
    py: Python<'_>,
    message: &[u8],
    masks: Vec<Py<PyAny>>,
) -> PyResult<Objects> {
    let decoded = bincode::serde::decode_from_slice(message, bincode::config::standard());
    let (message, _): (Message, _) =
        decoded.map_err(|_| raise(Error::data("these bytes are not objects")))?;
    let (size, image_id, items, mirrored_keypoints) = message;
    let objects = Objects::with_lazy_masks(shardpack_objects::Objects {
        size,
        image_id,
        items,
        mirrored_keypoints: mirrored_keypoints.into(),
        bitmaps: None,
    });
    for masks in masks {
        objects.masks.get_or_init(py, || masks);
    }
    Ok(objects)
}
