//! Checks indexes and shards against the manifest, and each sample against the index.

use std::ops::Range;
use std::sync::Arc;

use shardpack_format::index::Row;
use shardpack_format::manifest::{Segment, Shard};
use shardpack_format::{Codec, limits};
use shardpack_reader_core::{Bytes, Catalog, SegmentIndex};
use shardpack_runtime::{ErrorExt, ErrorKind, Job, Pool, Progress, Result, interrupt, printable};
use shardpack_storage::{File, Store, StoreExt};

use super::images::ImageChecks;
use crate::Finding;

/// A read this small is still in the processor's cache when it is checked and hashed.
const DISK_READ_BYTES: u64 = 512 << 10;
const NETWORK_READ_BYTES: u64 = 8 << 20;
const NETWORK_READS_AHEAD: usize = 4;

/// Opens a segment's index if every byte of it is right.
pub(super) fn check_index(
    catalog: &Catalog,
    segment: &Segment,
) -> Result<Result<SegmentIndex, Finding>> {
    let (store, record) = (catalog.store(), &segment.index);
    if !catalog.is_indexed() {
        return catalog.index(segment).map(Ok);
    }
    let checked = catalog.index(segment).and_then(|index| {
        let (file, mut hasher) = (
            store.open(&record.path, record.bytes)?,
            blake3::Hasher::new(),
        );
        for read in read_all(store, file, cut(&[], record.bytes, read_bytes(store))) {
            hasher.update(&read?.1);
        }
        Ok((index, hasher.finalize().to_string()))
    });
    let problem = match checked {
        Ok((index, hash)) if hash == record.blake3 => return Ok(Ok(index)),
        Ok((_, hash)) => format!(
            "{}; {}",
            wrong_hash(&record.blake3, &hash),
            catalog.remedy(segment)
        ),
        Err(error) if matches!(error.kind(), ErrorKind::Data | ErrorKind::NotFound) => {
            error.message().into()
        }
        Err(error) => return Err(error),
    };
    Ok(Err(Finding::error(
        "index",
        format!("{}: {problem}", record.path),
    )))
}

fn wrong_hash(stored: &str, computed: &str) -> String {
    format!("its BLAKE3 is {computed:.16}…, where the manifest has {stored:.16}…")
}

pub(super) struct ShardCheck<'a> {
    pub(super) store: &'a Store,
    pub(super) split: &'a str,
    pub(super) record: &'a Shard,
    pub(super) codec: Arc<Codec>,
    /// What to do if it is damaged.
    pub(super) remedy: &'static str,
    /// Without it, damage is still found, but not traced to a key.
    pub(super) index: Option<&'a SegmentIndex>,
    /// The position of the shard's first sample in that index.
    pub(super) first: u64,
    /// Where to decode the images, if they are to be.
    pub(super) decoders: Option<&'a Pool>,
}

