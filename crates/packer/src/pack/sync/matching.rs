//! Finds the sample of the source for each packed one: by its path, or by its bytes if it has
//! moved.

use std::collections::{HashMap, HashSet};

use shardpack_format::content_hash;
use shardpack_format::manifest::Edit;
use shardpack_reader_core::SegmentIndex;
use shardpack_runtime::limits::cores;
use shardpack_runtime::{Result, parallel_map};
use shardpack_source::{Sample, SkipKind, Source};
use shardpack_storage::{Store, StoreExt};

use crate::pack::append::{PackedSegment, by_path};
use crate::shard::origin::first_file;

/// Samples that one thread looks up in a row.
const RUN_SAMPLES: u64 = 4096;

/// A split of the source, and a position in it.
pub(super) type Found = (usize, usize);

/// What the source has for a packed sample.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Counterpart {
    AtSamePath(Found),
    Moved(Found),
    Gone,
    /// It has no source, or its file cannot be looked at, so it stays as it is.
    Unknown,
}

pub(super) struct Matching {
    /// For each segment, one for each of its samples.
    pub(super) counterparts: Vec<Vec<Counterpart>>,
    /// The source's samples that are not packed.
    pub(super) new: Vec<Found>,
    /// The dropped samples whose files have moved, each with the position of its edit.
    pub(super) moved_drops: Vec<(usize, Found)>,
}

/// What a file that is gone from its path belonged to.
#[derive(Clone, Copy)]
enum Owner {
    Sample { segment: usize, position: usize },
    Edit(usize),
}

/// By their size, and then by their hash. Each comes with the hash of its name.
type Vanished = HashMap<u64, HashMap<u128, Vec<(u128, Owner)>>>;

pub(super) fn sample_at(source: &Source, (split, at): Found) -> Sample {
    source.splits[split].samples.get(at)
}

fn name_hash(path: &[u8]) -> u128 {
    content_hash(path.rsplit(|&byte| byte == b'/').next().unwrap_or(path))
}

/// For each packed sample, the hash of its first file's path, if it has a source.
fn path_hashes(index: &SegmentIndex, samples: u64) -> Result<Vec<Option<u128>>> {
    let starts = Vec::from_iter((0..samples).step_by(RUN_SAMPLES as usize));
    let by_run = parallel_map(&starts, cores(), |&start| {
        let mut hashes = Vec::new();
        for position in start..samples.min(start + RUN_SAMPLES) {
            let sources = index.sources(position)?;
            hashes.push(sources.first().map(|first| content_hash(&first.path)));
        }
        Ok(hashes)
    })?;
    Ok(by_run.concat())
}

impl Matching {
    /// `drops` are the edits that have dropped a sample, with their positions.
    pub(super) fn new(
        segments: &[PackedSegment<'_>],
        drops: &[(usize, &Edit)],
        source: &Source,
        stores: &[Store],
    ) -> Result<Self> {
        let mut unmatched = by_path(&source.splits);
        let unreadable = source
            .skipped
            .iter()
            .filter(|skip| skip.kind == SkipKind::Unreadable);
        let unreadable: HashSet<&[u8]> = unreadable.map(|skip| &*skip.path).collect();
        let is_unreadable = |path: &[u8]| {
            let folder_ends = (0..path.len()).filter(|&at| path[at] == b'/');
            folder_ends
                .chain([path.len()])
                .any(|end| unreadable.contains(&path[..end]))
        };
        let mut vanished = Vanished::new();
        let mut note = |path: &[u8], (bytes, hash), owner| {
            let same = vanished.entry(bytes).or_default().entry(hash).or_default();
            same.push((name_hash(path), owner));
        };

        let mut counterparts = Vec::new();
        for (segment, PackedSegment { record, index, .. }) in segments.iter().enumerate() {
            let mut of_segment = Vec::with_capacity(record.samples() as usize);
            for (position, path_hash) in (0..).zip(path_hashes(index, record.samples())?) {
                if let Some(found) = path_hash.and_then(|hash| unmatched.remove(&hash)) {
                    of_segment.push(Counterpart::AtSamePath(found));
                    continue;
                }
                let first = index.sources(position)?.into_iter().next();
                of_segment.push(match first {
                    Some(first) if !is_unreadable(&first.path) => {
                        let owner = Owner::Sample {
                            segment,
                            position: position as usize,
                        };
                        note(
                            &first.path,
                            first_file(index, position)?.unwrap_or_default(),
                            owner,
                        );
                        Counterpart::Gone
                    }
                    _ => Counterpart::Unknown,
                });
            }
            counterparts.push(of_segment);
        }
        let skipped: HashSet<&[u8]> = source.skipped.iter().map(|skip| &*skip.path).collect();
        for &(at, edit) in drops {
            if let Some(path) = edit
                .paths
                .first()
                .filter(|path| !skipped.contains(path.as_bytes()))
                && let Ok(hash) = u128::from_str_radix(&edit.hash, 16)
            {
                note(path.as_bytes(), (edit.bytes, hash), Owner::Edit(at));
            }
        }

        let mut new = Vec::from_iter(unmatched.into_values());
        new.sort_unstable();
        let mut matching = Self {
            counterparts,
            new,
            moved_drops: Vec::new(),
        };
        matching.find_moves(vanished, source, stores)?;
        Ok(matching)
    }

    /// Reads the new images that have the size of one that is gone.
    fn find_moves(
        &mut self,
        mut vanished: Vanished,
        source: &Source,
        stores: &[Store],
    ) -> Result<()> {
        let hashes = parallel_map(&self.new, stores[0].concurrency(), |&found| {
            let file = sample_at(source, found).files.swap_remove(0);
            let mut data = Vec::new();
            let is_read = vanished.contains_key(&file.bytes)
                && file.read_into(&stores[0], &mut data)?.is_ok();
            Ok(is_read.then(|| (file.bytes, content_hash(&data), name_hash(&file.path))))
        })?;
        for (found, hashed) in std::mem::take(&mut self.new).into_iter().zip(hashes) {
            let owner = hashed.and_then(|(bytes, hash, name)| {
                let same = vanished.get_mut(&bytes)?.get_mut(&hash)?;
                // Of several copies, the one with the same name is the likeliest.
                let at = same.iter().position(|(other, _)| *other == name);
                let at = at.or(same.len().checked_sub(1))?;
                Some(same.swap_remove(at).1)
            });
            match owner {
                Some(Owner::Sample { segment, position }) => {
                    self.counterparts[segment][position] = Counterpart::Moved(found)
                }
                Some(Owner::Edit(at)) => self.moved_drops.push((at, found)),
                None => self.new.push(found),
            }
        }
        Ok(())
    }
}
