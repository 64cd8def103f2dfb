//! What is whole but may spoil a training run, as far as the indexes show it.

use std::collections::BTreeMap;

use shardpack_codec::Format;
use shardpack_format::image_field;
use shardpack_format::index::Original;
use shardpack_format::manifest::Segment;
use shardpack_reader_core::SegmentIndex;
use shardpack_runtime::{Result, interrupt};
use shardpack_source::examples;

use crate::Finding;

/// Of each kind. A last finding then counts the rest.
const MAX_NAMED: u64 = 1000;

pub(crate) type Part<'a> = (&'a str, &'a Segment, &'a SegmentIndex);
/// A part's number, and a position in it.
type At = (u32, u32);

struct Findings<'a> {
    parts: &'a [Part<'a>],
    named: Vec<Finding>,
    counts: BTreeMap<&'static str, u64>,
}

#[derive(Default)]
struct SplitTally {
    has_class: Vec<bool>,
    /// For each set of fields, how many samples have it, and the first.
    kinds: BTreeMap<Vec<u8>, (u64, At)>,
}

pub(crate) fn findings(classes: &[String], parts: &[Part<'_>]) -> Result<Vec<Finding>> {
    let mut findings = Findings {
        parts,
        named: Vec::new(),
        counts: BTreeMap::new(),
    };
    let (mut splits, mut images, mut names) =
        (BTreeMap::<&str, SplitTally>::new(), Vec::new(), Vec::new());
    for (part, &(split, segment, index)) in (0..).zip(parts) {
        let tally = splits.entry(split).or_insert_with(|| SplitTally {
            has_class: vec![false; classes.len()],
            ..SplitTally::default()
        });
        for position in 0..segment.samples() {
            if position % 65_536 == 0 {
                interrupt::check()?;
            }
            let (at, image) = ((part, position as u32), index.image(position)?);
            index.labels(position)?.into_iter().for_each(|label| {
                tally
                    .has_class
                    .get_mut(label as usize)
                    .into_iter()
                    .for_each(|has| *has = true)
            });
            index.field_names(position, &mut names)?;
            match tally.kinds.get_mut(&names) {
                Some((count, _)) => *count += 1,
                None => _ = tally.kinds.insert(names.clone(), (1, at)),
            }
            if image.format().is_empty() {
                continue;
            }
            images.push((index.hashes(position)?.image() as u64, at));
            if image.orientation() > 1 {
                findings.add("exif-rotation", at, |_| {
                    Ok(format!(
                        "its EXIF orientation is {}, so it is upright only with exif=True",
                        image.orientation()
                    ))
                })?;
            }
            if let Some(name) = claimed_extension(index, position, &names)?.filter(|name| {
                Format::from_extension(name)
                    .is_some_and(|named| named.extension() != image.format() && name != "pnm")
            }) {
                findings.add("wrong-extension", at, |_| {
                    Ok(format!(
                        "its name ends in {name}, but it holds {}",
                        image.format()
                    ))
                })?;
            }
        }
    }
    images.sort_unstable();
    for same in images
        .chunk_by(|a, b| a.0 == b.0)
        .filter(|same| same.len() > 1)
    {
        findings.compare(&Vec::from_iter(same.iter().map(|&(_, at)| at)), classes)?;
    }
    splits
        .iter()
        .try_for_each(|(split, tally)| findings.of_split(split, tally, classes))?;
    let Findings {
        mut named, counts, ..
    } = findings;
    let unnamed = counts.into_iter().filter(|&(_, count)| count > MAX_NAMED);
    named.extend(unnamed.map(|(code, count)| {
        Finding::warning(
            code,
            format!("{} more samples have this finding", count - MAX_NAMED),
        )
    }));
    Ok(named)
}

/// What the name of a sample's image said: that of its file if it was packed unchanged, or else of its field.
fn claimed_extension(
    index: &SegmentIndex,
    position: u64,
    field_names: &[u8],
) -> Result<Option<String>> {
    let name = match index.sources(position)?.into_iter().next() {
        Some(source) => (source.original == Original::Same).then_some(source.path),
        None => {
            let mut names = str::from_utf8(field_names).unwrap_or_default().split(' ');
            image_field(names.clone())
                .and_then(|at| names.nth(at))
                .map(Vec::from)
        }
    };
    Ok(name.and_then(|name| {
        String::from_utf8(name.rsplit(|&byte| byte == b'.').next()?.to_vec()).ok()
    }))
}

impl Findings<'_> {
    fn add(
        &mut self,
        code: &'static str,
        (part, position): At,
        message: impl FnOnce(&Self) -> Result<String>,
    ) -> Result<()> {
        let count = self.counts.entry(code).or_default();
        *count += 1;
        if *count <= MAX_NAMED {
            let ((split, segment, index), mut end) = (self.parts[part as usize], 0);
            let shard = segment.shards.iter().find(|shard| {
                end += shard.samples;
                end > position.into()
            });
            let finding = Finding::warning(code, message(self)?)
                .in_split(split)
                .of_key(index.key(position.into())?);
            self.named.push(
                shard
                    .into_iter()
                    .fold(finding, |finding, shard| finding.in_shard(&shard.path)),
            );
        }
        Ok(())
    }

    /// Samples whose images have the same first 64 bits of their hash.
    fn compare(&mut self, samples: &[At], classes: &[String]) -> Result<()> {
        let mut described = Vec::new();
        for &(part, position) in samples {
            let (split, _, index) = self.parts[part as usize];
            described.push((
                index.hashes(position.into())?.image(),
                !split.starts_with("train"),
                split,
                index.key(position.into())?,
                index.labels(position.into())?,
                (part, position),
            ));
        }
        described.sort_unstable();
        let names = |labels: &[u32]| {
            examples(
                labels
                    .iter()
                    .filter_map(|&label| classes.get(label as usize)),
            )
        };
        for same in described.chunk_by(|a, b| a.0 == b.0) {
            let (labelled, (.., first_split, first_key, _, _)) =
                (same.iter().find(|sample| !sample.4.is_empty()), &same[0]);
            for (.., split, _, labels, at) in &same[1..] {
                if split == first_split {
                    let remedy = "`convert --drop` leaves samples out";
                    self.add("duplicate", *at, |_| {
                        Ok(format!(
                            "its image is the same as that of {first_key:?}; {remedy}"
                        ))
                    })?;
                } else {
                    self.add("split-leak", *at, |_| {
                        Ok(format!(
                            "its image in {split} is the same as that of {first_key:?} in {first_split}"
                        ))
                    })?;
                }
                if let Some((.., other_split, other_key, others, _)) =
                    labelled.filter(|other| !labels.is_empty() && other.4 != *labels)
                {
                    self.add("label-conflict", *at, |_| {
                        Ok(format!(
                            "it is {}, but the same image as {other_key:?} in {other_split} is {}",
                            names(labels),
                            names(others)
                        ))
                    })?;
                }
            }
        }
        Ok(())
    }

    fn of_split(&mut self, split: &str, tally: &SplitTally, classes: &[String]) -> Result<()> {
        let missing: Vec<&str> = classes
            .iter()
            .zip(&tally.has_class)
            .filter(|(_, has)| !**has)
            .map(|(name, _)| name.as_str())
            .collect();
        // A split with no labels at all is a test set.
        if (1..classes.len()).contains(&missing.len()) {
            let message = format!(
                "{split} has no samples of the classes {}",
                examples(&missing)
            );
            self.named
                .push(Finding::warning("missing-class", message).in_split(split));
        }
        let shown = |names: &[u8]| String::from_utf8_lossy(names).trim_end().replace(' ', ", ");
        let Some((usual, (usual_count, _))) =
            tally.kinds.iter().max_by_key(|(_, (count, _))| count)
        else {
            return Ok(());
        };
        for (names, (count, first)) in tally.kinds.iter().filter(|(names, _)| *names != usual) {
            let (names, usual) = (shown(names), shown(usual));
            let message = format!(
                "{count} samples of {split}, such as this, have the fields ({names}), where {usual_count} have ({usual})"
            );
            self.add("uneven-fields", *first, |_| Ok(message))?;
        }
        Ok(())
    }
}
