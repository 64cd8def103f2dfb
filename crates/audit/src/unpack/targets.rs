//! The files that each sample becomes, and their paths.

use std::collections::HashSet;

use shardpack_format::index::{Original, SourceFile};
use shardpack_format::manifest::Split;
use shardpack_format::{content_hash, names};
use shardpack_reader_core::{Bytes, Catalog, Sample, SegmentIndex};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result, printable};
use shardpack_storage::{Naming, StoreExt};

use super::renaming::Renaming;

/// For each sample in order, its files with the paths that they are to have.
pub(super) fn targets(
    catalog: &Catalog,
    split: &Split,
    prefix: &str,
) -> Result<impl Iterator<Item = Result<Vec<SourceFile>>> + Send> {
    let mut segments = Vec::new();
    for segment in &split.segments {
        segments.push((segment, catalog.index(segment)?));
    }
    Ok(segments.into_iter().flat_map(move |(segment, index)| {
        (0..segment.samples()).map(move |position| {
            let mut files = source_files(&index, position)?;
            for file in &mut files {
                if !names::is_inside(&file.path) {
                    let index_name = catalog.store().describe(&segment.index.path);
                    return Err(outside_error(&file.path).at(index_name));
                }
                ensure_prefix(&mut file.path, prefix.as_bytes());
            }
            Ok(files)
        })
    }))
}

/// The files that a sample was packed from, or else one for each field.
fn source_files(index: &SegmentIndex, position: u64) -> Result<Vec<SourceFile>> {
    let mut files = index.sources(position)?;
    if files.is_empty() {
        let key = index.key(position)?;
        // `tar cf shard.tar .` puts this before every name.
        let key = key.trim_start_matches("./");
        for (field, _) in index.fields(position)? {
            files.push(SourceFile {
                path: format!("{key}.{field}").into(),
                field,
                original: Original::Same,
            });
        }
    }
    Ok(files)
}

fn outside_error(path: &[u8]) -> Error {
    let path = printable(path);
    let cause = format!("it gives the path {path}, which leads out of the folder");
    Error::data(cause)
}

fn ensure_prefix(path: &mut Vec<u8>, prefix: &[u8]) {
    let start = path.get(..prefix.len());
    if !start.is_some_and(|start| start.eq_ignore_ascii_case(prefix)) {
        path.splice(..0, prefix.iter().copied());
    }
}

pub(super) struct OutputFile {
    pub(super) path: Vec<u8>,
    pub(super) data: Bytes,
}

/// Gives out each path once, in a form that the file system can hold.
pub(super) struct PathAssigner {
    renaming: Renaming,
    /// The hashes of paths. Images that differ only in extension share the files beside them.
    sidecars: HashSet<u128>,
    pub(super) renamed: u64,
}

impl PathAssigner {
    pub(super) fn new(naming: Naming) -> Self {
        Self {
            renaming: Renaming::new(naming),
            sidecars: HashSet::new(),
            renamed: 0,
        }
    }

    /// Those of a sample's files that no earlier sample has.
    pub(super) fn files_of(
        &mut self,
        sample: &Sample,
        targets: Vec<SourceFile>,
    ) -> Result<Vec<OutputFile>> {
        let mut files = Vec::new();
        for (at, target) in targets.into_iter().enumerate() {
            let is_sidecar = at > 0;
            if is_sidecar && !self.sidecars.insert(content_hash(&target.path)) {
                continue;
            }
            let data = content(sample, &target)?;
            let mut path = target.path;
            if let Some(other_path) = self.renaming.path(&path) {
                path = other_path;
                self.renamed += 1;
            }
            files.push(OutputFile { path, data });
        }
        Ok(files)
    }
}

fn content(sample: &Sample, file: &SourceFile) -> Result<Bytes> {
    if let Original::Kept(bytes) = &file.original {
        return Ok(Bytes::copy_from_slice(bytes));
    }
    let field = sample.view(Some(&file.field));
    field.map_err(|error| error.with_kind(ErrorKind::Data))
}
