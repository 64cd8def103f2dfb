//! What to tell the user about a dataset whose files are damaged or missing.

use shardpack_format::manifest::{Manifest, Segment};
use shardpack_format::{Error as FormatError, names};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, printable};
use shardpack_storage::{Store, StoreExt};

const RESTORE: &str = "copy the file again from a good copy, or run `pack --repair`";
/// A repair goes by the manifest, so it cannot bring that back.
const RESTORE_MANIFEST: &str =
    "copy the file again from a good copy, or move it away and run `shardpack index`";

/// How to get a file of this segment back. Only what was packed from files can be repaired.
pub(crate) fn remedy(manifest: &Manifest, segment: &Segment) -> &'static str {
    let generation = manifest
        .generations
        .iter()
        .find(|generation| generation.number == segment.generation);
    if segment.shards.iter().any(|shard| !shard.owned) {
        "restore it, or if the shards were changed or moved on purpose, run `shardpack index` again"
    } else if generation.is_some_and(|generation| generation.options.contains_key("writer")) {
        "copy the file again from a good copy, or write the dataset again"
    } else {
        RESTORE
    }
}

pub(crate) fn bad_index(error: FormatError, file: String) -> Error {
    rejected(error, file, RESTORE)
}

pub(crate) fn bad_manifest(error: FormatError, file: String) -> Error {
    rejected(error, file, RESTORE_MANIFEST)
}

fn rejected(error: FormatError, file: String, usual_remedy: &str) -> Error {
    let remedy = error.remedy().unwrap_or(usual_remedy);
    Error::data(error.cause()).at(file).remedy(remedy)
}

/// Only now, with no manifest found, is the folder listed: to tell a mistake from damage.
pub(crate) fn missing_manifest(store: &Store) -> Error {
    let is_url = store.local_path().is_none();
    let found = match store.names("") {
        Ok(found) => found,
        Err(error) if error.kind() != ErrorKind::Usage => {
            return error.remedy("check the location");
        }
        // A web server lists nothing.
        Err(_) if is_url => {
            return Error::new(ErrorKind::NotFound, "it does not exist")
                .at(store.describe(names::MANIFEST))
                .remedy("check the location");
        }
        Err(error) => return error.remedy("give the dataset's folder"),
    };
    let manifest = names::MANIFEST;
    let is_ours = |name: &[u8]| name == names::WORK_FOLDER.as_bytes() || name.ends_with(b".index");
    let error = if found.is_empty() && is_url {
        Error::new(ErrorKind::NotFound, "there is nothing there").remedy("check the location")
    } else if let Some(name) = found.iter().find(|name| is_ours(name)) {
        Error::data(format!("it holds {} but no {manifest}", printable(name)))
            .remedy("the pack or copy did not finish, so run it again")
            .remedy("if the manifest was lost, run `shardpack index`")
    } else {
        Error::usage(format!("it is not a dataset: it has no {manifest}")).remedy(
            "make one with `pack SOURCE DEST`, or of shards that are there with `shardpack index`",
        )
    };
    error.at(store.to_string())
}
