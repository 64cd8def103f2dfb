//! Checks an index against the manifest.

use shardpack_format::manifest::Segment;
use shardpack_reader_core::{Catalog, SegmentIndex};
use shardpack_runtime::{ErrorExt, ErrorKind, Result};
use shardpack_storage::{Store, StoreExt};

use super::chunks::read_chunks;
use crate::content::IndexedSegment;
use crate::finding::Finding;

/// A segment, with its index unless that is damaged.
pub(super) struct CheckedSegment<'a> {
    pub(super) split: &'a str,
    pub(super) segment: &'a Segment,
    pub(super) index: Option<SegmentIndex>,
}

impl CheckedSegment<'_> {
    pub(super) fn indexed(&self) -> Option<IndexedSegment<'_>> {
        Some(IndexedSegment {
            split: self.split,
            segment: self.segment,
            index: self.index.as_ref()?,
        })
    }
}

/// Opens the indexes of one split, or of all, and adds a finding for each that is damaged.
pub(super) fn check_indexes<'a>(
    catalog: &'a Catalog,
    only_split: Option<&str>,
    findings: &mut Vec<Finding>,
) -> Result<Vec<CheckedSegment<'a>>> {
    let mut segments = Vec::new();
    for (split, record) in catalog.splits(only_split)? {
        for segment in &record.segments {
            let index = match check_index(catalog, segment)? {
                Ok(index) => Some(index),
                Err(finding) => {
                    findings.push(finding.in_split(split));
                    None
                }
            };
            segments.push(CheckedSegment {
                split,
                segment,
                index,
            });
        }
    }
    Ok(segments)
}

/// Opens a segment's index if every byte of it is right.
fn check_index(catalog: &Catalog, segment: &Segment) -> Result<Result<SegmentIndex, Finding>> {
    if !catalog.is_indexed() {
        return catalog.index(segment).map(Ok);
    }
    let record = &segment.index;
    let open_and_hash = || -> Result<_> {
        let index = catalog.index(segment)?;
        Ok((
            index,
            hash_file(catalog.store(), &record.path, record.bytes)?,
        ))
    };
    let problem = match open_and_hash() {
        Ok((index, hash)) if hash == record.blake3 => return Ok(Ok(index)),
        Ok((_, hash)) => {
            let cause = wrong_hash(&record.blake3, &hash);
            format!("{cause}; {}", catalog.remedy(segment))
        }
        Err(error) if matches!(error.kind(), ErrorKind::Data | ErrorKind::NotFound) => {
            error.message()
        }
        Err(error) => return Err(error),
    };
    let message = format!("{}: {problem}", record.path);
    Ok(Err(Finding::error("index", message)))
}

pub(super) fn hash_file(store: &Store, path: &str, bytes: u64) -> Result<String> {
    let file = store.open(path, bytes)?;
    let mut hasher = blake3::Hasher::new();
    for chunk in read_chunks(store, file, &[], bytes) {
        hasher.update(&chunk?.bytes);
    }
    Ok(hasher.finalize().to_string())
}

pub(super) fn wrong_hash(stored: &str, computed: &str) -> String {
    format!("its BLAKE3 is {computed:.16}…, where the manifest has {stored:.16}…")
}
