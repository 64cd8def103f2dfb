//! `shardpack.Objects`.

use numpy::{Element, PyArray1, PyArrayMethods};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use shardpack_objects::{ImageId, Object};

/// The objects of one image. Row n of each array is about the same object.
#[pyclass(frozen, module = "shardpack")]
pub(crate) struct Objects {
    inner: shardpack_objects::Objects,
    /// (N, H, W) uint8 of 0 and 1, or None if masks were not asked for.
    #[pyo3(get)]
    masks: Option<Py<PyAny>>,
}

impl Objects {
    pub(crate) fn new(py: Python<'_>, mut inner: shardpack_objects::Objects) -> PyResult<Self> {
        let mut masks = None;
        if let Some(bitmaps) = inner.bitmaps.take() {
            let [height, width] = inner.size.map(|length| length as usize);
            let shape = [inner.items.len(), height, width];
            masks = Some(
                PyArray1::from_vec(py, bitmaps)
                    .reshape(shape)?
                    .into_py_any(py)?,
            );
        }
        Ok(Self { inner, masks })
    }

    fn column<'py, T: Element>(
        &self,
        py: Python<'py>,
        value: impl Fn(&Object) -> T,
    ) -> Bound<'py, PyArray1<T>> {
        PyArray1::from_iter(py, self.inner.items.iter().map(value))
    }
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
}
