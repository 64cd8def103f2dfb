//! The table of samples, and the indexes that other readers use.

#[cfg(feature = "arrow")]
mod arrow;
mod csv;
#[cfg(feature = "arrow")]
mod parquet;
mod reader_indexes;
mod table;

use std::ffi::OsStr;
use std::str::FromStr;

use serde::Serialize;
use shardpack_reader_core::Catalog;
use shardpack_runtime::{Error, ErrorExt, Result};
use shardpack_storage::{Store, StoreExt};

use crate::out_file::OutFile;

#[cfg(feature = "arrow")]
pub use arrow::to_arrow;

const CHOOSE_A_FORMAT: &str = "pass --to parquet, arrow, csv, dali or wids";

/// What to export.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ExportFormat {
    /// The table as Parquet.
    Parquet,
    /// The table as an Arrow IPC file, which is also called Feather.
    Arrow,
    /// The table as CSV.
    Csv,
    /// A folder with NVIDIA DALI's index for each shard.
    Dali,
    /// The JSON index of `wids`, or a folder with one for each split.
    Wids,
}

impl ExportFormat {
    /// The format that a path or URL ends in.
    ///
    /// # Errors
    ///
    /// If it ends in none.
    pub fn of_location(out: &OsStr) -> Result<Self> {
        let out = out.to_string_lossy();
        let path = out.split('?').next().unwrap_or_default();
        if let Some((_, extension)) = path.rsplit_once('.')
            && let Ok(format) = extension.parse()
        {
            return Ok(format);
        }
        let cause =
            "OUT does not end in .parquet, .arrow or .csv, so it does not say what to export";
        Err(Error::usage(cause).remedy(CHOOSE_A_FORMAT))
    }
}

impl FromStr for ExportFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name.to_ascii_lowercase().as_str() {
            "parquet" => Ok(Self::Parquet),
            "arrow" | "feather" | "ipc" => Ok(Self::Arrow),
            "csv" => Ok(Self::Csv),
            "dali" => Ok(Self::Dali),
            "wids" => Ok(Self::Wids),
            _ => Err(Error::usage(format!("{name:?} is not something to export"))
                .remedy(CHOOSE_A_FORMAT)),
        }
    }
}

/// What `export --json` prints.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Exported {
    /// How many samples the files describe.
    pub samples: u64,
    /// The files that were written.
    pub written: Vec<String>,
}

/// Exports one split, or all for `None`, to a path or URL. A file that is there is replaced, unless
/// it is the dataset's. Only DALI's index of other programs' tar files takes reading the shards.
pub fn export(
    catalog: &Catalog,
    split: Option<&str>,
    out: &OsStr,
    format: ExportFormat,
) -> Result<Exported> {
    let mut datasets = Vec::new();
    for (name, _) in catalog.splits(split)? {
        datasets.push(catalog.dataset(Some(name))?);
    }
    let file = || OutFile::at(catalog, out);
    let written = match format {
        ExportFormat::Dali => {
            let folder = Store::with_options(out, catalog.store().options())?;
            reader_indexes::write_dali(&datasets, &folder)?
        }
        ExportFormat::Wids => reader_indexes::write_wids(&datasets, out)?,
        ExportFormat::Csv => vec![csv::write(&datasets, file()?)?],
        #[cfg(feature = "arrow")]
        ExportFormat::Parquet => vec![parquet::write_parquet(&datasets, file()?)?],
        #[cfg(feature = "arrow")]
        ExportFormat::Arrow => vec![arrow::write_ipc(&datasets, file()?)?.finish()?],
        #[cfg(not(feature = "arrow"))]
        ExportFormat::Parquet | ExportFormat::Arrow => {
            let cause = "Arrow and Parquet need the Cargo feature `arrow`";
            return Err(Error::usage(cause));
        }
    };
    Ok(Exported {
        samples: datasets.iter().map(|dataset| dataset.len() as u64).sum(),
        written,
    })
}
