//! The commands, as functions and as whole programs. Results cross as the JSON that `--json`
//! prints.

use std::ffi::OsString;
use std::path::PathBuf;

use pyo3::prelude::*;
use serde::Serialize;
use shardpack::ProgressBar;
use shardpack_audit::{ExportOptions, UnpackOptions, ValidateOptions};
use shardpack_packer::{CopyOptions, EditOptions, IndexOptions};
use shardpack_reader_core::Catalog;
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::error::raise;
use crate::location::Location;
use crate::pack_options::PackKeywords;
use crate::warning;

#[pyfunction]
pub(crate) fn pack(
    py: Python<'_>,
    source: Location,
    dest: Location,
    keywords: PackKeywords,
) -> PyResult<String> {
    as_json(py, || {
        let progress = ProgressBar::new(keywords.quiet);
        let source = source.store()?;
        let dest = dest.store()?;
        let options = keywords.into_options()?;
        let report = shardpack_packer::pack_stores(&source, &dest, &options, &progress)?;
        progress.finish(&report.warnings);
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
    fail_on: Vec<String>,
    ignore: Vec<String>,
    source: Option<Location>,
    quiet: bool,
}

#[pyfunction]
pub(crate) fn validate(
    py: Python<'_>,
    location: Location,
    keywords: ValidateKeywords,
) -> PyResult<String> {
    let mut options = ValidateOptions::default();
    options.split = keywords.split;
    options.quick = keywords.quick;
    options.strict = keywords.strict;
    options.fail_on = keywords.fail_on;
    options.ignore = keywords.ignore;
    options.decode = keywords.decode;
    as_json(py, || {
        options.source = keywords.source.map(Location::store).transpose()?;
        let store = location.store()?;
        shardpack_audit::validate(&store, &options, &ProgressBar::new(keywords.quiet))
    })
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct CopyKeywords {
    sync: bool,
    dry_run: bool,
    quiet: bool,
}

#[pyfunction]
pub(crate) fn copy(
    py: Python<'_>,
    source: Location,
    dest: Location,
    keywords: CopyKeywords,
) -> PyResult<String> {
    let mut options = CopyOptions::default();
    options.sync = keywords.sync;
    options.dry_run = keywords.dry_run;
    as_json(py, || {
        let progress = ProgressBar::new(keywords.quiet);
        shardpack_packer::copy_with(&source.store()?, &dest.store()?, &options, &progress)
    })
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct EditKeywords {
    drop: Option<OsString>,
    labels: Option<OsString>,
    split: Option<String>,
    encoding: Option<String>,
    clear: bool,
    dry_run: bool,
    quiet: bool,
}

#[pyfunction]
pub(crate) fn edit(py: Python<'_>, dataset: Location, keywords: EditKeywords) -> PyResult<String> {
    let mut options = EditOptions::default();
    let quiet;
    EditKeywords {
        drop: options.drop,
        labels: options.labels,
        split: options.split,
        encoding: options.encoding,
        clear: options.clear,
        dry_run: options.dry_run,
        quiet,
    } = keywords;
    as_json(py, || {
        let progress = ProgressBar::new(quiet);
        let edited = shardpack_packer::edit(&dataset.store()?, &options, &progress)?;
        progress.finish(&edited.warnings);
        Ok(edited)
    })
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct IndexKeywords {
    out: Option<Location>,
    number_keys: bool,
    skip_bad: bool,
    entry_points: bool,
    quiet: bool,
}

#[pyfunction]
pub(crate) fn index(py: Python<'_>, folder: Location, keywords: IndexKeywords) -> PyResult<String> {
    as_json(py, || {
        let progress = ProgressBar::new(keywords.quiet);
        let mut options = IndexOptions::default();
        options.out = keywords.out.map(Location::store).transpose()?;
        options.number_keys = keywords.number_keys;
        options.skip_bad = keywords.skip_bad;
        options.entry_points = keywords.entry_points;
        let indexed = shardpack_packer::index(&folder.store()?, &options, &progress)?;
        progress.finish(&indexed.warnings);
        Ok(indexed)
    })
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct UnpackKeywords {
    split: Option<String>,
    classes: Vec<String>,
    by_label: bool,
    dry_run: bool,
    quiet: bool,
}

#[pyfunction]
pub(crate) fn unpack(
    py: Python<'_>,
    location: Location,
    folder: Location,
    keywords: UnpackKeywords,
) -> PyResult<String> {
    let mut options = UnpackOptions::default();
    options.tree.split = keywords.split;
    options.tree.classes = keywords.classes;
    options.tree.by_label = keywords.by_label;
    options.dry_run = keywords.dry_run;
    as_json(py, || {
        let progress = ProgressBar::new(keywords.quiet);
        let catalog = Catalog::open(location.store()?)?;
        let unpacked = shardpack_audit::unpack(&catalog, &folder.store()?, &options, &progress)?;
        progress.finish(&unpacked.warnings);
        Ok(unpacked)
    })
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct ExportKeywords {
    to: Option<String>,
    split: Option<String>,
    dry_run: bool,
    quiet: bool,
}

#[pyfunction]
pub(crate) fn export(
    py: Python<'_>,
    location: Location,
    out: PathBuf,
    keywords: ExportKeywords,
) -> PyResult<String> {
    as_json(py, || {
        let mut options = ExportOptions::default();
        options.format = keywords.to.as_deref().map(str::parse).transpose()?;
        options.split = keywords.split;
        options.dry_run = keywords.dry_run;
        let catalog = Catalog::open(location.store()?)?;
        let progress = ProgressBar::new(keywords.quiet);
        shardpack_audit::export(&catalog, out.as_os_str(), &options, &progress)
    })
}

fn as_json<T: Serialize>(
    py: Python<'_>,
    job: impl FnOnce() -> Result<T> + Send,
) -> PyResult<String> {
    let run = || serde_json::to_string(&job()?).map_err(Error::data);
    warning::detach(py, run)?.map_err(raise)
}

#[pyfunction]
pub(crate) fn run(py: Python<'_>, args: Vec<OsString>) -> u8 {
    warning::print_from_now_on();
    py.detach(|| shardpack::run(args))
}

#[pyfunction]
pub(crate) fn run_pack(py: Python<'_>, args: Vec<OsString>) -> u8 {
    warning::print_from_now_on();
    py.detach(|| shardpack::run_pack(args))
}