impl ShardCheck<'_> {
    pub(super) fn run(&self, quick: bool, progress: &dyn Progress) -> Result<Vec<Finding>> {
        let findings = match self.check(quick, progress) {
            Err(error) if matches!(error.kind(), ErrorKind::Data | ErrorKind::NotFound) => {
                vec![Finding::error("unreadable", error.message())]
            }
            checked => checked?,
        };
        let complete = |finding: Finding| finding.in_split(self.split).in_shard(&self.record.path);
        Ok(findings.into_iter().map(complete).collect())
    }

    fn check(&self, quick: bool, progress: &dyn Progress) -> Result<Vec<Finding>> {
        let Shard { path, samples, .. } = self.record;
        let Some(bytes) = self.store.size(path)? else {
            return Ok(vec![self.damage(
                "missing",
                format!("it is missing, with its {samples} samples"),
            )]);
        };
        let mut rows = self
            .index
            .map(|index| index.rows(self.first..self.first + samples))
            .transpose()?
            .unwrap_or_default();
        let mut findings = Vec::new();
        if bytes != self.record.bytes {
            let whole = rows.partition_point(|row| row.range().end <= bytes);
            let lost = match rows.drain(whole..).count() {
                0 => String::new(),
                lost => format!(", so {lost} samples from this one on are lost"),
            };
            let message = format!(
                "it has {bytes} bytes where the manifest has {}{lost}",
                self.record.bytes
            );
            let finding = self.damage("size", message);
            findings.push(if lost.is_empty() {
                finding
            } else {
                self.of_sample(finding, whole)?
            });
        }
        if let Some(at) = misplaced(&rows, bytes) {
            return Ok(vec![self.of_sample(
                Finding::error("index", "the index puts it where it cannot be"),
                at,
            )?]);
        }
        if !quick {
            // What follows the expected end is wrong whatever it is, and may be huge.
            self.check_bytes(
                bytes,
                bytes.min(self.record.bytes),
                &rows,
                &mut findings,
                progress,
            )?;
        }
        Ok(findings)
    }

    fn check_bytes(
        &self,
        file_bytes: u64,
        end: u64,
        rows: &[Row],
        findings: &mut Vec<Finding>,
        progress: &dyn Progress,
    ) -> Result<()> {
        let file = self.store.open(&self.record.path, file_bytes)?;
        let (mut hasher, mut unchecked) =
            (blake3::Hasher::new(), rows.iter().enumerate().peekable());
        let shard = self.store.describe(&self.record.path);
        let mut images = self
            .decoders
            .map(|pool| ImageChecks::new(pool, Arc::clone(&self.codec), shard));
        for read in read_all(self.store, file, cut(rows, end, read_bytes(self.store))) {
            let (range, bytes) = read?;
            while let Some((at, row)) = unchecked.next_if(|(_, row)| row.range().end <= range.end) {
                let within = (row.range().start - range.start) as usize
                    ..(row.range().end - range.start) as usize;
                match (row.check(&bytes[within.clone()]), &mut images) {
                    (Err(error), _) => {
                        findings
                            .push(self.of_sample(self.damage("checksum", error.to_string()), at)?);
                    }
                    (Ok(()), Some(images)) => images.add(at, bytes.slice(within))?,
                    (Ok(()), None) => {}
                }
            }
            hasher.update(&bytes);
            progress.advance(bytes.len() as u64);
        }
        let hash = hasher.finalize().to_string();
        if findings.is_empty() && hash != self.record.blake3 {
            findings.push(self.damage("checksum", wrong_hash(&self.record.blake3, &hash)));
        }
        for (at, mut finding) in images
            .map(ImageChecks::finish)
            .transpose()?
            .unwrap_or_default()
        {
            let sources = self
                .index
                .map(|index| index.sources(self.first + at as u64))
                .transpose()?;
            if let Some(source) = sources.iter().flatten().next() {
                finding.message += &format!(" (packed from {})", printable(&source.path));
            }
            findings.push(self.of_sample(finding, at)?);
        }
        Ok(())
    }

    fn damage(&self, code: &'static str, cause: String) -> Finding {
        Finding::error(code, format!("{cause}; {}", self.remedy))
    }

    fn of_sample(&self, finding: Finding, at: usize) -> Result<Finding> {
        Ok(match self.index {
            Some(index) => finding.of_key(index.key(self.first + at as u64)?),
            None => finding,
        })
    }
}

/// The first row that overlaps the one before, passes the end or is too long to be read.
fn misplaced(rows: &[Row], file_bytes: u64) -> Option<usize> {
    let mut free = 0;
    rows.iter()
        .map(Row::range)
        .position(|Range { start, end }| {
            start < std::mem::replace(&mut free, end)
                || end > file_bytes
                || end - start > limits::EXTENT_BYTES
        })
}

fn read_bytes(store: &Store) -> u64 {
    if store.is_remote() {
        NETWORK_READ_BYTES
    } else {
        DISK_READ_BYTES
    }
}

/// Cuts `0..end` into ranges of about `step` that never divide an extent.
fn cut(rows: &[Row], end: u64, step: u64) -> impl Iterator<Item = Range<u64>> + Send {
    let mut start = 0;
    std::iter::from_fn(move || {
        let wish = start + step;
        let divided = rows[..rows.partition_point(|row| row.range().start < wish)].last();
        let range = start
            ..divided
                .map_or(wish, |row| row.range().end.max(wish))
                .min(end);
        start = range.end;
        (!range.is_empty()).then_some(range)
    })
}

/// Reads ranges in order. A disk reads ahead by itself; over a network that is our job.
fn read_all<'a>(
    store: &Store,
    file: Arc<dyn File>,
    ranges: impl Iterator<Item = Range<u64>> + Send + 'a,
) -> Box<dyn Iterator<Item = Result<(Range<u64>, Bytes)>> + 'a> {
    let read = move |range: Range<u64>| {
        let file = Arc::clone(&file);
        move || interrupt::check().and_then(|()| Ok((range.clone(), file.read(range)?)))
    };
    if !store.is_remote() {
        return Box::new(ranges.map(move |range| read(range)()));
    }
    let jobs = ranges.map(move |range| Job::new(0, read(range)));
    Box::new(Pool::new(NETWORK_READS_AHEAD).ahead(jobs, NETWORK_READS_AHEAD, 0))
}
