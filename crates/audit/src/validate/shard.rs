//! Checks a shard against the manifest, and each of its samples against the index.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use shardpack_codec::Format;
use shardpack_format::index::Row;
use shardpack_format::manifest::Shard;
use shardpack_format::{Codec, limits};
use shardpack_objects::Parser;
use shardpack_reader_core::SegmentIndex;
use shardpack_runtime::{ErrorExt, ErrorKind, Progress, Result, Workers, lock, printable};
use shardpack_storage::{Store, StoreExt};

use super::chunks::{Chunk, read_chunks};
use super::images::{ImageChecks, check_depth};
use super::index::wrong_hash;
use super::objects;
use crate::finding::Finding;

/// Unless all images are decoded, the depth of so many is looked at in each shard.
const DEPTH_SAMPLES: usize = 16;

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
    pub(super) decoders: Option<&'a Workers>,
    /// How to read the samples' annotations, if they have any.
    pub(super) parser: Option<&'a Parser>,
    /// The labels of the objects that have been met.
    pub(super) object_labels: Mutex<BTreeSet<u32>>,
}

impl ShardCheck<'_> {
    pub(super) fn run(&self, quick: bool, progress: &dyn Progress) -> Result<Vec<Finding>> {
        let findings = match self.check(quick, progress) {
            Err(error) if matches!(error.kind(), ErrorKind::Data | ErrorKind::NotFound) => {
                vec![Finding::error("unreadable", error.message())]
            }
            checked => checked?,
        };
        let locate = |finding: Finding| finding.in_split(self.split).in_shard(&self.record.path);
        Ok(findings.into_iter().map(locate).collect())
    }

    fn check(&self, quick: bool, progress: &dyn Progress) -> Result<Vec<Finding>> {
        let Shard { path, samples, .. } = self.record;
        let Some(file_bytes) = self.store.size(path)? else {
            let cause = format!("it is missing, with its {samples} samples");
            return Ok(vec![self.damage("missing", cause)]);
        };
        let mut rows = match self.index {
            Some(index) => index.rows(self.first..self.first + samples)?,
            None => Vec::new(),
        };
        let mut findings = Vec::new();
        if file_bytes != self.record.bytes {
            let whole = rows.partition_point(|row| row.range().end <= file_bytes);
            findings.push(self.wrong_size(file_bytes, whole, rows.len() - whole)?);
            rows.truncate(whole);
        }
        if let Some(number) = first_misplaced(&rows, file_bytes) {
            let finding = Finding::error("index", "the index puts it where it cannot be");
            return Ok(vec![self.of_sample(finding, number)?]);
        }
        if !quick {
            self.check_bytes(file_bytes, &rows, &mut findings, progress)?;
        }
        Ok(findings)
    }

    /// `whole` and `lost` count samples.
    fn wrong_size(&self, file_bytes: u64, whole: usize, lost: usize) -> Result<Finding> {
        let expected = self.record.bytes;
        let cause = format!("it has {file_bytes} bytes where the manifest has {expected}");
        if lost == 0 {
            return Ok(self.damage("size", cause));
        }
        let cause = format!("{cause}, so {lost} samples from this one on are lost");
        self.of_sample(self.damage("size", cause), whole)
    }

    fn check_bytes(
        &self,
        file_bytes: u64,
        rows: &[Row],
        findings: &mut Vec<Finding>,
        progress: &dyn Progress,
    ) -> Result<()> {
        let file = self.store.open(&self.record.path, file_bytes)?;
        // What follows the expected end is wrong whatever it is, and may be huge.
        let end = file_bytes.min(self.record.bytes);
        let mut hasher = blake3::Hasher::new();
        let mut unchecked = rows.iter().enumerate().peekable();
        let mut images = self.image_checks();
        let mut about_content = Vec::new();
        let mut about_depth = None;
        for chunk in read_chunks(self.store, file, rows, end) {
            let Chunk { range, bytes } = chunk?;
            let is_in_chunk = |(_, row): &(usize, &Row)| row.range().end <= range.end;
            while let Some((number, row)) = unchecked.next_if(is_in_chunk) {
                let start = (row.range().start - range.start) as usize;
                let end = (row.range().end - range.start) as usize;
                if let Err(error) = row.check(&bytes[start..end]) {
                    let finding = self.damage("checksum", error.to_string());
                    findings.push(self.of_sample(finding, number)?);
                    continue;
                }
                for finding in self.check_objects(number, &bytes[start..end])? {
                    about_content.push((number, finding));
                }
                if about_depth.is_none() && self.may_be_deep(number)? {
                    let finding = check_depth(&self.codec, &bytes[start..end]);
                    about_depth = finding.map(|finding| (number, finding));
                }
                if let Some(images) = &mut images {
                    images.add(number, bytes.slice(start..end), self.entry_points(number)?)?;
                }
            }
            hasher.update(&bytes);
            progress.advance(bytes.len() as u64);
        }
        let hash = hasher.finalize().to_string();
        if findings.is_empty() && hash != self.record.blake3 {
            findings.push(self.damage("checksum", wrong_hash(&self.record.blake3, &hash)));
        }
        if let Some(images) = images {
            about_content.extend(images.finish()?);
        }
        for (number, finding) in about_content.into_iter().chain(about_depth) {
            let finding = self.with_source_path(finding, number)?;
            findings.push(self.of_sample(finding, number)?);
        }
        Ok(())
    }

    fn check_objects(&self, number: usize, extent: &[u8]) -> Result<Vec<Finding>> {
        let (Some(parser), Some(index)) = (self.parser, self.index) else {
            return Ok(Vec::new());
        };
        let image = index.image(self.first + number as u64)?;
        let labels = &mut lock(&self.object_labels);
        Ok(objects::check(
            parser,
            &self.codec,
            extent,
            image.into(),
            labels,
        ))
    }

    /// Whether it is worth looking for more than 8 bits in the image of this sample.
    fn may_be_deep(&self, number: usize) -> Result<bool> {
        let is_looked_at = number < DEPTH_SAMPLES || self.decoders.is_some();
        let Some(index) = self.index.filter(|_| is_looked_at) else {
            return Ok(false);
        };
        let image = index.image(self.first + number as u64)?;
        Ok(matches!(
            image.format(),
            "png" | "tiff" | "pgm" | "ppm" | "jp2" | "jxl"
        ))
    }

    /// What the index has for a sample, if it has entry points and that sample's image is a JPEG.
    fn entry_points(&self, number: usize) -> Result<Option<Vec<u8>>> {
        let position = self.first + number as u64;
        if let Some(index) = self.index
            && index.entry_point_bytes() > 0
            && index.image(position)?.format() == Format::Jpeg.extension()
        {
            return Ok(Some(index.entry_points(position)?.into_owned()));
        }
        Ok(None)
    }

    fn image_checks(&self) -> Option<ImageChecks<'_>> {
        let decoders = self.decoders?;
        let shard = self.store.describe(&self.record.path);
        Some(ImageChecks::new(decoders, Arc::clone(&self.codec), shard))
    }

    fn damage(&self, code: &'static str, cause: String) -> Finding {
        Finding::error(code, format!("{cause}; {}", self.remedy))
    }

    /// Adds the key of the shard's sample with this number.
    fn of_sample(&self, finding: Finding, number: usize) -> Result<Finding> {
        match self.index {
            Some(index) => Ok(finding.of_key(index.key(self.first + number as u64)?)),
            None => Ok(finding),
        }
    }

    fn with_source_path(&self, mut finding: Finding, number: usize) -> Result<Finding> {
        if let Some(index) = self.index
            && let Some(source) = index.sources(self.first + number as u64)?.first()
        {
            finding.message += &format!(" (packed from {})", printable(&source.path));
        }
        Ok(finding)
    }
}

/// The first row that overlaps the one before, passes the end or is too long to be read.
fn first_misplaced(rows: &[Row], file_bytes: u64) -> Option<usize> {
    let mut previous_end = 0;
    for (number, extent) in rows.iter().map(Row::range).enumerate() {
        if extent.start < previous_end
            || extent.end > file_bytes
            || extent.end - extent.start > limits::EXTENT_BYTES
        {
            return Some(number);
        }
        previous_end = extent.end;
    }
    None
}
