//! The folders that keep the files of different sources apart.

use std::collections::HashSet;

use shardpack_format::content_hash;
use shardpack_reader_core::{Catalog, DatasetExt};
use shardpack_runtime::{Result, interrupt};

use super::sources::PackedSource;

/// The folder that keeps a split's files apart from those of another source.
#[derive(Debug, Clone, Default)]
pub(super) struct Prefix {
    folder: String,
    /// Whether a path that begins with the folder stays as it is.
    is_optional: bool,
}

impl Prefix {
    /// Kept files name others by their paths, so a source that has any stays whole, in one folder.
    pub(super) fn new(source: &PackedSource<'_>, split: &str) -> Self {
        if source.has_kept_files() {
            return Self {
                folder: format!("{}/", source.splits.join("+")),
                is_optional: false,
            };
        }
        Self {
            folder: format!("{split}/"),
            is_optional: true,
        }
    }

    pub(super) fn apply(&self, path: &mut Vec<u8>) {
        let folder = self.folder.as_bytes();
        let start = path.get(..folder.len());
        let has_folder = start.is_some_and(|start| start.eq_ignore_ascii_case(folder));
        if !(folder.is_empty() || self.is_optional && has_folder) {
            path.splice(..0, folder.iter().copied());
        }
    }
}

/// `convert` makes one run of all that it is given. If its splits have a path in common, they came
/// from different sources.
pub(super) fn separate_if_merged<'a>(
    catalog: &Catalog,
    sources: Vec<PackedSource<'a>>,
) -> Result<Vec<PackedSource<'a>>> {
    let runs = &catalog.manifest().generations;
    let is_converted = runs.iter().any(|run| run.options.contains_key("convert"));
    let mut separated = Vec::new();
    for source in sources {
        if !(is_converted && source.splits.len() > 1 && has_path_twice(catalog, &source.splits)?) {
            separated.push(source);
            continue;
        }
        for &split in &source.splits {
            let inputs = source.inputs_for(Some(split)).into_iter();
            separated.push(PackedSource {
                splits: vec![split],
                generations: source.generations.clone(),
                inputs: inputs.map(|input| (input.path.as_str(), input)).collect(),
            });
        }
    }
    Ok(separated)
}

fn has_path_twice(catalog: &Catalog, splits: &[&str]) -> Result<bool> {
    let mut seen = HashSet::new();
    for split in splits {
        interrupt::check()?;
        let dataset = catalog.dataset(Some(split))?;
        for index in 0..dataset.len() {
            let path = match dataset.source_path(index)? {
                Some(path) => path,
                None => dataset.key(index)?.into(),
            };
            if !seen.insert(content_hash(&path)) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
