//! What is whole but may spoil a training run, as far as the indexes show it.

use std::collections::{BTreeMap, BTreeSet};

use shardpack_codec::Format;
use shardpack_format::image_field;
use shardpack_format::index::{ImageRow, Original};
use shardpack_format::manifest::{Segment, Shard};
use shardpack_reader_core::SegmentIndex;
use shardpack_runtime::{Result, interrupt};
use shardpack_source::examples;

use crate::finding::{Finding, OtherSample};

/// A last finding then counts the rest.
pub(crate) const MAX_FINDINGS_PER_CODE: u64 = 1000;

/// A segment whose index could be opened.
#[derive(Clone, Copy)]
pub(crate) struct IndexedSegment<'a> {
    pub(crate) split: &'a str,
    pub(crate) segment: &'a Segment,
    pub(crate) index: &'a SegmentIndex,
}

/// A segment's number and a position in it. It is small, since one is held for each image.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SampleId {
    segment: u32,
    position: u32,
}

pub(crate) fn findings(
    classes: &[String],
    segments: &[IndexedSegment<'_>],
) -> Result<Vec<Finding>> {
    let mut checker = Checker {
        classes,
        segments,
        findings: Vec::new(),
        counts: BTreeMap::new(),
    };
    let mut tallies = BTreeMap::new();
    let mut short_hashes = Vec::new();
    let mut field_names = Vec::new();
    for (number, indexed) in (0..).zip(segments) {
        let index = indexed.index;
        let new_tally = || SplitTally::new(classes.len());
        let tally = tallies.entry(indexed.split).or_insert_with(new_tally);
        for position in 0..indexed.segment.samples() {
            if position % 65_536 == 0 {
                interrupt::check()?;
            }
            let id = SampleId {
                segment: number,
                position: position as u32,
            };
            let image = index.image(position)?;
            tally.add_labels(&index.labels(position)?);
            index.field_names(position, &mut field_names)?;
            tally.add_fields(id, &field_names);
            if !image.format().is_empty() {
                short_hashes.push((index.hashes(position)?.image() as u64, id));
                checker.check_image(id, &image, &field_names)?;
            }
        }
    }
    checker.check_duplicates(short_hashes)?;
    for (split, tally) in &tallies {
        checker.check_classes(split, tally);
        checker.check_fields(split, tally)?;
    }
    Ok(checker.finish())
}

/// The classes and fields that a split's samples have.
struct SplitTally {
    has_class: Vec<bool>,
    /// By the names of the fields, with a blank after each.
    field_sets: BTreeMap<Vec<u8>, FieldSet>,
}

/// The samples that have the same fields.
struct FieldSet {
    samples: u64,
    first: SampleId,
}

impl SplitTally {
    fn new(classes: usize) -> Self {
        Self {
            has_class: vec![false; classes],
            field_sets: BTreeMap::new(),
        }
    }

    fn add_labels(&mut self, labels: &[u32]) {
        for &label in labels {
            if let Some(has_class) = self.has_class.get_mut(label as usize) {
                *has_class = true;
            }
        }
    }

    fn add_fields(&mut self, id: SampleId, names: &[u8]) {
        if let Some(set) = self.field_sets.get_mut(names) {
            set.samples += 1;
            return;
        }
        let set = FieldSet {
            samples: 1,
            first: id,
        };
        self.field_sets.insert(names.to_vec(), set);
    }
}

/// A sample that may be a duplicate. Of those with one image, the first in this order counts as the
/// original.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate<'a> {
    image_hash: u128,
    is_held_out: bool,
    split: &'a str,
    key: String,
    labels: Vec<u32>,
    id: SampleId,
}

struct Checker<'a> {
    classes: &'a [String],
    segments: &'a [IndexedSegment<'a>],
    findings: Vec<Finding>,
    /// How many samples have each code, listed or not.
    counts: BTreeMap<&'static str, u64>,
}

