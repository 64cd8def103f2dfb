//! How the fake store replaces a file where it has no conditional put: as a real file system does.
//!
//! `tests/rigs/simulate-version-1` puts its own form of this file in its place.

use shardpack_runtime::Result;
use shardpack_storage::{Backend, replace_in_steps};

use super::store::Faulty;

pub fn in_steps(
    store: &Faulty,
    path: &[u8],
    expected: Option<&[u8]>,
    bytes: &[u8],
    spare: &[u8],
) -> Result<()> {
    let try_rename = |from: &[u8]| {
        if store.renames() {
            store.rename(from, path)?;
        }
        Ok(store.renames())
    };
    replace_in_steps(store, [path, spare], expected, bytes, try_rename)
}
