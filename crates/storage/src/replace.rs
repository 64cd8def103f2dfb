//! Replaces a file of a file system only if it is unchanged, and takes no lock for that.
//!
//! A lock would let a stopped process block all others. Instead each contender:
//!
//! 1. writes the new bytes to a candidate, which has a name of its own,
//! 2. removes every other candidate,
//! 3. checks that the file has the expected bytes, and
//! 4. renames its candidate onto the file.
//!
//! Of two contenders, the one that came later sees the other's candidate unless that has been
//! renamed. Either it removes it in time, and the other begins again, or its own check finds the
//! change.

use std::time::Duration;

use shardpack_runtime::{ErrorKind, Result};

use crate::errors::{self, if_found};
use crate::path::{join, parent};
use crate::{Backend, Backoff};

const MAX_ATTEMPTS: usize = 100;

/// [`crate::StoreExt::replace`] for a file system.
///
/// `rename` moves the given file onto `path`, or says that this file system cannot.
pub fn replace_in_steps(
    backend: &dyn Backend,
    [path, spare]: [&[u8]; 2],
    expected: Option<&[u8]>,
    bytes: &[u8],
    rename: impl Fn(&[u8]) -> Result<bool>,
) -> Result<()> {
    let attempt = |candidate: &[u8]| -> Result<()> {
        write(backend, candidate, bytes)?;
        remove_other_candidates(backend, spare, candidate)?;
        check_unchanged(backend, path, expected)?;
        if !backend.renames() {
            write_anew(backend, spare, bytes)?;
            backend.sync_folder(parent(spare))?;
        }
        if !rename(candidate)? {
            write_anew(backend, path, bytes)?;
            backend.remove(candidate)?;
        }
        Ok(())
    };
    let mut backoff = Backoff::new(Duration::from_micros(200), Duration::from_secs(1));
    for _ in 0..MAX_ATTEMPTS {
        let candidate = [spare, b".", backend.unique_name().as_bytes()].concat();
        match attempt(&candidate) {
            Ok(()) => return backend.sync_folder(parent(path)),
            // Another contender has removed the candidate.
            Err(error) if error.kind() == ErrorKind::NotFound => backoff.wait()?,
            Err(error) => {
                // If it stays, the next contender removes it.
                let _ = backend.remove(&candidate);
                return Err(error);
            }
        }
    }
    Err(errors::changed_meanwhile())
}

fn remove_other_candidates(backend: &dyn Backend, spare: &[u8], candidate: &[u8]) -> Result<()> {
    let folder = parent(spare);
    let prefix = [spare, b"."].concat();
    let mut names = backend.names(folder)?;
    names.sort_unstable();
    for name in names {
        let path = join(folder, &name);
        if path.starts_with(&prefix) && path != candidate {
            if_found(backend.remove(&path))?;
        }
    }
    Ok(())
}

fn check_unchanged(backend: &dyn Backend, path: &[u8], expected: Option<&[u8]>) -> Result<()> {
    let expected_bytes = expected.map_or(0, <[u8]>::len) as u64;
    match if_found(backend.read(path, expected_bytes)) {
        Ok(found) if found.as_deref() == expected => Ok(()),
        // A file that is longer than expected is an error of the data.
        Err(error) if error.kind() != ErrorKind::Data => Err(error),
        _ => Err(errors::changed_meanwhile()),
    }
}

fn write(backend: &dyn Backend, path: &[u8], bytes: &[u8]) -> Result<()> {
    let mut sink = backend.create(path, String::new())?;
    sink.write(bytes)?;
    sink.finish()
}

fn write_anew(backend: &dyn Backend, path: &[u8], bytes: &[u8]) -> Result<()> {
    if_found(backend.remove(path))?;
    write(backend, path, bytes)
}
