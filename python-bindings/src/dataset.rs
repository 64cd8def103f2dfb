//! `shardpack.Dataset`, and opening one.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PySlice, PyString, PyTuple};
use shardpack_reader_core::{Catalog, DatasetExt, Options, Samples, SamplesExt};
use shardpack_runtime::{Error, parse_size};
use shardpack_storage::CachePlace;

use crate::buffer::memoryview;
use crate::error::{raise, raise_lookup};
use crate::indices;
use crate::location::Location;
use crate::sample::Sample;
use crate::warning::detach;

/// One split of a dataset, or a view of one.
#[pyclass(frozen, weakref, module = "shardpack")]
pub(crate) struct Dataset {
    pub(crate) inner: shardpack_reader_core::Dataset,
    labels: PyOnceLock<Py<PyArray1<i64>>>,
}

impl From<shardpack_reader_core::Dataset> for Dataset {
    fn from(inner: shardpack_reader_core::Dataset) -> Self {
        Self {
            inner,
            labels: PyOnceLock::new(),
        }
    }
}

/// Where the cache is, with no folder for memory, and its size.
pub(crate) type CacheArguments = (Option<PathBuf>, Option<String>);

#[pyfunction]
pub(crate) fn open(
    py: Python<'_>,
    location: Location,
    split: Option<&str>,
    cache: Option<CacheArguments>,
) -> PyResult<Dataset> {
    let open = || {
        let options = options(&location, split, cache)?;
        shardpack_reader_core::Dataset::open_with(location.path(), &options)
    };
    detach(py, open)?.map(Dataset::from).map_err(raise)
}

pub(crate) fn options(
    location: &Location,
    split: Option<&str>,
    cache: Option<CacheArguments>,
) -> Result<Options, Error> {
    let mut options = Options::default();
    options.split = split.map(String::from);
    options.storage_options = location.options();
    if let Some((folder, size)) = cache {
        options.cache = Some(folder.map_or(CachePlace::Memory, CachePlace::Folder));
        options.cache_size = size.as_deref().map(parse_size).transpose()?;
    }
    Ok(options)
}

/// The other half of `Dataset.__reduce__`. Version 1's pickles have no snapshot.
#[pyfunction]
#[pyo3(signature = (location, split, cache, fingerprint, selection, snapshot=None))]
pub(crate) fn reopen(
    py: Python<'_>,
    location: Location,
    split: &str,
    cache: Option<CacheArguments>,
    fingerprint: &str,
    selection: Option<Bound<'_, PyAny>>,
    snapshot: Option<(usize, usize, bool, String)>,
) -> PyResult<Dataset> {
    let reopen = || {
        let options = options(&location, None, cache)?;
        let catalog = Catalog::open_with(location.path().as_os_str(), &options)?;
        catalog.reopen(split, fingerprint, snapshot)
    };
    let whole = Dataset::from(detach(py, reopen)?.map_err(raise)?);
    match selection {
        Some(selection) => whole.select(&selection),
        None => Ok(whole),
    }
}

#[pymethods]
impl Dataset {
    /// The split's name.
    #[getter]
    fn split(&self) -> &str {
        self.inner.split()
    }

    /// The hash that identifies the whole dataset.
    #[getter]
    fn fingerprint(&self) -> &str {
        self.inner.fingerprint()
    }

    /// The class names; a label is a position in this list.
    #[getter]
    fn classes(&self) -> &[String] {
        self.inner.classes()
    }

    /// The names of the classes of objects; an object's label is a position in this list.
    #[getter]
    fn object_classes(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        detach(py, || self.inner.object_classes())?.map_err(raise)
    }

    /// Whether samples have lists of labels.
    #[getter]
    fn multi_label(&self) -> bool {
        self.inner.multi_label()
    }

    /// Each sample's first label, or -1 for none, as a read-only array. No shard is read.
    #[getter]
    fn labels(&self, py: Python<'_>) -> PyResult<&Py<PyArray1<i64>>> {
        self.labels.get_or_try_init(py, || {
            let labels = py.detach(|| self.inner.labels()).map_err(raise)?;
            let array = PyArray1::from_iter(py, labels.into_iter().map(i64::from));
            array.getattr("flags")?.setattr("writeable", false)?;
            Ok(array.unbind())
        })
    }

    /// All keys in order. No shard is read.
    fn keys(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        let keys = (0..self.inner.len()).map(|index| self.inner.key(index));
        py.detach(|| keys.collect::<Result<_, _>>()).map_err(raise)
    }

