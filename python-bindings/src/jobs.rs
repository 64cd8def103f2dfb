//! The commands, as functions and as whole programs. Results cross as the JSON that `--json` prints.

use std::ffi::OsString;

use pyo3::prelude::*;
use serde::Serialize;
use shardpack::ProgressBar;
use shardpack_audit::ValidateOptions;
use shardpack_packer::IndexOptions;
use shardpack_storage::{Error, Result};

use crate::error::raise;
use crate::location::Location;
use crate::pack_options::PackKeywords;

#[pyfunction]
pub(crate) fn pack(
    py: Python<'_>,
    source: Location,
    dest: Location,
    keywords: PackKeywords,
) -> PyResult<String> {
    as_json(py, || {
        let progress = ProgressBar::new(keywords.quiet);
        let report = shardpack_packer::pack_stores(
            &source.store()?,
            &dest.store()?,
            &keywords.into_options()?,
            &progress,
        )?;
        report.warnings.iter().for_each(|warning| progress.warn(&warning.message));
        Ok(report)
    })
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct ValidateKeywords {
    split: Option<String>,
    quick: bool,
    decode: bool,
    strict: bool,
    source: Option<Location>,
    quiet: bool,
}

#[pyfunction]
pub(crate) fn validate(py: Python<'_>, dataset: Location, keywords: ValidateKeywords) -> PyResult<String> {
    let mut options = ValidateOptions::default();
    options.split = keywords.split;
    options.quick = keywords.quick;
    options.strict = keywords.strict;
    options.decode = keywords.decode;
    options.source = keywords.source.map(Location::store).transpose().map_err(raise)?;
    as_json(py, || shardpack_audit::validate(&dataset.store()?, &options, &ProgressBar::new(keywords.quiet)))
}

#[pyfunction]
pub(crate) fn copy(py: Python<'_>, source: Location, dest: Location, quiet: bool) -> PyResult<String> {
    as_json(py, || shardpack_packer::copy(&source.store()?, &dest.store()?, &ProgressBar::new(quiet)))
}

#[pyfunction]
pub(crate) fn index(
    py: Python<'_>,
    folder: Location,
    out: Option<Location>,
    flags: (bool, bool, bool),
) -> PyResult<String> {
    as_json(py, || {
        let (mut options, progress) = (IndexOptions::default(), ProgressBar::new(flags.2));
        (options.out, options.number_keys, options.skip_bad) =
            (out.map(Location::store).transpose()?, flags.0, flags.1);
        let indexed = shardpack_packer::index(&folder.store()?, &options, &progress)?;
        indexed.warnings.iter().for_each(|warning| progress.warn(&warning.message));
        Ok(indexed)
    })
}

fn as_json<T: Serialize>(py: Python<'_>, job: impl FnOnce() -> Result<T> + Send) -> PyResult<String> {
    py.detach(|| serde_json::to_string(&job()?).map_err(Error::data)).map_err(raise)
}

#[pyfunction]
pub(crate) fn run(py: Python<'_>, args: Vec<OsString>) -> u8 {
    py.detach(|| shardpack::run(args))
}

#[pyfunction]
pub(crate) fn run_pack(py: Python<'_>, args: Vec<OsString>) -> u8 {
    py.detach(|| shardpack::run_pack(args))
}
