//! A split or a view of one: its samples by index and by key, and what its index says of them.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fmt;
use std::sync::Arc;

use once_cell::race::OnceBox;
use shardpack_format::manifest::Shard;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};
use shardpack_storage::StoreExt;

use crate::snapshot::{Snapshot, digest};
use crate::split::Split;
use crate::{Catalog, Options, Read, Sample, Samples, SegmentIndex, guess, spans};

/// One split of a dataset, or a view of one. Clones are cheap.
///
/// An *index* counts within the view at hand. Reads fail with [`ErrorKind::Data`], naming shard and
/// key, if the bytes are not those that were packed.
#[derive(Clone)]
pub struct Dataset {
    pub(crate) split: Arc<Split>,
    view: Option<Arc<View>>,
}

struct View {
    /// For each index, the position in the split.
    positions: Vec<u64>,
    /// The indices sorted by position, made at the first lookup by key.
    by_position: OnceBox<Vec<usize>>,
}

impl Dataset {
    /// Opens a dataset's only split, or else `train`.
    ///
    /// Fails with [`ErrorKind::NotFound`] if the location does not exist, and with [`ErrorKind::Usage`] if it holds
    /// no dataset or no such split.
    pub fn open(location: impl AsRef<OsStr>) -> Result<Self> {
        Self::open_with(location, &Options::default())
    }

    /// As [`Self::open`], for the named split.
    pub fn open_split(location: impl AsRef<OsStr>, split: &str) -> Result<Self> {
        Self::open_with(
            location,
            &Options {
                split: Some(split.into()),
                ..Options::default()
            },
        )
    }

    /// As [`Self::open`], with a split, a cache or settings for an object store.
    pub fn open_with(location: impl AsRef<OsStr>, options: &Options) -> Result<Self> {
        Catalog::open_with(location.as_ref(), options)?.dataset(options.split.as_deref())
    }

    pub(crate) fn whole(split: Split) -> Self {
        Self {
            split: Arc::new(split),
            view: None,
        }
    }

    /// The split's name.
    pub fn split(&self) -> &str {
        &self.split.name
    }

    /// The class names; a label is a position in this list.
    pub fn classes(&self) -> &[String] {
        &self.catalog().manifest().classes
    }

    /// The hash that identifies the whole dataset.
    pub fn fingerprint(&self) -> &str {
        &self.catalog().manifest().fingerprint
    }

    /// Whether samples have lists of labels.
    pub fn multi_label(&self) -> bool {
        self.catalog().manifest().multi_label
    }

    /// How many samples there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.view
            .as_ref()
            .map_or(self.split.samples as usize, |view| view.positions.len())
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Reads one sample with one request. Fails with [`ErrorKind::NotFound`] past the end.
    #[inline]
    pub fn get(&self, index: usize) -> Result<Sample> {
        let place = self.split.place(self.position(index)?)?;
        Ok(Sample::new(
            &self.split,
            &place,
            index,
            self.split.read(&place)?,
        ))
    }

    /// Reads the sample with a key. Fails with [`ErrorKind::NotFound`] if there is none.
    pub fn get_by_key(&self, key: &str) -> Result<Sample> {
        self.get(self.index_of(key)?)
    }

    /// The index of the sample with a key, if there is one, from the index file alone.
    pub fn find(&self, key: &str) -> Result<Option<usize>> {
        Ok(self.split.find(key)?.and_then(|position| match &self.view {
            Some(view) => view.index_of(position),
            None => Some(position as usize),
        }))
    }

    /// All samples in order, fetched ahead in large reads. A damaged sample gives an error in its
    /// place, and the rest still follow.
    pub fn iter(&self) -> Samples {
        Samples::new(self.clone())
    }

    /// A view of the samples at these indices, in this order. It reads nothing. Fails with
    /// [`ErrorKind::NotFound`] for an index past the end.
    pub fn select(&self, indices: &[usize]) -> Result<Self> {
        let positions = indices
            .iter()
            .map(|&index| self.position(index))
            .collect::<Result<_>>()?;
        let view = View {
            positions,
            by_position: OnceBox::new(),
        };
        Ok(Self {
            split: Arc::clone(&self.split),
            view: Some(Arc::new(view)),
        })
    }

    /// A sample's key, from the index file alone. Fails with [`ErrorKind::NotFound`] past the end.
    pub fn key(&self, index: usize) -> Result<String> {
        let (segment, within) = self.split.index(self.position(index)?);
        segment.key(within)
    }

    /// Each sample's first label, or -1 for none, from the index file alone.
    pub fn labels(&self) -> Result<Vec<i32>> {
        if let Some(positions) = self.selection() {
            let label = |&position| {
                let (segment, within) = self.split.index(position);
                Ok(segment.label(within)?.map_or(-1, |label| label as i32))
            };
            return positions.iter().map(label).collect();
        }
        let mut labels = Vec::with_capacity(self.len());
        for (positions, segment) in &self.split.segments {
            labels.extend(segment.first_labels(0..positions.end - positions.start)?);
        }
        Ok(labels)
    }

    #[inline]
    pub(crate) fn position(&self, index: usize) -> Result<u64> {
        if index >= self.len() {
            let cause = format!("index {index} is out of range for {} samples", self.len());
            return Err(Error::new(ErrorKind::NotFound, cause));
        }
        Ok(self
            .view
            .as_ref()
            .map_or(index as u64, |view| view.positions[index]))
    }

