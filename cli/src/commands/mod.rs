//! One module for each command: its arguments, one call, and how to print the result.

pub(crate) mod cat;
mod choice;
pub(crate) mod completions;
pub(crate) mod convert;
pub(crate) mod copy;
pub(crate) mod diff;
pub(crate) mod doctor;
pub(crate) mod export;
pub(crate) mod index;
pub(crate) mod inspect;
pub(crate) mod ls;
pub(crate) mod pack;
mod pack_options;
mod pack_report;
pub(crate) mod unpack;
pub(crate) mod validate;

use std::ffi::OsString;

use clap::ValueHint;
use shardpack_reader_core::Catalog;
use shardpack_runtime::Result;

use crate::console::Console;

#[derive(clap::Args)]
struct DatasetArgs {
    /// The dataset's folder or URL
    #[arg(value_hint = ValueHint::DirPath)]
    dataset: OsString,
    /// Only this split
    #[arg(long, value_name = "NAME")]
    split: Option<String>,
}

impl DatasetArgs {
    fn catalog(&self, console: &Console) -> Result<Catalog> {
        Catalog::open(console.store(&self.dataset)?)
    }
}
