//! Shards that the manifest does not list. We ignore them, but a reader that globs would not.

use std::collections::HashSet;

use shardpack_reader_core::Catalog;
use shardpack_runtime::{ErrorKind, Result};
use shardpack_storage::StoreExt;

use crate::finding::Finding;

const MESSAGE: &str =
    "it is not part of the dataset, but other readers may take it for a shard; move it away";

pub(super) fn findings(catalog: &Catalog) -> Result<Vec<Finding>> {
    let listed: HashSet<&str> = catalog.manifest().files().collect();
    let names = match catalog.shard_store().names("") {
        // Being allowed to read is enough to validate, and a web server lists nothing.
        Err(error) if matches!(error.kind(), ErrorKind::Usage | ErrorKind::Denied) => Vec::new(),
        names => names?,
    };
    let mut findings = Vec::new();
    for name in names {
        let name = String::from_utf8_lossy(&name);
        if looks_like_shard(&name) && !listed.contains(&*name) {
            findings.push(Finding::warning("stray-file", MESSAGE).in_shard(&name));
        }
    }
    Ok(findings)
}

fn looks_like_shard(name: &str) -> bool {
    if name.starts_with('.') || name.ends_with(".idx") {
        return false;
    }
    let mut extensions = name.split('.').skip(1);
    extensions.any(|extension| matches!(extension, "tar" | "tfrecord"))
}
