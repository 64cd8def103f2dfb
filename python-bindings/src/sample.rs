//! `shardpack.Sample`.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMemoryView, PyTuple};
use shardpack_reader_core::{Bytes, SampleExt};

use crate::buffer::{bytes, memoryview};
use crate::error::{found, raise, raise_lookup};
use crate::objects::Objects;
use crate::warning::detach;

/// One sample: a key, any labels, and named fields of bytes.
#[pyclass(frozen, mapping, module = "shardpack")]
pub(crate) struct Sample(pub(crate) shardpack_reader_core::Sample);

impl Sample {
    /// Letting go of the GIL costs more than a look at an index that is at hand. An error about a
    /// field looks at it too, to name the sample.
    fn ask_index<'a, T: Send>(
        &'a self,
        py: Python<'_>,
        ask: impl FnOnce(&'a shardpack_reader_core::Sample) -> T + Send,
    ) -> T {
        if self.0.may_wait() {
            py.detach(|| ask(&self.0))
        } else {
            ask(&self.0)
        }
    }
}

#[pymethods]
impl Sample {
    /// Its key.
    #[getter]
    fn key(&self, py: Python<'_>) -> PyResult<String> {
        self.ask_index(py, |sample| sample.key()).map_err(raise)
    }

    /// Its position in the dataset or view that it was read from.
    #[getter]
    fn index(&self) -> usize {
        self.0.index()
    }

    /// Its label, the first of several, or None.
    #[getter]
    fn label(&self, py: Python<'_>) -> PyResult<Option<u32>> {
        self.ask_index(py, |sample| sample.label()).map_err(raise)
    }

    /// All its labels.
    #[getter]
    fn labels(&self, py: Python<'_>) -> PyResult<Vec<u32>> {
        self.ask_index(py, |sample| sample.labels()).map_err(raise)
    }

    /// The bytes of its image, whatever the format.
    #[getter]
    fn image<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let image = self.ask_index(py, |sample| sample.image());
        bytes(py, &self.0, &image.map_err(raise_lookup)?)
    }

    /// The names of its fields, sorted.
    #[getter]
    fn fields<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let names = self.ask_index(py, |sample| sample.fields());
        PyTuple::new(py, names.map_err(raise)?)
    }

    /// The objects in its COCO, VOC or YOLO annotations, in the stored image's pixels.
    #[getter]
    fn objects(&self, py: Python<'_>) -> PyResult<Objects> {
        let objects = detach(py, || self.0.objects())?;
        objects.map(Objects::with_lazy_masks).map_err(raise)
    }

    /// A field, by default the image, as a read-only view that makes no copy.
    #[pyo3(signature = (field=None))]
    fn view<'py>(
        &self,
        py: Python<'py>,
        field: Option<&str>,
    ) -> PyResult<Bound<'py, PyMemoryView>> {
        let data = self.ask_index(py, |sample| sample.view(field));
        memoryview(py, data.map_err(raise_lookup)?)
    }

    /// The image as an RGB array, or a field by its type.
    #[pyo3(signature = (field=None, *, exif=false))]
    fn decode<'py>(
        &self,
        py: Python<'py>,
        field: Option<&str>,
        exif: bool,
    ) -> PyResult<Bound<'py, PyAny>> {
        crate::decode::decode(py, &self.0, field, exif)
    }

    /// What a notebook shows. Without an image that decodes, it falls back on the `repr`.
    fn _repr_png_<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyBytes>> {
        let png = py.detach(|| shardpack_codec::preview(&self.0.image().ok()?).ok())?;
        Some(PyBytes::new(py, &png))
    }

    fn _describe(&self, py: Python<'_>) -> String {
        self.ask_index(py, |sample| sample.describe())
    }

    fn __getitem__<'py>(&self, py: Python<'py>, field: &str) -> PyResult<Bound<'py, PyBytes>> {
        let data = self.ask_index(py, |sample| sample.field(field));
        bytes(py, &self.0, &data.map_err(raise_lookup)?)
    }

    fn __contains__(&self, py: Python<'_>, field: &str) -> PyResult<bool> {
        found(self.ask_index(py, |sample| sample.field(field).map(drop)))
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        let key = this.getattr("key")?.repr()?;
        let label = this.getattr("label")?.repr()?;
        let fields = this.getattr("fields")?.repr()?;
        Ok(format!(
            "<shardpack.Sample {key}, label={label}, fields={fields}>"
        ))
    }

    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyAny>, (Bound<'py, PyBytes>,))> {
        let message = self.ask_index(py, |sample| sample.to_message());
        let message = PyBytes::new(py, &message.map_err(raise)?);
        let receive = py.import("shardpack._native")?.getattr("receive_sample")?;
        Ok((receive, (message,)))
    }
}

#[pyfunction]
pub(crate) fn receive_sample(message: &[u8]) -> PyResult<Sample> {
    shardpack_reader_core::Sample::from_message(Bytes::copy_from_slice(message))
        .map(Sample)
        .map_err(raise)
}
