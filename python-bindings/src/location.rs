//! Locations as Python gives them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use shardpack_runtime::Result;
use shardpack_storage::{StorageOptions, StorageOptionsExt, Store, StoreExt};

use crate::provider::Provider;

/// A path or URL with its storage options, and perhaps a provider, as `_location.py` makes it.
pub(crate) struct Location {
    path: PathBuf,
    options: StorageOptions,
}

impl<'py> FromPyObject<'_, 'py> for Location {
    type Error = PyErr;

    fn extract(tuple: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let path = tuple.get_item(0)?.extract()?;
        let settings: BTreeMap<String, String> = tuple.get_item(1)?.extract()?;
        let mut options = StorageOptions::from_iter(settings);
        if tuple.len()? > 2 {
            let provider = Provider::new(tuple.get_item(2)?.unbind());
            options.set_provider(Arc::new(provider));
        }
        Ok(Self { path, options })
    }
}

impl Location {
    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn options(&self) -> StorageOptions {
        self.options.clone()
    }

    pub(crate) fn store(self) -> Result<Store> {
        Store::with_options(self.path, &self.options)
    }

    /// What the caller gave for a store, for a pickle. That has nothing that sign-in has found.
    pub(crate) fn tuple_of<'py>(py: Python<'py>, store: &Store) -> PyResult<Bound<'py, PyTuple>> {
        let settings = store.options_by_key();
        match Provider::object_in(store.options()) {
            Some(provider) => (store.location(), settings, provider).into_pyobject(py),
            None => (store.location(), settings).into_pyobject(py),
        }
    }
}
