//! The `mount` command, for the process that `_mount.py` starts.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use shardpack::ProgressBar;
use shardpack_mount::{MountOptions, Mounted};
use shardpack_runtime::{Error, ErrorExt};

use crate::dataset::{self, CacheArguments};
use crate::error::{Raised, raise};
use crate::location::Location;
use crate::warning;

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct MountKeywords {
    split: Option<String>,
    classes: Vec<String>,
    by_label: bool,
    cache: Option<CacheArguments>,
    allow_other: bool,
    quiet: bool,
}

/// Calls `ready` with what `--json` prints, and returns once the folder is unmounted.
#[pyfunction]
pub(crate) fn mount(
    py: Python<'_>,
    location: Location,
    folder: PathBuf,
    keywords: MountKeywords,
    ready: Py<PyAny>,
) -> PyResult<()> {
    let mut options = MountOptions::default();
    options.tree.split = keywords.split;
    options.tree.classes = keywords.classes;
    options.tree.by_label = keywords.by_label;
    options.reading = dataset::options(&location, None, keywords.cache).map_err(raise)?;
    options.allow_other = keywords.allow_other;

    // No Python runs that could issue a warning while files are served.
    warning::print_from_now_on();
    let progress = ProgressBar::new(keywords.quiet);
    let announce = |mounted: &Mounted| {
        progress.finish(&mounted.warnings);
        let report = serde_json::to_string(mounted).map_err(Error::data)?;
        let called = Python::attach(|py| ready.call1(py, (report,)).map(drop));
        called.map_err(|raised| Error::usage("it failed").with_source(Arc::new(Raised(raised))))
    };
    let location = location.path().as_os_str();
    py.detach(|| shardpack_mount::mount(location, &folder, &options, &progress, announce))
        .map_err(raise)
}