    /// For each sample, whether it has this field, as an array for `select`. No shard is read.
    fn has_field<'py>(&self, py: Python<'py>, field: &str) -> PyResult<Bound<'py, PyArray1<bool>>> {
        let answers = detach(py, || self.inner.has_field(field))?.map_err(raise)?;
        Ok(PyArray1::from_vec(py, answers))
    }

    /// Reads the samples with these indices or keys together, and returns them in that order.
    fn take(&self, items: &Bound<'_, PyAny>) -> PyResult<Vec<Sample>> {
        let indices = indices::many(&self.inner, items)?;
        let samples = detach(items.py(), || self.inner.take(&indices))?.map_err(raise)?;
        Ok(samples.into_iter().map(Sample).collect())
    }

    /// A view of the samples chosen by a mask, indices or keys. It reads nothing.
    fn select(&self, items: &Bound<'_, PyAny>) -> PyResult<Self> {
        let indices = indices::many(&self.inner, items)?;
        let view = self.inner.select(&indices).map_err(raise)?;
        Ok(view.into())
    }

    /// The table of its samples, as a `pyarrow.Table`. No shard is read.
    fn to_arrow<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let file = py.detach(|| shardpack_audit::to_arrow(&self.inner));
        let file = memoryview(py, file.map_err(raise)?.into())?;
        py.import("shardpack._arrow")?
            .call_method1("table", (file,))
    }

    /// The names of the fields that are some sample's image, those of all others, and the size of
    /// the shards.
    fn _contents(&self, py: Python<'_>) -> PyResult<(Vec<String>, Vec<String>, u64)> {
        let [images, others] = py.detach(|| self.inner.field_names()).map_err(raise)?;
        let split = &self.inner.catalog().manifest().splits[self.split()];
        let bytes = split.shards().map(|shard| shard.bytes).sum();
        Ok((images, others, bytes))
    }

    fn _source_paths(&self, py: Python<'_>) -> PyResult<Vec<Vec<u8>>> {
        let path_or_key = |index| match self.inner.source_path(index)? {
            Some(path) => Ok(path),
            None => self.inner.key(index).map(Vec::from),
        };
        let paths = (0..self.inner.len()).map(path_or_key);
        py.detach(|| paths.collect::<Result<_, _>>()).map_err(raise)
    }

    /// What a notebook shows: a gallery of the first samples.
    fn _repr_html_(&self, py: Python<'_>) -> PyResult<String> {
        let title = self.__repr__();
        detach(py, || shardpack_audit::gallery_html(&self.inner, &title))?.map_err(raise)
    }

    fn __getitems__(&self, items: &Bound<'_, PyAny>) -> PyResult<Vec<Sample>> {
        let collate = items.py().import("shardpack._collate")?;
        collate.call_method0("register")?;
        self.take(items)
    }

    fn __getitem__<'py>(&self, item: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let py = item.py();
        if item.is_instance_of::<PySlice>() {
            return Ok(Bound::new(py, self.select(item)?)?.into_any());
        }
        let sample = if let Ok(key) = item.cast::<PyString>() {
            let key = key.to_string_lossy();
            detach(py, || self.inner.get_by_key(&key))?.map_err(raise_lookup)?
        } else {
            let index = indices::one(&self.inner, item)?;
            detach(py, || self.inner.get(index))?.map_err(raise)?
        };
        Ok(Bound::new(py, Sample(sample))?.into_any())
    }

    fn __len__(&self) -> usize {
        self.inner.len()
    }

    fn __contains__(&self, key: &Bound<'_, PyAny>) -> PyResult<bool> {
        let Ok(Ok(text)) = key.cast::<PyString>().map(|key| key.to_str()) else {
            return Ok(false);
        };
        let index = key.py().detach(|| self.inner.find(text)).map_err(raise)?;
        Ok(index.is_some())
    }

    fn __iter__(&self) -> SampleIterator {
        SampleIterator(Mutex::new(self.inner.iter()))
    }

    fn __repr__(&self) -> String {
        let store = self.inner.catalog().store();
        let split = match self.inner.selection() {
            Some(_) => format!("a view of {}", self.split()),
            None => self.split().into(),
        };
        let samples = self.inner.len();
        let classes = self.classes().len();
        format!("<shardpack.Dataset {store}, {split}: {samples} samples, {classes} classes>")
    }

    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyAny>, Bound<'py, PyTuple>)> {
        let selection = self.inner.selection().map(|positions| {
            PyArray1::from_iter(py, positions.iter().map(|&position| position as i64))
        });
        let catalog = self.inner.catalog();
        let location = Location::tuple_of(py, catalog.store())?;
        let cache = catalog.cache().map(|(place, bytes)| {
            let folder = match place {
                CachePlace::Folder(folder) => Some(folder.as_os_str()),
                _ => None,
            };
            (folder, bytes.map(|bytes| bytes.to_string()))
        });
        let arguments = (
            location,
            self.split(),
            cache,
            self.fingerprint(),
            selection,
            self.inner.snapshot(),
        );
        let reopen = py.import("shardpack._native")?.getattr("reopen")?;
        Ok((reopen, arguments.into_pyobject(py)?))
    }
}

#[pyclass(module = "shardpack._native")]
struct SampleIterator(Mutex<Samples>);

#[pymethods]
impl SampleIterator {
    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__(&mut self, py: Python<'_>) -> PyResult<Option<Sample>> {
        let samples = self.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        // Letting go of the GIL costs more than taking a sample that is at hand.
        let next = if samples.is_ready() {
            samples.next()
        } else {
            detach(py, || samples.next())?
        };
        Ok(next.transpose().map_err(raise)?.map(Sample))
    }
}
