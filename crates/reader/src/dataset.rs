use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fmt;
use std::sync::Arc;

use once_cell::race::OnceBox;
use shardpack_format::manifest::Shard;
use shardpack_storage::{Error, ErrorKind, Job, Result, Store};

use crate::spans::{self, Span};
use crate::split::Split;
use crate::{Catalog, Sample, Samples, SegmentIndex};

/// On a disk, a read of cached bytes takes less than handing it to a thread, so each gets this many.
const DISK_READS_PER_JOB: usize = 32;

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
    pub fn open(location: impl AsRef<OsStr>) -> Result<Self> {
        Catalog::open(Store::new(location)?)?.dataset(None)
    }

    /// Opens the named split.
    pub fn open_split(location: impl AsRef<OsStr>, split: &str) -> Result<Self> {
        Catalog::open(Store::new(location)?)?.dataset(Some(split))
    }

    pub(crate) fn whole(split: Split) -> Self {
        Self { split: Arc::new(split), view: None }
    }

    /// The dataset that this is a split of.
    pub fn catalog(&self) -> &Catalog {
        &self.split.catalog
    }

    /// The split's name.
    pub fn split(&self) -> &str {
        &self.split.name
    }

    /// The class names; a label is a position in this list.
    pub fn classes(&self) -> &[String] {
        &self.catalog().manifest().classes
    }

    /// How many samples there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.view.as_ref().map_or(self.split.samples as usize, |view| view.positions.len())
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Reads one sample with one request. Fails with [`ErrorKind::NotFound`] past the end.
    #[inline]
    pub fn get(&self, index: usize) -> Result<Sample> {
        let place = self.split.place(self.position(index)?)?;
        Ok(Sample::new(&self.split, &place, index, self.split.read(&place)?))
    }

    /// Reads the sample with a key. Fails with [`ErrorKind::NotFound`] if there is none.
    pub fn get_by_key(&self, key: &str) -> Result<Sample> {
        self.get(self.index_of(key)?)
    }

    /// The index of the sample with a key, from the index file alone. Fails with
    /// [`ErrorKind::NotFound`] if there is none.
    pub fn index_of(&self, key: &str) -> Result<usize> {
        self.find(key)?.ok_or_else(|| self.missing(key))
    }

    /// As [`Self::index_of`], but gives `None` if there is no such key.
    pub fn find(&self, key: &str) -> Result<Option<usize>> {
        Ok(self.split.find(key)?.and_then(|position| match &self.view {
            Some(view) => view.index_of(position),
            None => Some(position as usize),
        }))
    }

    /// Reads many samples together, merging those that lie close, and returns them in the order asked.
    pub fn take(&self, indices: &[usize]) -> Result<Vec<Sample>> {
        let mut reads = self.reads(indices)?.into_iter();
        let per_job = if self.split.is_remote() { 1 } else { DISK_READS_PER_JOB };
        let run = |reads: Vec<Read>| -> Result<Vec<(usize, Sample)>> {
            reads.into_iter().flat_map(Read::run).map(|(slot, sample)| Ok((slot, sample?))).collect()
        };
        let mut samples = if reads.len() <= per_job {
            run(reads.collect())?
        } else {
            let jobs = std::iter::from_fn(|| {
                let group: Vec<Read> = reads.by_ref().take(per_job).collect();
                (!group.is_empty()).then(|| Job::new(0, move || run(group)))
            });
            let groups = self.split.pool().ahead(jobs, usize::MAX, 0).collect::<Result<Vec<_>>>()?;
            groups.into_iter().flatten().collect()
        };
        samples.sort_unstable_by_key(|&(slot, _)| slot);
        Ok(samples.into_iter().map(|(_, sample)| sample).collect())
    }

    /// The reads that [`Self::take`] would make, for a caller that decides when and where each runs.
    pub fn reads(&self, indices: &[usize]) -> Result<Vec<Read>> {
        if indices.len() > 1 && self.catalog().store().is_remote() {
            self.split.fetch_pages(indices.iter().filter_map(|&index| self.position(index).ok()))?;
        }
        let place = |(slot, &index)| Ok((slot, self.split.place(self.position(index)?)?));
        let places = indices.iter().enumerate().map(place).collect::<Result<_>>()?;
        let indices: Arc<[usize]> = indices.into();
        let read = |span| Read { split: Arc::clone(&self.split), span, indices: Arc::clone(&indices) };
        Ok(spans::merge(places, self.split.merging()).into_iter().map(read).collect())
    }

    /// All samples in order, fetched ahead in large reads. A damaged sample gives an error in its
    /// place, and the rest still follow.
    pub fn iter(&self) -> Samples {
        Samples::new(self.clone())
    }

    /// A view of the samples at these indices, in this order. It reads nothing.
    pub fn select(&self, indices: &[usize]) -> Result<Self> {
        let positions = indices.iter().map(|&index| self.position(index)).collect::<Result<_>>()?;
        let view = View { positions, by_position: OnceBox::new() };
        Ok(Self { split: Arc::clone(&self.split), view: Some(Arc::new(view)) })
    }

    /// For a view, where each of its samples stands in the whole split.
    pub fn selection(&self) -> Option<&[u64]> {
        self.view.as_ref().map(|view| view.positions.as_slice())
    }

    /// The index that describes a sample, its position there, and its shard.
    #[doc(hidden)]
    pub fn entry(&self, index: usize) -> Result<(&SegmentIndex, u64, &Shard)> {
        let position = self.position(index)?;
        let (segment, within) = self.split.index(position);
        Ok((segment, within, &self.split.shards[self.split.shard_of(position)]))
    }

    /// A sample's key, from the index file alone.
    pub fn key(&self, index: usize) -> Result<String> {
        let (segment, within) = self.split.index(self.position(index)?);
        segment.key(within)
    }

    /// The path below the source of a sample's image, if it came from a file.
    pub fn source_path(&self, index: usize) -> Result<Option<Vec<u8>>> {
        self.split.source_path(self.position(index)?)
    }

    /// The names of the fields that are some sample's image, and those of all others, from the index file alone.
    #[doc(hidden)]
    pub fn field_names(&self) -> Result<[Vec<String>; 2]> {
        let (mut kinds, mut names, mut found) =
            (HashSet::new(), Vec::new(), [BTreeSet::new(), BTreeSet::new()]);
        for index in 0..self.len() {
            let (segment, within, _) = self.entry(index)?;
            segment.field_names(within, &mut names)?;
            if !kinds.contains(&names) && kinds.insert(names.clone()) {
                let fields = segment.fields(within)?;
                let image = shardpack_format::image_field(fields.iter().map(|(name, _)| name.as_str()));
                fields
                    .into_iter()
                    .enumerate()
                    .for_each(|(at, (name, _))| _ = found[usize::from(Some(at) != image)].insert(name));
            }
        }
        Ok(found.map(Vec::from_iter))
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
        Ok(self.view.as_ref().map_or(index as u64, |view| view.positions[index]))
    }

    fn missing(&self, key: &str) -> Error {
        let scope = if self.view.is_some() { "this view of " } else { "" };
        let error =
            Error::new(ErrorKind::NotFound, format!("{scope}the split {} has no key {key:?}", self.split()));
        // People give a file's path, where the key lacks the split's folder and the extension.
        let below = key.split_once('/').map_or(key, |(_, rest)| rest);
        let guesses = [key, below].map(|path| [path, path.rsplit_once('.').map_or(path, |(stem, _)| stem)]);
        let exists = |guess: &&str| *guess != key && matches!(self.split.find(guess), Ok(Some(_)));
        match guesses.into_iter().flatten().find(exists) {
            Some(guess) => error.remedy(format!("did you mean {guess:?}?")),
            None => error,
        }
        .at(self.catalog().store().to_string())
    }
}

/// One request, for one or more samples; see [`Dataset::reads`].
pub struct Read {
    split: Arc<Split>,
    span: Span,
    indices: Arc<[usize]>,
}

impl Read {
    /// How much it asks for.
    pub fn bytes(&self) -> u64 {
        self.span.bytes()
    }

    /// Makes the request. Each sample comes with its place among the indices that were asked for.
    pub fn run(self) -> impl Iterator<Item = (usize, Result<Sample>)> {
        let Self { split, span, indices } = self;
        let sample = move |(slot, place, extent): (usize, _, Result<_>), split: &Arc<Split>| {
            (slot, extent.map(|extent| Sample::new(split, &place, indices[slot], extent)))
        };
        split.read_span(span).map(move |fetched| sample(fetched, &split))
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
        sorted.get(at).copied().filter(|&index| self.positions[index] == position)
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
        fields.field("store", self.catalog().store()).field("split", &self.split()).field("len", &self.len());
        fields.finish()
    }
}
