//! Opens the files of an export, or in a dry run their stand-ins.

use std::ffi::OsStr;

use shardpack_reader_core::Catalog;
use shardpack_runtime::Result;
use shardpack_storage::{Store, StoreExt};

use crate::out_file::OutFile;

/// The path or URL that the user gave, which is a file's or a folder's.
#[derive(Clone, Copy)]
pub(super) struct Output<'a> {
    pub(super) catalog: &'a Catalog,
    pub(super) location: &'a OsStr,
    pub(super) dry_run: bool,
}

impl Output<'_> {
    pub(super) fn is_json_file(&self) -> bool {
        let mut parts = self.location.as_encoded_bytes().split(|&byte| byte == b'?');
        parts.next().is_some_and(|path| path.ends_with(b".json"))
    }

    pub(super) fn file(&self) -> Result<OutFile> {
        if !self.dry_run {
            return OutFile::at(self.catalog, self.location);
        }
        let (folder, name) = Store::of_file(self.location, self.catalog.store().options())?;
        OutFile::discarding(self.catalog, folder, name)
    }

    pub(super) fn file_in_folder(&self, name: String) -> Result<OutFile> {
        let folder = Store::with_options(self.location, self.catalog.store().options())?;
        if self.dry_run {
            return OutFile::discarding(self.catalog, folder, name.into());
        }
        OutFile::create(self.catalog, folder, name.into())
    }
}
