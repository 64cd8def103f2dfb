//! What shardpack's own crates ask of a dataset, beyond what its users are promised.

use std::collections::{BTreeSet, HashMap, HashSet};

use shardpack_format::manifest::Shard;
use shardpack_format::{Field, image_field};
use shardpack_runtime::{Result, interrupt};

use crate::catalog::Catalog;
use crate::dataset::Dataset;
use crate::index::SegmentIndex;
use crate::sample::find_field;
use crate::snapshot::{self, Snapshot};
use crate::take::{Read, plan_reads};

/// The methods of a [`Dataset`] that are not promised.
pub trait DatasetExt {
    /// The dataset that this is a split of.
    fn catalog(&self) -> &Catalog;

    /// As [`Dataset::find`], but fails as [`Dataset::get_by_key`] does if there is no such key.
    fn index_of(&self, key: &str) -> Result<usize>;

    /// For a view, where each of its samples stands in the whole split.
    fn selection(&self) -> Option<&[u64]>;

    /// The index that describes a sample, its position there, and its shard.
    fn entry(&self, index: usize) -> Result<(&SegmentIndex, u64, &Shard)>;

    /// The number of the generation that wrote a sample.
    fn generation(&self, index: usize) -> Result<u32>;

    /// The path below the source of a sample's image, if it came from a file.
    fn source_path(&self, index: usize) -> Result<Option<Vec<u8>>>;

    /// The names of the fields that are some sample's image, and those of all others, from the
    /// index file alone.
    fn field_names(&self) -> Result<[Vec<String>; 2]>;

    /// For each sample, whether [`crate::Sample::field`] would find this field, from the index file
    /// alone.
    fn has_field(&self, name: &str) -> Result<Vec<bool>>;

    /// The names of the classes of its objects, which all splits share. It is empty if there are no
    /// annotations. Where the manifest lacks them, the first call scans the dataset.
    fn object_classes(&self) -> Result<Vec<String>>;

    /// What [`Catalog::reopen`] needs besides the split's name and the fingerprint.
    fn snapshot(&self) -> Snapshot;

    /// The reads that [`Dataset::take`] would make, for a caller that decides where each runs.
    fn reads(&self, indices: &[usize]) -> Result<Vec<Read>>;
}

impl DatasetExt for Dataset {
    #[inline]
    fn catalog(&self) -> &Catalog {
        &self.split.catalog
    }

    fn index_of(&self, key: &str) -> Result<usize> {
        self.find_or_fail(key)
    }

    #[inline]
    fn selection(&self) -> Option<&[u64]> {
        self.view_positions()
    }

    fn entry(&self, index: usize) -> Result<(&SegmentIndex, u64, &Shard)> {
        let position = self.position(index)?;
        let (segment, within) = self.split.index(position);
        let shard = &self.split.shards[self.split.shard_of(position)];
        Ok((segment, within, shard))
    }

    fn generation(&self, index: usize) -> Result<u32> {
        Ok(self.split.generation(self.position(index)?))
    }

    fn source_path(&self, index: usize) -> Result<Option<Vec<u8>>> {
        self.split.source_path(self.position(index)?)
    }

    fn field_names(&self) -> Result<[Vec<String>; 2]> {
        let mut images = BTreeSet::new();
        let mut others = BTreeSet::new();
        // Most samples have the same names as an earlier one, which shows before they are parsed.
        let mut seen = HashSet::new();
        let mut raw_names = Vec::new();
        for index in 0..self.len() {
            let (segment, within, _) = self.entry(index)?;
            segment.field_names(within, &mut raw_names)?;
            if seen.contains(&raw_names) {
                continue;
            }
            seen.insert(raw_names.clone());
            let fields = segment.fields(within)?;
            let image = image_field(fields.iter().map(|(name, _)| name.as_str()));
            for (at, (name, _)) in fields.into_iter().enumerate() {
                if Some(at) == image {
                    images.insert(name);
                } else {
                    others.insert(name);
                }
            }
        }
        Ok([images, others].map(Vec::from_iter))
    }

    fn has_field(&self, name: &str) -> Result<Vec<bool>> {
        let mut answers = Vec::with_capacity(self.len());
        let mut by_names = HashMap::new();
        let mut raw_names = Vec::new();
        for index in 0..self.len() {
            if index % 65_536 == 0 {
                interrupt::check()?;
            }
            let (segment, within, _) = self.entry(index)?;
            segment.field_names(within, &mut raw_names)?;
            if let Some(&answer) = by_names.get(&raw_names) {
                answers.push(answer);
                continue;
            }
            let listed = segment.fields(within)?;
            let fields = Vec::from_iter(listed.iter().map(|(name, _)| Field::new(name, b"")));
            let answer = find_field(&fields, name).is_ok();
            by_names.insert(raw_names.clone(), answer);
            answers.push(answer);
        }
        Ok(answers)
    }

    fn object_classes(&self) -> Result<Vec<String>> {
        Ok(self.catalog().object_parsers()?.classes().to_vec())
    }

    fn snapshot(&self) -> Snapshot {
        snapshot::of(self.catalog().manifest(), self.split())
    }

    fn reads(&self, indices: &[usize]) -> Result<Vec<Read>> {
        plan_reads(self, indices)
    }
}
