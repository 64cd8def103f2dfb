//! Compares one sample with the files that it was packed from.

use shardpack_format::index::{Hashes, Original};
use shardpack_format::{Field, LABEL_FIELD, LABELS_FIELD, content_hash};
use shardpack_reader_core::{Dataset, SegmentIndex};
use shardpack_runtime::{ErrorKind, Progress, Result, printable};

use super::tree::{Files, Tree, mark};
use crate::Finding;

pub(super) fn compare(
    tree: &Tree<'_>,
    dataset: Option<&Dataset>,
    index: &SegmentIndex,
    position: u64,
    files: &Files<'_>,
    progress: &dyn Progress,
) -> Result<Option<Finding>> {
    let (sources, lengths) = (index.sources(position)?, index.fields(position)?);
    let found: Vec<_> = sources
        .iter()
        .map(|source| mark(files, &source.path))
        .collect();
    let changed = |path: &[u8]| {
        Ok(Some(Finding::error(
            "source-changed",
            format!("{} differs from what was packed", printable(path)),
        )))
    };
    let mut fields = Vec::new();
    for (source, found) in sources.iter().zip(found) {
        let Some(file) = found else {
            if tree.lost_folders.iter().any(|name| {
                source
                    .path
                    .strip_prefix(name.as_bytes())
                    .is_some_and(|rest| rest.starts_with(b"/"))
            }) {
                continue;
            }
            let message = format!("{} is not in the source", printable(&source.path));
            return Ok(Some(Finding::error("source-missing", message)));
        };
        progress.advance(file.bytes);
        if source.bytes(&lengths) != Some(file.bytes) {
            return changed(&file.path);
        }
        let mut data = Vec::new();
        if let Err(skip) = file.read_into(&tree.stores[usize::from(file.folder)], &mut data)? {
            return Ok(Some(Finding::error(
                "source-missing",
                format!("{}: {}", printable(&skip.path), skip.reason),
            )));
        }
        let same = match &source.original {
            Original::Rewritten { hash, .. } => content_hash(&data) == *hash,
            Original::Kept(kept) => data == *kept,
            _ if source.field == LABEL_FIELD => index
                .label(position)?
                .is_some_and(|l| l.to_string().as_bytes() == data),
            _ => {
                fields.push(Field {
                    name: &source.field,
                    data: data.into(),
                });
                true
            }
        };
        if !same {
            return changed(&file.path);
        }
    }
    fields.sort_unstable_by_key(|field| field.name);
    let is_whole = fields.len()
        == lengths
            .iter()
            .filter(|(name, _)| ![LABEL_FIELD, LABELS_FIELD].contains(&&**name))
            .count();
    if fields.is_empty() || is_whole && Hashes::of(&fields) == index.hashes(position)? {
        return Ok(None);
    }
    // One hash stands for several fields, so it takes the sample itself to say which differs, or
    // to compare some where others were made or rewritten. Damage to it is a finding already.
    let sample = match dataset.map(|dataset| dataset.get_by_key(&index.key(position)?)) {
        Some(Err(error)) if error.kind() != ErrorKind::Data => return Err(error),
        sample => sample.and_then(Result::ok),
    };
    let differs = |field: &&Field<'_>| {
        sample.as_ref().map_or(is_whole, |sample| {
            sample.field(field.name).ok().as_ref() != Some(&field.data)
        })
    };
    match fields
        .iter()
        .find(differs)
        .and_then(|field| sources.iter().find(|source| source.field == field.name))
    {
        Some(source) => changed(&source.path),
        None => Ok(None),
    }
}
