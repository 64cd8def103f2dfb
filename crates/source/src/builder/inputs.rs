//! Reads the files that describe others, such as tables, and records them.

use std::borrow::Cow;
use std::ffi::OsStr;

use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};
use shardpack_storage::{Store, StoreExt};
use twox_hash::XxHash3_128;

use super::SourceBuilder;
use crate::{Input, SourceFile, encoding};

/// Such a file is read whole.
const MAX_BYTES: u64 = 4 << 30;
const PEEK_BYTES: u64 = 1 << 20;

impl SourceBuilder<'_> {
    /// Reads one of the listing's files that describes others, such as a table.
    pub(crate) fn read(&mut self, file: &SourceFile) -> Result<Vec<u8>> {
        self.mark_used(file);
        let Some(bytes) = self.store.read(&file.path, MAX_BYTES)? else {
            let place = self.store.describe(&file.path);
            return Err(Error::data("it was removed after it was listed").at(place));
        };
        self.record(
            file.path.clone(),
            (self.store.clone(), file.path.clone()),
            &bytes,
        );
        Ok(bytes)
    }

    fn record(&mut self, path: Vec<u8>, origin: (Store, Vec<u8>), bytes: &[u8]) {
        self.source.inputs.retain(|input| input.path != path);
        self.source.inputs.push(Input {
            path,
            hash: XxHash3_128::oneshot(bytes),
            bytes: bytes.len() as u64,
            origin,
        });
    }

    pub(crate) fn read_text(&mut self, file: &SourceFile) -> Result<String> {
        let bytes = self.read(file)?;
        Ok(self.decode(&file.path, &bytes)?.into())
    }

    /// The text of the file at `path`, in the encoding that the options name.
    pub(crate) fn decode<'b>(&mut self, path: &[u8], bytes: &'b [u8]) -> Result<Cow<'b, str>> {
        let named = self.options.encoding.as_deref();
        encoding::decode(path, bytes, named, &mut self.source.warnings)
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
            // It must not pass for a file of the source.
            let prefix: &[u8] = if self.listing.file(&name).is_some() {
                b"given-"
            } else {
                b""
            };
            self.record([prefix, &name].concat(), (folder, name.clone()), &bytes);
            return Ok((name, bytes));
        }
        if let Some(file) = self.listing.file(given.as_encoded_bytes()) {
            return Ok((file.path.clone(), self.read(file)?));
        }
        let cause = "it does not exist, there or in the source";
        Err(Error::new(ErrorKind::NotFound, cause).at(folder.describe(name)))
    }
}

/// The start and the end of a file as text, to tell what kind it is.
pub(crate) fn peek(store: &Store, file: &SourceFile) -> Result<String> {
    let open = store.open(&file.path, file.bytes)?;
    let start_bytes = file.bytes.min(PEEK_BYTES);
    let end_start = start_bytes.max(file.bytes - start_bytes);
    let mut text = String::new();
    for range in [0..start_bytes, end_start..file.bytes] {
        if !range.is_empty() {
            text += &encoding::skim(&open.read(range)?);
        }
    }
    Ok(text)
}