impl<'a> Checker<'a> {
    fn check_image(&mut self, id: SampleId, image: &ImageRow, field_names: &[u8]) -> Result<()> {
        let orientation = image.orientation();
        if orientation > 1 {
            self.warn("exif-rotation", id, || {
                format!(
                    "its EXIF orientation is {orientation}, so it is upright only with exif=True"
                )
            })?;
        }
        let index = self.segments[id.segment as usize].index;
        let format = image.format();
        if let Some(extension) = image_extension(index, id.position.into(), field_names)?
            && let Some(claimed) = Format::from_extension(&extension)
            && claimed.extension() != format
            && extension != "pnm"
        {
            self.warn("wrong-extension", id, || {
                format!("its name ends in {extension}, but it holds {format}")
            })?;
        }
        Ok(())
    }

    /// Takes the first 64 bits of each image's hash, and looks closer where they are the same.
    fn check_duplicates(&mut self, mut short_hashes: Vec<(u64, SampleId)>) -> Result<()> {
        short_hashes.sort_unstable();
        for group in short_hashes.chunk_by(|(a, _), (b, _)| a == b) {
            if group.len() == 1 {
                continue;
            }
            let candidates = group.iter().map(|&(_, id)| self.candidate(id));
            let mut candidates = candidates.collect::<Result<Vec<_>>>()?;
            candidates.sort_unstable();
            for same_image in candidates.chunk_by(|a, b| a.image_hash == b.image_hash) {
                self.report_duplicates(same_image)?;
            }
        }
        Ok(())
    }

    fn candidate(&self, id: SampleId) -> Result<Candidate<'a>> {
        let IndexedSegment { split, index, .. } = self.segments[id.segment as usize];
        let position = id.position.into();
        Ok(Candidate {
            image_hash: index.hashes(position)?.image(),
            is_held_out: !split.starts_with("train"),
            split,
            key: index.key(position)?,
            labels: index.labels(position)?,
            id,
        })
    }

    fn report_duplicates(&mut self, same_image: &[Candidate<'_>]) -> Result<()> {
        let classes = self.classes;
        let class_of = |label: &u32| classes.get(*label as usize);
        let class_names = |labels: &[u32]| examples(labels.iter().filter_map(class_of));
        let original = &same_image[0];
        let first_labelled = same_image.iter().find(|sample| !sample.labels.is_empty());
        for copy in &same_image[1..] {
            if copy.split == original.split {
                self.warn_of_pair("duplicate", copy, original, || {
                    format!(
                        "its image is the same as that of {:?}; `convert --drop` leaves samples \
                         out",
                        original.key
                    )
                })?;
            } else {
                self.warn_of_pair("split-leak", copy, original, || {
                    format!(
                        "its image in {} is the same as that of {:?} in {}",
                        copy.split, original.key, original.split
                    )
                })?;
            }
            if let Some(other) = first_labelled
                && !copy.labels.is_empty()
                && copy.labels != other.labels
            {
                self.warn_of_pair("label-conflict", copy, other, || {
                    format!(
                        "it is {}, but the same image as {:?} in {} is {}",
                        class_names(&copy.labels),
                        other.key,
                        other.split,
                        class_names(&other.labels)
                    )
                })?;
            }
        }
        Ok(())
    }

    fn check_classes(&mut self, split: &str, tally: &SplitTally) {
        let mut missing = Vec::new();
        for (class, &is_present) in self.classes.iter().zip(&tally.has_class) {
            if !is_present {
                missing.push(class);
            }
        }
        // A split with no labels at all is a test set.
        if missing.is_empty() || missing.len() == self.classes.len() {
            return;
        }
        let missing = examples(missing);
        let message = format!("{split} has no samples of the classes {missing}");
        let finding = Finding::warning("missing-class", message);
        self.findings.push(finding.in_split(split));
    }

    fn check_fields(&mut self, split: &str, tally: &SplitTally) -> Result<()> {
        let commonest = tally.field_sets.iter().max_by_key(|(_, set)| set.samples);
        let Some((usual_names, usual)) = commonest else {
            return Ok(());
        };
        let shown = |names: &[u8]| String::from_utf8_lossy(names).trim_end().replace(' ', ", ");
        for (names, set) in &tally.field_sets {
            if names == usual_names {
                continue;
            }
            self.warn("uneven-fields", set.first, || {
                format!(
                    "{} samples of {split}, such as this, have the fields ({}), where {} have ({})",
                    set.samples,
                    shown(names),
                    usual.samples,
                    shown(usual_names)
                )
            })?;
        }
        Ok(())
    }

    /// Counts a warning about a sample, and lists it unless its code has too many.
    fn warn(
        &mut self,
        code: &'static str,
        id: SampleId,
        message: impl FnOnce() -> String,
    ) -> Result<()> {
        let count = self.counts.entry(code).or_default();
        *count += 1;
        if *count > MAX_FINDINGS_PER_CODE {
            return Ok(());
        }
        let indexed = self.segments[id.segment as usize];
        let position = id.position.into();
        let mut finding = Finding::warning(code, message())
            .in_split(indexed.split)
            .of_key(indexed.index.key(position)?);
        if let Some(shard) = shard_of(indexed.segment, position) {
            finding = finding.in_shard(&shard.path);
        }
        self.findings.push(finding);
        Ok(())
    }

    fn warn_of_pair(
        &mut self,
        code: &'static str,
        copy: &Candidate<'_>,
        other: &Candidate<'_>,
        message: impl FnOnce() -> String,
    ) -> Result<()> {
        let listed = self.findings.len();
        self.warn(code, copy.id, message)?;
        if let Some(finding) = self.findings.get_mut(listed) {
            let segment = self.segments[other.id.segment as usize].segment;
            let shard = shard_of(segment, other.id.position.into());
            finding.other = Some(OtherSample {
                split: other.split.into(),
                shard: shard.map(|shard| shard.path.clone()),
                key: other.key.clone(),
            });
        }
        Ok(())
    }

    fn finish(mut self) -> Vec<Finding> {
        self.findings.extend(unlisted_counts(self.counts));
        self.findings
    }
}

