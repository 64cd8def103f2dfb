//! Shards that the manifest does not name. We ignore them, but a reader that globs would not.

use std::collections::HashSet;

use shardpack_reader_core::Catalog;
use shardpack_runtime::{ErrorKind, Result};
use shardpack_storage::StoreExt;

use crate::Finding;

pub(super) fn findings(catalog: &Catalog) -> Result<Vec<Finding>> {
    let known: HashSet<&str> = catalog.manifest().files().collect();
    let names = match catalog.shard_store().names("") {
        // Being allowed to read is enough to validate, and a web server lists nothing.
        Err(error) if matches!(error.kind(), ErrorKind::Usage | ErrorKind::Denied) => Vec::new(),
        names => names?,
    };
    let names = names
        .into_iter()
        .map(|name| String::from_utf8_lossy(&name).into_owned());
    let is_shard = |name: &str| {
        name.split('.')
            .skip(1)
            .any(|suffix| matches!(suffix, "tar" | "tfrecord"))
            && !name.ends_with(".idx")
    };
    let strays = names
        .filter(|name| is_shard(name) && !name.starts_with('.') && !known.contains(name.as_str()));
    let message =
        "it is not part of the dataset, but other readers may take it for a shard; move it away";
    Ok(strays
        .map(|name| Finding::warning("stray-file", message).in_shard(&name))
        .collect())
}
