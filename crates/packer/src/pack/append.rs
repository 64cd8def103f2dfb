//! `--append`: leaves out of a source what the dataset has already. It reads the index, and no file.

use std::collections::{HashMap, HashSet};

use shardpack_format::content_hash;
use shardpack_reader_core::{Catalog, SegmentIndex};
use shardpack_runtime::{Result, printable};
use shardpack_source::{Sample, Skip, SkipKind, Source, new_warning};

/// Returns how many samples were there. A sample is known by the path of its first file, in any of the
/// source's splits or of those that were packed with them. Were it otherwise, another `--holdout`, or none,
/// would put held-out samples among those to train on.
pub(super) fn drop_known(catalog: &Catalog, source: &mut Source) -> Result<u64> {
    let splits = &catalog.manifest().splits;
    let own = source
        .splits
        .iter()
        .filter_map(|split| splits.get(&split.name));
    let generations: HashSet<u32> = own
        .flat_map(|split| &split.segments)
        .map(|segment| segment.generation)
        .collect();
    let mut segments = Vec::new();
    for (name, split) in splits {
        if split
            .segments
            .iter()
            .any(|segment| generations.contains(&segment.generation))
        {
            for segment in &split.segments {
                segments.push((name.clone(), segment.samples(), catalog.index(segment)?));
            }
        }
    }
    let mut is_known: Vec<Vec<bool>> = source
        .splits
        .iter()
        .map(|split| vec![false; split.samples.len()])
        .collect();
    let mut by_path = HashMap::new();
    for (number, split) in source.splits.iter().enumerate() {
        by_path.extend(
            split
                .samples
                .iter()
                .enumerate()
                .map(|(at, sample)| (content_hash(&sample.files[0].path), (number, at))),
        );
    }
    let mut changed = Vec::new();
    for (_, samples, index) in &segments {
        for position in 0..*samples {
            let Some(&(split, at)) = index
                .sources(position)?
                .first()
                .and_then(|first| by_path.get(&content_hash(&first.path)))
            else {
                continue;
            };
            is_known[split][at] = true;
            changed.extend(difference(
                index,
                position,
                &source.splits[split].samples.get(at),
            )?);
        }
    }
    if let Some(Skip { path, reason, .. }) = changed.iter().min_by_key(|skip| &skip.path) {
        let message = format!(
            "{} of the samples that are packed have changed in the source, and stay as they were, such as {}: {reason}; \
             `validate --source` lists them, and --overwrite packs them anew",
            changed.len(),
            printable(path)
        );
        source.warnings.push(new_warning("source-changed", message));
    }
    source.skipped.extend(changed);

    for (split, is_known) in source.splits.iter_mut().zip(&is_known) {
        let is_taken = |key: &str| -> Result<bool> {
            let found = segments
                .iter()
                .filter(|(name, ..)| *name == split.name)
                .map(|(.., index)| index.find(key));
            Ok(found
                .collect::<Result<Vec<_>>>()?
                .iter()
                .any(Option::is_some))
        };
        let all = std::mem::take(&mut split.samples);
        let keys = std::cell::LazyCell::new(|| Vec::from_iter(all.iter().map(|sample| sample.key)));
        for mut sample in (0..all.len())
            .filter(|&at| !is_known[at])
            .map(|at| all.get(at))
        {
            // As in one pack, a file that differs from another only in its extension keeps that in its key.
            if is_taken(&sample.key)? {
                let extension = sample.files[0]
                    .path
                    .rsplit(|&byte| byte == b'.')
                    .next()
                    .unwrap_or_default();
                sample.key = format!("{}.{}", sample.key, printable(extension));
                if is_taken(&sample.key)? || keys.binary_search(&sample.key).is_ok() {
                    source.skipped.push(Skip::new(
                        &sample.files[0].path,
                        SkipKind::Clash,
                        "the dataset has its key for another file; rename it",
                    ));
                    continue;
                }
            }
            split.samples.push(sample);
        }
    }
    Ok(is_known
        .iter()
        .flatten()
        .filter(|&&is_known| is_known)
        .count() as u64)
}

/// How a sample differs from what was packed of it, as far as that shows without reading it.
fn difference(index: &SegmentIndex, position: u64, sample: &Sample) -> Result<Option<Skip>> {
    let (sources, fields) = (index.sources(position)?, index.fields(position)?);
    let outdated =
        |path: &[u8], reason: String| Ok(Some(Skip::new(path, SkipKind::Outdated, reason)));
    for file in &sample.files {
        let Some(source) = sources.iter().find(|source| source.path == file.path) else {
            return outdated(
                &file.path,
                "it is new, and its sample was packed without it".into(),
            );
        };
        let packed = source.bytes(&fields).unwrap_or(0);
        if packed != file.bytes {
            return outdated(
                &file.path,
                format!("its size has changed from {packed} to {} bytes", file.bytes),
            );
        }
    }
    if index.labels(position)? != sample.labels {
        return outdated(&sample.files[0].path, "its label has changed".into());
    }
    Ok(None)
}
