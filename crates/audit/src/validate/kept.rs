//! Checks the dataset's copies of the files that described its source.

use std::collections::BTreeMap;

use shardpack_format::manifest::KeptFile;
use shardpack_reader_core::Catalog;
use shardpack_runtime::{ErrorExt, ErrorKind, Result, parallel_map};
use shardpack_storage::{Store, StoreExt};

use super::index::{hash_file, wrong_hash};
use crate::finding::Finding;
use crate::unpack::sources::packed_sources;

const REMEDY: &str = "restore it with `pack SOURCE DEST --repair`, or from a copy of the dataset";

/// With `quick`, only their sizes are looked at.
pub(super) fn findings(
    catalog: &Catalog,
    only_split: Option<&str>,
    quick: bool,
) -> Result<Vec<Finding>> {
    let manifest = catalog.manifest();
    let mut inputs = Vec::new();
    if let Some(split) = only_split {
        for source in packed_sources(manifest) {
            if source.splits.contains(&split) {
                inputs.extend(source.inputs_for(only_split));
            }
        }
    } else {
        inputs.extend(manifest.generations.iter().flat_map(|run| &run.inputs));
    }
    let mut by_path = BTreeMap::new();
    for input in inputs {
        if let Some(kept) = &input.kept {
            by_path.insert(&kept.path, (kept, &input.path));
        }
    }

    let store = catalog.store();
    let files = Vec::from_iter(by_path.into_values());
    let findings = parallel_map(&files, store.concurrency(), |(kept, original)| {
        let problem = match check(store, kept, quick) {
            Err(error) if matches!(error.kind(), ErrorKind::Data | ErrorKind::NotFound) => {
                Some(("unreadable", error.message()))
            }
            checked => checked?,
        };
        Ok(problem.map(|(code, cause)| {
            let message = format!("{}, the copy of {original}: {cause}; {REMEDY}", kept.path);
            Finding::error(code, message)
        }))
    })?;
    Ok(findings.into_iter().flatten().collect())
}

/// The code and the cause of what is wrong with it.
fn check(store: &Store, kept: &KeptFile, quick: bool) -> Result<Option<(&'static str, String)>> {
    let Some(bytes) = store.size(&kept.path)? else {
        return Ok(Some(("missing", "it is missing".into())));
    };
    if bytes != kept.bytes {
        let cause = format!("it has {bytes} bytes where the manifest has {}", kept.bytes);
        return Ok(Some(("size", cause)));
    }
    if quick {
        return Ok(None);
    }
    let hash = hash_file(store, &kept.path, bytes)?;
    Ok((hash != kept.blake3).then(|| ("checksum", wrong_hash(&kept.blake3, &hash))))
}
