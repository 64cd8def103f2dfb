//! A split or a view of one: its samples by index and by key, and what its index says of them.

use std::ffi::OsStr;
use std::fmt;
use std::sync::Arc;

use once_cell::race::OnceBox;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};

use crate::catalog::Catalog;
use crate::key_suggestions;
use crate::options::Options;
use crate::sample::Sample;
use crate::spans::Place;
use crate::split::Split;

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

impl Catalog {
    /// Opens a split. `None` stands for the only one, or else `train`.
    pub fn dataset(&self, split: Option<&str>) -> Result<Dataset> {
        let (name, record) = self.split(split)?;
        Ok(Dataset {
            split: Arc::new(Split::open(self, name, record)?),
            view: None,
        })
    }
}

impl Dataset {
    /// Opens a dataset's only split, or else `train`.
    ///
    /// Fails with [`ErrorKind::NotFound`] if the location does not exist, and with
    /// [`ErrorKind::Usage`] if it holds no dataset or no such split.
    pub fn open(location: impl AsRef<OsStr>) -> Result<Self> {
        Self::open_with(location, &Options::default())
    }

    /// As [`Self::open`], for the named split.
    pub fn open_split(location: impl AsRef<OsStr>, split: &str) -> Result<Self> {
        let options = Options {
            split: Some(split.into()),
            ..Options::default()
        };
        Self::open_with(location, &options)
    }

    /// As [`Self::open`], with a split, a cache or settings for an object store.
    pub fn open_with(location: impl AsRef<OsStr>, options: &Options) -> Result<Self> {
        Catalog::open_with(location.as_ref(), options)?.dataset(options.split.as_deref())
    }

    /// The split's name.
    pub fn split(&self) -> &str {
        &self.split.name
    }

    /// The class names; a label is a position in this list.
    pub fn classes(&self) -> &[String] {
        &self.split.catalog.manifest().classes
    }

    /// The hash that identifies the whole dataset.
    pub fn fingerprint(&self) -> &str {
        &self.split.catalog.manifest().fingerprint
    }

    /// Whether samples have lists of labels.
    pub fn multi_label(&self) -> bool {
        self.split.catalog.manifest().multi_label
    }

    /// How many samples there are.
    #[inline]
    pub fn len(&self) -> usize {
        match &self.view {
            Some(view) => view.positions.len(),
            None => self.split.samples as usize,
        }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Reads one sample with one request. Fails with [`ErrorKind::NotFound`] past the end.
    #[inline]
    pub fn get(&self, index: usize) -> Result<Sample> {
        let place = self.place(index)?;
        let extent = self.split.read(&place)?;
        Ok(Sample::new(&self.split, place.position, index, extent))
    }

    /// Reads the sample with a key. Fails with [`ErrorKind::NotFound`] if there is none.
    pub fn get_by_key(&self, key: &str) -> Result<Sample> {
        // The sample itself can confirm its key. That leaves the index's keys alone, which are two
        // of a lookup's five misses of the caches, or across a network two of its five requests.
        if let Some(position) = self.split.likely_position(key)?
            && let Some(index) = self.index_at(position)
        {
            match self.get(index) {
                Ok(sample) if self.split.codec(position).has_key(&sample.extent, key) => {
                    return Ok(sample);
                }
                Err(error) if error.kind() != ErrorKind::Data => return Err(error),
                Err(error) if self.find(key)? == Some(index) => return Err(error),
                // That was the sample of another key with the same hash.
                _ => {}
            }
        }
        self.get(self.find_or_fail(key)?)
    }

    /// The index of the sample with a key, if there is one, from the index file alone.
    pub fn find(&self, key: &str) -> Result<Option<usize>> {
        let position = self.split.find(key)?;
        Ok(position.and_then(|position| self.index_at(position)))
    }

    /// A view of the samples at these indices, in this order. It reads nothing. Fails with
    /// [`ErrorKind::NotFound`] for an index past the end.
    pub fn select(&self, indices: &[usize]) -> Result<Self> {
        let mut positions = Vec::with_capacity(indices.len());
        for &index in indices {
            positions.push(self.position(index)?);
        }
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
        let mut labels = Vec::with_capacity(self.len());
        if let Some(positions) = self.view_positions() {
            for &position in positions {
                let (segment, within) = self.split.index(position);
                labels.push(segment.label(within)?.map_or(-1, |label| label as i32));
            }
        } else {
            for segment in &self.split.segments {
                let samples = segment.positions.end - segment.positions.start;
                labels.extend(segment.index.first_labels(0..samples)?);
            }
        }
        Ok(labels)
    }

    #[inline]
    pub(crate) fn view_positions(&self) -> Option<&[u64]> {
        self.view.as_ref().map(|view| view.positions.as_slice())
    }

    /// Where the sample at an index stands in the whole split.
    #[inline]
    pub(crate) fn position(&self, index: usize) -> Result<u64> {
        if index >= self.len() {
            let cause = format!("index {index} is out of range for {} samples", self.len());
            return Err(Error::new(ErrorKind::NotFound, cause));
        }
        Ok(match &self.view {
            Some(view) => view.positions[index],
            None => index as u64,
        })
    }

    /// The reverse of [`Self::position`], if the view has that sample.
    fn index_at(&self, position: u64) -> Option<usize> {
        match &self.view {
            Some(view) => view.index_of(position),
            None => Some(position as usize),
        }
    }

    #[inline]
    pub(crate) fn place(&self, index: usize) -> Result<Place> {
        self.split.place(self.position(index)?)
    }

    pub(crate) fn find_or_fail(&self, key: &str) -> Result<usize> {
        if let Some(index) = self.find(key)? {
            return Ok(index);
        }
        let mut cause = format!("the split {} has no key {key:?}", self.split());
        if self.view.is_some() {
            cause.insert_str(0, "this view of ");
        }
        let location = self.split.catalog.store().to_string();
        let error = Error::new(ErrorKind::NotFound, cause).at(location);
        Err(match self.similar_key(key) {
            Some(similar) => error.remedy(format!("did you mean {similar:?}?")),
            None => error,
        })
    }

    fn similar_key(&self, key: &str) -> Option<String> {
        let mut candidates = key_suggestions::from_path(key).into_iter();
        let exists = |candidate: &String| matches!(self.find(candidate), Ok(Some(_)));
        let found = candidates.find(exists);
        // Thousands of lookups are quick only in an index that is at hand.
        if found.is_some() || self.split.has_remote_pages {
            return found;
        }
        key_suggestions::from_typo(key).into_iter().find(exists)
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
        let index = *sorted.get(at)?;
        (self.positions[index] == position).then_some(index)
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Dataset")
            .field("store", self.split.catalog.store())
            .field("split", &self.split())
            .field("len", &self.len())
            .finish()
    }
}
