//! Reads the files that describe others, such as tables, and records those that lie in the source.

use std::ffi::OsStr;

use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};
use shardpack_storage::{Store, StoreExt};
use twox_hash::XxHash3_128;

use crate::draft::Draft;
use crate::{Input, SourceFile};

/// Such a file is read whole.
const MAX_BYTES: u64 = 4 << 30;

impl Draft<'_> {
    /// Reads one of the listing's files that describes others, such as a table.
    pub(crate) fn read(&mut self, file: &SourceFile) -> Result<Vec<u8>> {
        self.put_to_use(file);
        let removed = || {
            Error::data("it was removed after it was listed").at(self.store.describe(&file.path))
        };
        let bytes = self
            .store
            .read(&file.path, MAX_BYTES)?
            .ok_or_else(removed)?;
        self.source.inputs.push(Input {
            path: file.path.clone(),
            hash: XxHash3_128::oneshot(&bytes),
        });
        Ok(bytes)
    }

    /// Reads the file that an option names. Returns its path below the source, or else its bare name.
    pub(crate) fn read_option(&mut self, given: &OsStr) -> Result<(Vec<u8>, Vec<u8>)> {
        let (folder, name) = Store::of_file(given, self.store.options())?;
        let inside = self
            .store
            .path_of(&folder)
            .map(|path| [path, name.clone()].concat());
        if let Some(file) = inside.and_then(|path| self.listing.file(&path)) {
            return Ok((file.path.clone(), self.read(file)?));
        }
        match (
            folder.read(&name, MAX_BYTES)?,
            self.listing.file(given.as_encoded_bytes()),
        ) {
            (Some(bytes), _) => Ok((name, bytes)),
            (None, Some(file)) => Ok((file.path.clone(), self.read(file)?)),
            (None, None) => Err(Error::new(
                ErrorKind::NotFound,
                "it does not exist, there or in the source",
            )
            .at(folder.describe(name))),
        }
    }
}