/// Adds a finding if a split has no object of some class. `present` are the labels that it has.
pub(crate) fn check_object_classes(
    split: &str,
    classes: &[String],
    object_classes: &[String],
    present: &BTreeSet<u32>,
    findings: &mut Vec<Finding>,
) {
    let mut missing = Vec::new();
    for (label, class) in (0..).zip(object_classes) {
        if !present.contains(&label) {
            missing.push(class);
        }
    }
    // A split with no objects at all is a test set.
    if missing.is_empty() || present.is_empty() {
        return;
    }
    // Where samples are labelled by their objects, the labels have shown it.
    let is_of_labels =
        |it: &Finding| it.code == "missing-class" && it.split.as_deref() == Some(split);
    let has_same_classes = BTreeSet::from_iter(classes) == BTreeSet::from_iter(object_classes);
    if has_same_classes && findings.iter().any(is_of_labels) {
        return;
    }
    let missing = examples(missing);
    let message = format!("{split} has no objects of the classes {missing}");
    findings.push(Finding::warning("missing-class", message).in_split(split));
}

/// A finding for each code that more samples have than are listed.
pub(crate) fn unlisted_counts(counts: BTreeMap<&'static str, u64>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (code, count) in counts {
        if count > MAX_FINDINGS_PER_CODE {
            let more = count - MAX_FINDINGS_PER_CODE;
            let message = format!("{more} more samples have this finding");
            let mut finding = Finding::warning(code, message);
            finding.count = more;
            findings.push(finding);
        }
    }
    findings
}

fn shard_of(segment: &Segment, position: u64) -> Option<&Shard> {
    let mut end = 0;
    for shard in &segment.shards {
        end += shard.samples;
        if position < end {
            return Some(shard);
        }
    }
    None
}

/// The extension of a sample's image: that of its file if it was packed unchanged, or that of its
/// field if it came from no file.
fn image_extension(
    index: &SegmentIndex,
    position: u64,
    field_names: &[u8],
) -> Result<Option<String>> {
    let extension = match index.sources(position)?.first() {
        Some(source) if source.original == Original::Same => extension_of(&source.path),
        Some(_) => None,
        None => {
            let mut names = str::from_utf8(field_names).unwrap_or_default().split(' ');
            let name = image_field(names.clone()).and_then(|at| names.nth(at));
            name.and_then(|name| extension_of(name.as_bytes()))
        }
    };
    Ok(extension)
}

/// A name with no dot, such as the field `jpg`, is all extension.
fn extension_of(name: &[u8]) -> Option<String> {
    let extension = name.rsplit(|&byte| byte == b'.').next()?;
    String::from_utf8(extension.to_vec()).ok()
}
