//! The errors with which a run finds that it is not alone at its destination.

use shardpack_runtime::{Error, ErrorExt, ErrorKind};
use shardpack_storage::Store;

pub(super) const CHOOSE_EMPTY_FOLDER: &str = "choose a new or empty folder";

pub(super) fn overtaken(store: &Store) -> Error {
    let cause = "another run has begun writing there";
    Error::new(ErrorKind::AlreadyExists, cause)
        .at(store.to_string())
        .remedy("let that one finish, and then run this one again")
}

pub(super) fn changed(store: &Store) -> Error {
    let cause = "another run changed the dataset meanwhile";
    Error::new(ErrorKind::AlreadyExists, cause)
        .at(store.to_string())
        .remedy("run this one again")
}

pub(super) fn unknown_file(store: &Store, path: &str) -> Error {
    Error::usage(format!("it holds a {path} that is not part of its dataset"))
        .at(store.to_string())
        .remedy("move that file away")
}
