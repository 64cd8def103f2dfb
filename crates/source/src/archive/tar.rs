//! Lists a tar file.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result, Unit};
use shardpack_storage::{File, Stream};
use tar::EntryType;

use super::backend::Archive;
use super::members::Member;
use super::stored::Stored;
use crate::file_kinds::is_image;
use crate::paths::{extension, with_slash, without_extension};

const BLOCK_BYTES: u64 = 512;

/// A tar file that holds no images but tar files, as ImageNet's does, has each of them for a
/// folder.
pub(super) fn list(archive: &mut Archive, progress: &dyn Progress) -> Result<()> {
    progress.begin("listing", Unit::Files);
    list_range(archive, b"", 0..archive.bytes, progress)?;
    let members = &mut archive.members.by_path;
    if members.keys().any(|path| is_image(path)) {
        return Ok(());
    }
    let is_tar = |path: &Vec<u8>, _: &mut Member| extension(path) == b"tar";
    let inner_tars: Vec<_> = members.extract_if(.., is_tar).collect();
    for (path, member) in inner_tars {
        let Member::File(Stored { range, .. }) = member else {
            continue;
        };
        let folder = with_slash(without_extension(&path));
        list_range(archive, &folder, range, progress).map_err(|error| error.inside(&path))?;
    }
    Ok(())
}

/// Adds the members of the tar file in `range`, with `folder` before their names.
fn list_range(
    archive: &mut Archive,
    folder: &[u8],
    range: Range<u64>,
    progress: &dyn Progress,
) -> Result<()> {
    let part = Arc::new(Part {
        file: Arc::clone(&archive.file),
        start: range.start,
    });
    let bytes = range.end - range.start;
    let mut reader = tar::Archive::new(Stream::new(part, bytes, archive.is_remote));
    let members = &mut archive.members;
    let mut end = 0;
    for entry in reader.entries_with_seek().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let kind = entry.header().entry_type();
        let is_pax_sparse = has_sparse_records(&mut entry).map_err(damaged)?;
        let name = [folder, &entry.path_bytes()].concat();
        let target = entry.link_name_bytes().unwrap_or_default();
        let start = entry.raw_file_position();
        let size = if kind.is_gnu_sparse() {
            0
        } else {
            entry.size()
        };
        end = start.saturating_add(size);
        if end > bytes {
            break;
        }
        match kind {
            _ if kind.is_dir() || name.ends_with(b"/") => members.add(&name, Member::Folder),
            _ if is_pax_sparse || kind.is_gnu_sparse() => {
                let reason = "it is a sparse file; extract the archive, and pack the folder";
                members.add(&name, Member::Unreadable(reason.into()));
            }
            EntryType::Regular | EntryType::Continuous => {
                let stored = Stored {
                    range: range.start + start..range.start + end,
                    bytes: end - start,
                    stamp: entry.header().mtime().unwrap_or(0) ^ start.rotate_left(32),
                    zipped: None,
                };
                members.add(&name, Member::File(stored));
            }
            EntryType::Link => members.add_hard_link(&name, &[folder, &target].concat()),
            EntryType::Symlink => members.add_symlink(&name, &target),
            EntryType::XGlobalHeader => {}
            _ => members.add(&name, Member::Unreadable("it is not a regular file".into())),
        }
        progress.advance(1);
    }
    // A download that broke off between two members lacks only the zeros that end an archive.
    if end > bytes || end.next_multiple_of(BLOCK_BYTES) + BLOCK_BYTES > bytes {
        return Err(damaged(io::ErrorKind::UnexpectedEof.into()));
    }
    Ok(())
}

/// In pax form a sparse file looks regular, but its data begins with a map of the holes.
fn has_sparse_records(entry: &mut tar::Entry<'_, Stream>) -> io::Result<bool> {
    if entry.header().entry_type().is_pax_global_extensions() {
        return Ok(false);
    }
    let Some(records) = entry.pax_extensions()? else {
        return Ok(false);
    };
    let mut valid_records = records.flatten();
    Ok(valid_records.any(|record| record.key_bytes().starts_with(b"GNU.sparse.")))
}

/// A failure of the storage is passed on as it is.
fn damaged(error: io::Error) -> Error {
    let error = shardpack_storage::parser_error(error, "archive");
    match error.kind() {
        ErrorKind::Data => error.remedy("download or make it again"),
        _ => error,
    }
}

/// A file from an offset on.
struct Part {
    file: Arc<dyn File>,
    start: u64,
}

impl File for Part {
    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        self.file
            .read(self.start + range.start..self.start + range.end)
    }
}
