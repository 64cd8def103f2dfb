//! Lists a tar file.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result, Unit, printable};
use shardpack_storage::{File, Stream};
use tar::EntryType;

use super::{Archive, Member, Stored};
use crate::file_kinds::is_image;
use crate::paths::split_extension;

const BLOCK_BYTES: u64 = 512;

/// A tar file that holds no images but tar files, as ImageNet's does, has each of them for a folder.
pub(super) fn list(archive: &mut Archive, bytes: u64, progress: &dyn Progress) -> Result<()> {
    progress.begin("listing", Unit::Files);
    list_range(archive, b"", 0..bytes, progress)?;
    if archive.members.keys().any(|path| is_image(path)) {
        return Ok(());
    }
    let is_tar = |path: &Vec<u8>, _: &mut Member| split_extension(path).1 == b"tar";
    for (path, member) in archive.members.extract_if(.., is_tar).collect::<Vec<_>>() {
        if let Member::File(Stored { range, .. }) = member {
            let listed = list_range(
                archive,
                &[split_extension(&path).0, b"/"].concat(),
                range,
                progress,
            );
            listed.map_err(|error| {
                Error::new(
                    error.kind(),
                    format!("{}: {}", printable(&path), error.message()),
                )
            })?;
        }
    }
    Ok(())
}

fn list_range(
    archive: &mut Archive,
    folder: &[u8],
    range: Range<u64>,
    progress: &dyn Progress,
) -> Result<()> {
    let damaged = |error| match shardpack_storage::parser_error(error, "archive") {
        error if error.kind() == ErrorKind::Data => error.remedy("download or make it again"),
        failure => failure,
    };
    let part = Arc::new(Part {
        file: Arc::clone(&archive.file),
        start: range.start,
    });
    let (bytes, mut end) = (range.end - range.start, 0);
    let mut reader = tar::Archive::new(Stream::new(part, bytes, archive.is_remote));
    for entry in reader.entries_with_seek().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        // In pax form a sparse file looks regular, but its data begins with a map of the holes.
        let is_sparse = !entry.header().entry_type().is_pax_global_extensions()
            && entry
                .pax_extensions()
                .map_err(damaged)?
                .into_iter()
                .flatten()
                .flatten()
                .any(|record| record.key_bytes().starts_with(b"GNU.sparse."));
        let (name, target) = (
            [folder, &entry.path_bytes()].concat(),
            entry.link_name_bytes().unwrap_or_default(),
        );
        let (start, kind) = (entry.raw_file_position(), entry.header().entry_type());
        end = start.saturating_add(if kind.is_gnu_sparse() {
            0
        } else {
            entry.size()
        });
        if end > bytes {
            break;
        }
        match kind {
            _ if kind.is_dir() || name.ends_with(b"/") => archive.add(&name, Member::Folder),
            _ if is_sparse || kind.is_gnu_sparse() => {
                archive.add(
                    &name,
                    Member::Unreadable(
                        "it is a sparse file; extract the archive, and pack the folder".into(),
                    ),
                );
            }
            EntryType::Regular | EntryType::Continuous => {
                let stamp = entry.header().mtime().unwrap_or(0) ^ start.rotate_left(32);
                archive.add(
                    &name,
                    Member::File(Stored {
                        range: range.start + start..range.start + end,
                        bytes: end - start,
                        stamp,
                        zipped: None,
                    }),
                );
            }
            EntryType::Link => archive.add_hard_link(&name, &[folder, &target].concat()),
            EntryType::Symlink => archive.add_link(&name, &target),
            EntryType::XGlobalHeader => {}
            _ => archive.add(&name, Member::Unreadable("it is not a regular file".into())),
        }
        progress.advance(1);
    }
    // A download that broke off between two members lacks only the zeros that end an archive.
    if end > bytes || end.next_multiple_of(BLOCK_BYTES) + BLOCK_BYTES > bytes {
        return Err(damaged(std::io::ErrorKind::UnexpectedEof.into()));
    }
    Ok(())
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
