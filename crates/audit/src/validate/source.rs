//! Compares a dataset with the tree that it was packed from, in both directions: people delete the
//! tree on the strength of this. Files are compared with the index's hashes, so no shard is read.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use shardpack_format::index::{Hashes, Original};
use shardpack_format::manifest::Segment;
use shardpack_format::{Field, LABEL_FIELD, content_hash, limits};
use shardpack_reader::SegmentIndex;
use shardpack_source::{Listing, SourceFile};
use shardpack_storage::{Progress, Result, Store, Unit, parallel_map, printable};

use super::Finding;

/// Samples that one thread compares in a row on a disk.
const DISK_RUN: usize = 64;

pub(super) struct Tree {
    store: Store,
    listing: Listing,
}

/// Each file of the tree by path, and whether the dataset has it.
type Files<'a> = HashMap<&'a [u8], (&'a SourceFile, AtomicBool)>;

impl Tree {
    pub(super) fn list(store: &Store, progress: &dyn Progress) -> Result<Self> {
        Ok(Self { listing: Listing::new(store, store.concurrency(), progress)?, store: store.clone() })
    }

    pub(super) fn compare(
        &self,
        segments: &[(&str, &Segment, Option<SegmentIndex>)],
        only_split: Option<&str>,
        progress: &dyn Progress,
    ) -> Result<Vec<Finding>> {
        let files: Files<'_> =
            self.listing.files().map(|file| (&*file.path, (file, AtomicBool::new(false)))).collect();
        progress.begin("comparing", Unit::Bytes(self.listing.files().map(|file| file.bytes).sum()));
        let (mut findings, mut roots) = (Vec::new(), Vec::new());
        for (split, segment, index) in segments {
            // A damaged index is a finding already, and would make every file look unpacked.
            let Some(index) = index else { return Ok(findings) };
            let run = if self.store.is_remote() { 1 } else { DISK_RUN };
            let mut start = 0;
            let mut runs = Vec::new();
            for shard in &segment.shards {
                let end = start + shard.samples;
                runs.extend(
                    (start..end).step_by(run).map(|first| (&shard.path, first..end.min(first + run as u64))),
                );
                start = end;
            }
            let found = parallel_map(&runs, self.store.concurrency(), |(shard, positions)| {
                let mut found = Vec::new();
                for position in positions.clone() {
                    if let Some(finding) = self.compare_sample(index, position, &files, progress)? {
                        found.push(finding.in_split(split).in_shard(shard).of_key(index.key(position)?));
                    }
                }
                Ok(found)
            })?;
            findings.extend(found.into_iter().flatten());
            roots.push(format!("{split}/"));
        }
        // With one split chosen, the other splits' folders are none of our business.
        let in_split =
            |path: &[u8]| roots.iter().any(|root| path.to_ascii_lowercase().starts_with(root.as_bytes()));
        let narrowed = only_split.is_some() && files.keys().any(|path| in_split(path));
        let packed = |path: &[u8]| files.get(path).is_some_and(|(_, packed)| packed.load(Ordering::Relaxed));
        findings.extend(self.unpacked(|path| narrowed && !in_split(path), packed)?);
        Ok(findings)
    }

    fn compare_sample(
        &self,
        index: &SegmentIndex,
        position: u64,
        files: &Files<'_>,
        progress: &dyn Progress,
    ) -> Result<Option<Finding>> {
        let (sources, lengths) = (index.sources(position)?, index.fields(position)?);
        let found: Vec<_> = sources.iter().map(|source| files.get(source.path.as_slice())).collect();
        found.iter().flatten().for_each(|(_, packed)| packed.store(true, Ordering::Relaxed));
        let changed = |path: &[u8]| {
            Ok(Some(Finding::error(
                "source-changed",
                format!("{} differs from what was packed", printable(path)),
            )))
        };
        let mut fields = Vec::new();
        for (source, found) in sources.iter().zip(found) {
            let Some((file, _)) = found else {
                let message = format!("{} is not in the source", printable(&source.path));
                return Ok(Some(Finding::error("source-missing", message)));
            };
            progress.advance(file.bytes);
            let expected_bytes = match &source.original {
                Original::Rewritten { bytes, .. } => Some(*bytes),
                Original::Kept(kept) => Some(kept.len() as u64),
                _ => lengths.iter().find(|(name, _)| *name == source.field).map(|&(_, bytes)| bytes.into()),
            };
            if expected_bytes != Some(file.bytes) {
                return changed(&file.path);
            }
            let mut data = Vec::new();
            if let Err(skip) = file.read_into(&self.store, &mut data)? {
                return Ok(Some(Finding::error(
                    "source-missing",
                    format!("{}: {}", printable(&skip.path), skip.reason),
                )));
            }
            let same = match &source.original {
                Original::Rewritten { hash, .. } => content_hash(&data) == *hash,
                Original::Kept(kept) => data == *kept,
                _ if source.field == LABEL_FIELD => {
                    index.label(position)?.is_some_and(|l| l.to_string().as_bytes() == data)
                }
                _ => {
                    fields.push(Field { name: &source.field, data: data.into() });
                    true
                }
            };
            if !same {
                return changed(&file.path);
            }
        }
        fields.sort_unstable_by_key(|field| field.name);
        match (Hashes::of(&fields), index.hashes(position)?) {
            (now, then) if now == then => Ok(None),
            (now, then) if now.image() != then.image() => changed(&sources[0].path),
            _ => changed(
                &sources.iter().skip(1).map(|source| &*source.path).collect::<Vec<_>>().join(&b" or "[..]),
            ),
        }
    }

    /// Findings for the tree's files that the dataset lacks.
    fn unpacked(
        &self,
        ignored: impl Fn(&[u8]) -> bool,
        packed: impl Fn(&[u8]) -> bool,
    ) -> Result<Vec<Finding>> {
        let left = |file: &&SourceFile| !ignored(&file.path) && !packed(&file.path);
        let lacking = |path: &[u8]| format!("{} is in the source but not in the dataset", printable(path));
        let images: Vec<&SourceFile> = self.listing.images().iter().filter(left).collect();
        let mut findings = parallel_map(&images, self.store.concurrency(), |file| {
            let mut data = Vec::new();
            let reason = match file.bytes {
                ..=limits::SAMPLE_BYTES => match file.read_into(&self.store, &mut data)? {
                    Ok(()) => shardpack_image::probe(&data).err().map(|error| error.to_string()),
                    Err(skip) => Some(skip.reason),
                },
                _ => Some("it is too large".into()),
            };
            Ok(match reason {
                Some(reason) => {
                    Finding::warning("source-skipped", format!("{}: {reason}", lacking(&file.path)))
                }
                None => Finding::error("source-added", lacking(&file.path)),
            })
        })?;
        let (fields, others): (Vec<_>, Vec<_>) = self
            .listing
            .others()
            .filter(left)
            .partition(|file| self.listing.image_of(file).is_some_and(&packed));
        findings.extend(fields.into_iter().map(|file| Finding::error("source-added", lacking(&file.path))));
        let unreadable = self.listing.unreadable().filter(|path| !ignored(path));
        let others = others.into_iter().map(|file| file.path.as_slice()).chain(unreadable);
        findings.extend(others.map(|path| Finding::warning("source-skipped", lacking(path))));
        Ok(findings)
    }
}
