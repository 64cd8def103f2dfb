//! The table of samples, their objects, and the indexes that other readers use.

#[cfg(feature = "arrow")]
mod arrow;
mod coco;
mod csv;
mod output;
#[cfg(feature = "arrow")]
mod parquet;
mod reader_indexes;
mod table;

use std::ffi::OsStr;
use std::str::FromStr;

use serde::Serialize;
use shardpack_reader_core::Catalog;
use shardpack_runtime::{Error, ErrorExt, Progress, Result};

use self::output::Output;

#[cfg(feature = "arrow")]
pub use arrow::to_arrow;

const CHOOSE_A_FORMAT: &str = "pass --to parquet, arrow, csv, coco, dali or wids";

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
    /// The objects as a COCO file, or a folder with one for each split.
    Coco,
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
    fn of_location(out: &OsStr) -> Result<Self> {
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
            "coco" => Ok(Self::Coco),
            "dali" => Ok(Self::Dali),
            "wids" => Ok(Self::Wids),
            _ => Err(Error::usage(format!("{name:?} is not something to export"))
                .remedy(CHOOSE_A_FORMAT)),
        }
    }
}

/// What to export, and how. By default, every split, in the format that the file's name ends in.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ExportOptions {
    /// Only this split.
    pub split: Option<String>,
    /// What to write.
    pub format: Option<ExportFormat>,
    /// Do all but write the files.
    pub dry_run: bool,
}

/// What `export --json` prints.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Exported {
    /// How many samples the files describe.
    pub samples: u64,
    /// The files that were written.
    pub written: Vec<String>,
    /// Whether they only would have been.
    pub dry_run: bool,
}

/// Exports to a path or URL. A file that is there is replaced, unless it is the dataset's. Only
/// COCO, and DALI's index of other programs' tar files, take reading the shards.
pub fn export(
    catalog: &Catalog,
    out: &OsStr,
    options: &ExportOptions,
    progress: &dyn Progress,
) -> Result<Exported> {
    let format = match options.format {
        Some(format) => format,
        None => ExportFormat::of_location(out)?,
    };
    let split = options.split.as_deref();
    let mut datasets = Vec::new();
    for (name, _) in catalog.splits(split)? {
        datasets.push(catalog.dataset(Some(name))?);
    }
    let output = Output {
        catalog,
        location: out,
        dry_run: options.dry_run,
    };
    let written = match format {
        ExportFormat::Coco => coco::write(output, split, progress)?,
        ExportFormat::Dali => reader_indexes::write_dali(&datasets, output)?,
        ExportFormat::Wids => reader_indexes::write_wids(&datasets, output)?,
        ExportFormat::Csv => vec![csv::write(&datasets, output.file()?)?],
        #[cfg(feature = "arrow")]
        ExportFormat::Parquet => vec![parquet::write_parquet(&datasets, output.file()?)?],
        #[cfg(feature = "arrow")]
        ExportFormat::Arrow => vec![arrow::write_ipc(&datasets, output.file()?)?.finish()?],
        #[cfg(not(feature = "arrow"))]
        ExportFormat::Parquet | ExportFormat::Arrow => {
            let cause = "Arrow and Parquet need the Cargo feature `arrow`";
            return Err(Error::usage(cause));
        }
    };
    Ok(Exported {
        samples: datasets.iter().map(|dataset| dataset.len() as u64).sum(),
        written,
        dry_run: options.dry_run,
    })
}
