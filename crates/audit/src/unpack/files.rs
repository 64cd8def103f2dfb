//! Puts one file in its place, without ever replacing another.

use shardpack_format::content_hash;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};
use shardpack_storage::{EntryKind, Store, StoreExt};

use crate::out_file::partial_name;

/// Whether the file is there already, as an earlier run has left it. Fails if anything else is in
/// its way.
pub(super) fn is_restored(folder: &Store, path: &[u8], data: &[u8]) -> Result<bool> {
    let exists_error = match folder.check_creatable(path) {
        Ok(()) => return Ok(false),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => error,
        Err(error) => return Err(error),
    };
    let length = data.len() as u64;
    let has_length =
        matches!(folder.examine(path)?, Some(EntryKind::File { bytes, .. }) if bytes == length);
    if has_length
        && let Some(found) = folder.read(path, length)?
        && found == data
    {
        return Ok(true);
    }
    Err(with_remedy(exists_error))
}

/// Writes a file that has its name only once it is whole, where the store can rename.
pub(super) fn write(folder: &Store, path: &[u8], data: &[u8]) -> Result<()> {
    if !folder.renames() {
        return write_new(folder, path, data).map_err(with_remedy);
    }
    let partial = partial_path(path);
    write_new(folder, &partial, data)
        .map_err(|error| with_remedy(error.at(folder.describe(path))))?;
    let renamed = folder
        .check_creatable(path)
        .and_then(|()| folder.rename(&partial, path));
    renamed.map_err(|error| {
        // If it cannot be removed, the first error says why.
        let _ = folder.remove(&partial);
        with_remedy(error.at(folder.describe(path)))
    })
}

/// As [`write`], in a folder where an earlier run may have written the file, or have been killed
/// while it did.
pub(super) fn resume(folder: &Store, path: &[u8], data: &[u8]) -> Result<()> {
    if is_restored(folder, path, data)? {
        return Ok(());
    }
    if folder.renames() {
        folder.remove(partial_path(path))?;
    }
    write(folder, path, data)
}

/// It follows from the path, so that the next run finds it.
fn partial_path(path: &[u8]) -> Vec<u8> {
    partial_name(path, &format!("{:032x}", content_hash(path)))
}

fn write_new(folder: &Store, path: &[u8], data: &[u8]) -> Result<()> {
    let mut sink = folder.create(path)?;
    let written = sink.write(data).and_then(|()| sink.close());
    // A part of a file would pass for the whole. If it cannot be removed, the first error says why.
    if let Err(error) = &written
        && error.kind() != ErrorKind::AlreadyExists
    {
        let _ = folder.remove(path);
    }
    written
}

fn with_remedy(error: Error) -> Error {
    match error.kind() {
        ErrorKind::AlreadyExists => {
            error.remedy("unpack replaces nothing, so move it away, or choose an empty folder")
        }
        _ => error,
    }
}