    fn missing(&self, key: &str) -> Error {
        let scope = if self.view.is_some() {
            "this view of "
        } else {
            ""
        };
        let error = Error::new(
            ErrorKind::NotFound,
            format!("{scope}the split {} has no key {key:?}", self.split()),
        );
        // Thousands of lookups are quick only in an index that is at hand.
        let slips = (!self.split.has_remote_pages)
            .then(|| guess::from_slip(key))
            .into_iter()
            .flatten();
        let exists = |guess: &String| matches!(self.find(guess), Ok(Some(_)));
        match guess::from_path(key).into_iter().chain(slips).find(exists) {
            Some(guess) => error.remedy(format!("did you mean {guess:?}?")),
            None => error,
        }
        .at(self.catalog().store().to_string())
    }
}

impl View {
    fn index_of(&self, position: u64) -> Option<usize> {
        let sorted = self.by_position.get_or_init(|| {
            let mut indices: Vec<usize> = (0..self.positions.len()).collect();
            indices.sort_by_key(|&index| self.positions[index]);
            Box::new(indices)
        });
        let at = sorted.partition_point(|&index| self.positions[index] < position);
        sorted
            .get(at)
            .copied()
            .filter(|&index| self.positions[index] == position)
    }
}

impl IntoIterator for &Dataset {
    type Item = Result<Sample>;
    type IntoIter = Samples;

    fn into_iter(self) -> Samples {
        self.iter()
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Dataset");
        fields
            .field("store", self.catalog().store())
            .field("split", &self.split())
            .field("len", &self.len());
        fields.finish()
    }
}

/// What shardpack's own crates ask of a [`Dataset`].
pub trait DatasetExt {
    /// The dataset that this is a split of.
    fn catalog(&self) -> &Catalog;

    /// As [`Self::find`], but fails with [`ErrorKind::NotFound`] if there is no such key.
    fn index_of(&self, key: &str) -> Result<usize>;

    /// For a view, where each of its samples stands in the whole split.
    fn selection(&self) -> Option<&[u64]>;

    /// The index that describes a sample, its position there, and its shard.
    fn entry(&self, index: usize) -> Result<(&SegmentIndex, u64, &Shard)>;

    /// The path below the source of a sample's image, if it came from a file.
    fn source_path(&self, index: usize) -> Result<Option<Vec<u8>>>;

    /// The names of the fields that are some sample's image, and those of all others, from the index file alone.
    fn field_names(&self) -> Result<[Vec<String>; 2]>;

    /// What [`Catalog::reopen`] needs besides the split's name and the fingerprint.
    fn snapshot(&self) -> Snapshot;

    /// The reads that [`Self::take`] would make, for a caller that decides when and where each runs.
    fn reads(&self, indices: &[usize]) -> Result<Vec<Read>>;
}

impl DatasetExt for Dataset {
    fn catalog(&self) -> &Catalog {
        &self.split.catalog
    }

    fn index_of(&self, key: &str) -> Result<usize> {
        self.find(key)?.ok_or_else(|| self.missing(key))
    }

    fn selection(&self) -> Option<&[u64]> {
        self.view.as_ref().map(|view| view.positions.as_slice())
    }

    fn entry(&self, index: usize) -> Result<(&SegmentIndex, u64, &Shard)> {
        let position = self.position(index)?;
        let (segment, within) = self.split.index(position);
        Ok((
            segment,
            within,
            &self.split.shards[self.split.shard_of(position)],
        ))
    }

    fn source_path(&self, index: usize) -> Result<Option<Vec<u8>>> {
        self.split.source_path(self.position(index)?)
    }

    fn field_names(&self) -> Result<[Vec<String>; 2]> {
        let (mut kinds, mut names, mut found) = (
            HashSet::new(),
            Vec::new(),
            [BTreeSet::new(), BTreeSet::new()],
        );
        for index in 0..self.len() {
            let (segment, within, _) = self.entry(index)?;
            segment.field_names(within, &mut names)?;
            if !kinds.contains(&names) && kinds.insert(names.clone()) {
                let fields = segment.fields(within)?;
                let image =
                    shardpack_format::image_field(fields.iter().map(|(name, _)| name.as_str()));
                fields.into_iter().enumerate().for_each(|(at, (name, _))| {
                    _ = found[usize::from(Some(at) != image)].insert(name)
                });
            }
        }
        Ok(found.map(Vec::from_iter))
    }

    fn snapshot(&self) -> Snapshot {
        let manifest = self.catalog().manifest();
        let split = &manifest.splits[self.split()];
        (
            split.segments.len(),
            manifest.classes.len(),
            manifest.multi_label,
            digest(split, &manifest.classes),
        )
    }

    fn reads(&self, indices: &[usize]) -> Result<Vec<Read>> {
        if indices.len() > 1 && self.catalog().store().is_remote() {
            self.split.fetch_pages(
                indices
                    .iter()
                    .filter_map(|&index| self.position(index).ok()),
            )?;
        }
        let place = |(slot, &index)| Ok((slot, self.split.place(self.position(index)?)?));
        let places = indices
            .iter()
            .enumerate()
            .map(place)
            .collect::<Result<_>>()?;
        let indices: Arc<[usize]> = indices.into();
        let read = |span| Read {
            split: Arc::clone(&self.split),
            span,
            indices: Arc::clone(&indices),
        };
        Ok(spans::merge(places, self.split.merging())
            .into_iter()
            .map(read)
            .collect())
    }
}
