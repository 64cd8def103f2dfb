//! Locations as Python gives them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pyo3::prelude::*;
use shardpack_runtime::Result;
use shardpack_storage::{StorageOptions, Store};

/// A path or URL with its storage options, as `_location.py` makes it.
#[derive(FromPyObject)]
pub(crate) struct Location(PathBuf, BTreeMap<String, String>);

impl Location {
    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn options(&self) -> StorageOptions {
        self.1.iter().collect()
    }

    pub(crate) fn store(self) -> Result<Store> {
        Store::with_options(self.path(), &self.options())
    }
}
