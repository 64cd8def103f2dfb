//! The arguments that name a dataset and a split of it.

use std::ffi::OsString;

use clap::ValueHint;
use shardpack_reader_core::Catalog;
use shardpack_runtime::Result;

use crate::console::Console;

#[derive(clap::Args)]
pub(super) struct DatasetArgs {
    /// The dataset's folder or URL
    #[arg(value_hint = ValueHint::DirPath)]
    pub(super) dataset: OsString,
    /// Only this split
    #[arg(long, value_name = "NAME")]
    pub(super) split: Option<String>,
}

impl DatasetArgs {
    pub(super) fn catalog(&self, console: &Console) -> Result<Catalog> {
        Catalog::open(console.store(&self.dataset)?)
    }
}
