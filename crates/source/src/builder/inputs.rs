//! Reads the files that describe others, such as tables, and records those that lie in the source.

use std::ffi::OsStr;

use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};
use shardpack_storage::{Store, StoreExt};
use twox_hash::XxHash3_128;

use super::SourceBuilder;
use crate::{Input, SourceFile};

/// Such a file is read whole.
const MAX_BYTES: u64 = 4 << 30;

impl SourceBuilder<'_> {
    /// Reads one of the listing's files that describes others, such as a table.
    pub(crate) fn read(&mut self, file: &SourceFile) -> Result<Vec<u8>> {
        self.mark_used(file);
        let Some(bytes) = self.store.read(&file.path, MAX_BYTES)? else {
            let place = self.store.describe(&file.path);
            return Err(Error::data("it was removed after it was listed").at(place));
        };
        self.source.inputs.push(Input {
            path: file.path.clone(),
            hash: XxHash3_128::oneshot(&bytes),
        });
        Ok(bytes)
    }

    /// Reads the file that an option names. Returns its path below the source, or else its bare
    /// name, and its bytes.
    pub(crate) fn read_option(&mut self, given: &OsStr) -> Result<(Vec<u8>, Vec<u8>)> {
        let (folder, name) = Store::of_file(given, self.store.options())?;
        if let Some(inside) = self.store.path_of(&folder)
            && let Some(file) = self.listing.file(&[&inside[..], &name].concat())
        {
            return Ok((file.path.clone(), self.read(file)?));
        }
        if let Some(bytes) = folder.read(&name, MAX_BYTES)? {
            return Ok((name, bytes));
        }
        if let Some(file) = self.listing.file(given.as_encoded_bytes()) {
            return Ok((file.path.clone(), self.read(file)?));
        }
        let cause = "it does not exist, there or in the source";
        Err(Error::new(ErrorKind::NotFound, cause).at(folder.describe(name)))
    }
}
