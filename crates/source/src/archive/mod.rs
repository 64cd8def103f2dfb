//! A tar or zip file as a folder that can be read. No member's name is ever used as a path on a
//! disk.

mod backend;
mod members;
mod stored;
mod tar;
mod zip;

use std::sync::Arc;

use bytes::Bytes;
use shardpack_format::foreign::is_tar_start;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result, Unit};
use shardpack_storage::{Deflation, Scratch, Store, StoreExt, Stream};

use self::backend::Archive;
use self::members::Members;
use crate::paths::{extension, is_one_of};

/// The tree at a location: the store itself if that is a folder, or else the content of the `.tar`,
/// `.tar.gz` or `.zip` file that it names, less a top folder that holds everything.
///
/// A `.tar.gz` cannot be read out of order, so it is inflated into one temporary file.
pub fn open_tree(store: &Store, progress: &dyn Progress) -> Result<Store> {
    let Ok((folder, name)) = Store::of_file(store.location(), store.options()) else {
        return Ok(store.clone());
    };
    let is_named_as_archive = is_one_of(&["tar", "tgz", "gz", "zip"], extension(&name));
    if store.local_path().is_none() && !is_named_as_archive {
        return Ok(store.clone());
    }
    let bytes = match folder.size(&name) {
        Ok(Some(bytes)) => bytes,
        Err(error) if !matches!(error.kind(), ErrorKind::Data | ErrorKind::Usage) => {
            return Err(error.at(store.to_string()));
        }
        // It is a folder, or else the listing says what it is.
        _ => return Ok(store.clone()),
    };
    let archive =
        read(&folder, &name, bytes, progress).map_err(|error| error.or_at(store.to_string()))?;
    Ok(store.with_backend(Arc::new(archive)))
}

fn read(folder: &Store, name: &[u8], bytes: u64, progress: &dyn Progress) -> Result<Archive> {
    let mut archive = Archive {
        file: folder.open(name, bytes)?,
        bytes,
        is_remote: folder.is_remote(),
        members: Members::default(),
    };
    let start = first_block(&archive)?;
    match &start[..] {
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => zip::list(&mut archive)?,
        [0x1f, 0x8b, ..] => {
            archive = inflate(folder, name, bytes, progress)?;
            if !is_tar_start(&first_block(&archive)?) {
                let cause = "it is compressed with gzip, but holds no tar file";
                return Err(Error::usage(cause));
            }
            tar::list(&mut archive, progress)?;
        }
        _ if is_tar_start(&start) => tar::list(&mut archive, progress)?,
        _ if start.starts_with(b"version https://git-lfs") => {
            return Err(Error::data("it is a Git LFS pointer").remedy("run `git lfs pull`"));
        }
        _ => {
            let cause = "it is not a folder, nor a tar, tar.gz or zip file";
            return Err(Error::usage(cause).remedy("give one of those as the source"));
        }
    }
    archive.members.follow_links();
    archive.members.drop_top_folder();
    Ok(archive)
}

fn first_block(archive: &Archive) -> Result<Bytes> {
    archive.file.read(0..archive.bytes.min(512))
}

/// Inflates a gzip file into a temporary one, which is not listed yet.
fn inflate(folder: &Store, name: &[u8], bytes: u64, progress: &dyn Progress) -> Result<Archive> {
    progress.begin("inflating", Unit::Bytes(bytes));
    let mut scratch = Scratch::new()?;
    let stream = Stream::open(folder, name, bytes)?;
    let bytes = Deflation::Gzip.inflate(stream, bytes, &mut scratch, progress)?;
    scratch.end_file(name);
    Ok(Archive {
        file: scratch.into_store(folder).open(name, bytes)?,
        bytes,
        is_remote: false,
        members: Members::default(),
    })
}
