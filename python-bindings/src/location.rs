use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use shardpack_storage::{Result, Store};

/// A path or URL with its storage options, as `_location.py` makes it.
#[derive(FromPyObject)]
pub(crate) struct Location(PathBuf, BTreeMap<String, String>);

impl Location {
    pub(crate) fn store(self) -> Result<Store> {
        Store::with_options(self.0, &self.1.into_iter().collect())
    }
}
