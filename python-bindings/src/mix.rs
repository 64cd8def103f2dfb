//! `shardpack.Mix`.

use pyo3::prelude::*;
use pyo3::types::PyType;
use shardpack_loader_core::hosting;

use crate::dataset::Dataset;
use crate::error::raise;
use crate::warning::detach;

/// The datasets, the weights and the samples that a mix was made with.
type Arguments<'a> = (&'a [Py<Dataset>], Option<&'a [f64]>, Option<u64>);

/// Several datasets that a `Loader` reads as one. `shardpack.mix` makes it.
#[pyclass(frozen, module = "shardpack")]
pub(crate) struct Mix {
    pub(crate) inner: hosting::Mix,
    /// The datasets, by which `batch.sources` counts.
    #[pyo3(get)]
    datasets: Vec<Py<Dataset>>,
    weights: Option<Vec<f64>>,
    samples: Option<u64>,
}

#[pymethods]
impl Mix {
    #[new]
    fn new(
        datasets: Vec<Py<Dataset>>,
        weights: Option<Vec<f64>>,
        samples: Option<u64>,
    ) -> PyResult<Self> {
        let own = datasets.iter().map(|dataset| dataset.get().inner.clone());
        let inner = hosting::Mix::new(own.collect(), weights.as_deref(), samples).map_err(raise)?;
        Ok(Self {
            inner,
            datasets,
            weights,
            samples,
        })
    }

    /// How many samples an epoch draws from each dataset.
    #[getter]
    fn counts(&self) -> Option<&[u64]> {
        self.inner.counts()
    }

    /// The datasets' classes, united by name in the order in which they come.
    #[getter]
    fn classes(&self) -> Vec<String> {
        self.inner.classes().names
    }

    /// The same for the classes of their objects.
    #[getter]
    fn object_classes(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        let classes = detach(py, || self.inner.object_classes())?;
        Ok(classes.map_err(raise)?.names)
    }

    /// Whether any dataset has lists of labels.
    #[getter]
    fn multi_label(&self) -> bool {
        self.inner.multi_label()
    }

    fn __len__(&self) -> usize {
        self.inner.samples() as usize
    }

    fn __repr__(&self) -> String {
        let datasets = self.datasets.len();
        let samples = self.inner.samples();
        format!("<shardpack.Mix of {datasets} datasets, {samples} samples an epoch>")
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> (Bound<'py, PyType>, Arguments<'_>) {
        let arguments = (&*self.datasets, self.weights.as_deref(), self.samples);
        (py.get_type::<Self>(), arguments)
    }
}
