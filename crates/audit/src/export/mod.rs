//! The table of samples, and the indexes that other readers use.

#[cfg(feature = "arrow")]
mod arrow;
mod readers;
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

const CHOOSE: &str = "pass --to parquet, arrow, csv, dali or wids";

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
        let ending = out
            .split('?')
            .next()
            .and_then(|path| path.rsplit_once('.')?.1.parse().ok());
        ending.ok_or_else(|| {
            Error::usage(
                "OUT does not end in .parquet, .arrow or .csv, so it does not say what to export",
            )
            .remedy(CHOOSE)
        })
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
            _ => Err(Error::usage(format!("{name:?} is not something to export")).remedy(CHOOSE)),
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

/// Exports one split, or all for `None`, to a path or URL. A file that is there is replaced, unless it is
/// the dataset's. Only DALI's index of other programs' tar files takes reading the shards.
pub fn export(
    catalog: &Catalog,
    split: Option<&str>,
    out: &OsStr,
    format: ExportFormat,
) -> Result<Exported> {
    let datasets = catalog
        .splits(split)?
        .into_iter()
        .map(|(name, _)| catalog.dataset(Some(name)))
        .collect::<Result<Vec<_>>>()?;
    let folder = || Store::with_options(out, catalog.store().options());
    let written = match format {
        ExportFormat::Dali => readers::dali(&datasets, &folder()?)?,
        ExportFormat::Wids => readers::wids(&datasets, out)?,
        ExportFormat::Csv => vec![table::write_csv(&datasets, OutFile::at(catalog, out)?)?],
        #[cfg(feature = "arrow")]
        _ => vec![arrow::write(
            &datasets,
            OutFile::at(catalog, out)?,
            format == ExportFormat::Parquet,
        )?],
        #[cfg(not(feature = "arrow"))]
        _ => {
            return Err(Error::usage(
                "Arrow and Parquet need the Cargo feature `arrow`",
            ));
        }
    };
    Ok(Exported {
        samples: datasets.iter().map(|dataset| dataset.len() as u64).sum(),
        written,
    })
}
