//! The native half of `shardpack.Loader`.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::PyIterator;
use serde::Deserialize;
use shardpack_augment::{Dtype, Times, Transform};
use shardpack_codec::Mode;
use shardpack_loader_core::hosting::{BatchesExt, Extras, LoaderExt, WorkTimes};
use shardpack_loader_core::{Batches, OnError, Options, Ranks, Shuffle, State, hosting};
use shardpack_runtime::{Error, ErrorExt, parse_size};

use crate::batch::Batch;
use crate::dataset::Dataset;
use crate::error::raise;
use crate::host::{Finished, Host};
use crate::indices;
use crate::mix::Mix;
use crate::program::parse;
use crate::warning::detach;

#[derive(Deserialize)]
struct Settings {
    batch_size: usize,
    masks: Vec<String>,
    mask_fill: u16,
    shuffle: Shuffle,
    seed: u64,
    drop_last: bool,
    threads: Option<usize>,
    on_error: OnError,
    grey: bool,
    /// A loader that an earlier release has pickled lacks it.
    #[serde(default)]
    floats: bool,
    exif: bool,
    target: Option<String>,
    channels_first: bool,
    pixel_cache: Option<u64>,
}

impl From<Settings> for Options {
    fn from(settings: Settings) -> Self {
        let mut options = Self::new(settings.batch_size);
        options.masks = settings.masks;
        options.mask_fill = settings.mask_fill;
        options.shuffle = settings.shuffle;
        options.seed = settings.seed;
        options.drop_last = settings.drop_last;
        options.threads = settings.threads;
        options.on_error = settings.on_error;
        options.mode = match (settings.floats, settings.grey) {
            (true, _) => Mode::Float,
            (_, true) => Mode::Grey,
            _ => Mode::Rgb,
        };
        options.exif = settings.exif;
        options.channels_first = settings.channels_first;
        options.target = settings.target;
        options.pixel_cache = settings.pixel_cache;
        options
    }
}

/// What a loader reads.
#[derive(FromPyObject)]
enum Data<'py> {
    One(Bound<'py, Dataset>),
    Several(Bound<'py, Mix>),
}

fn checked_ranks((rank, world_size): (u32, u32)) -> PyResult<Ranks> {
    Ranks::new(rank, world_size).map_err(raise)
}

/// The bytes in a size such as "20GB". `name` is the argument that gave it.
#[pyfunction]
pub(crate) fn size_in_bytes(name: &str, size: &str) -> PyResult<u64> {
    parse_size(size).map_err(|error| raise(error.at(name)))
}

/// The height and width, the channels and the type.
type Outline = (Option<[u32; 2]>, Option<usize>, Option<&'static str>);

/// What `shardpack.Loader` drives.
#[pyclass(frozen, module = "shardpack._native")]
pub(crate) struct Loader {
    inner: shardpack_loader_core::Loader,
    /// That in which a sampler's indices count.
    dataset: shardpack_reader_core::Dataset,
}

#[pymethods]
impl Loader {
    #[new]
    fn new(
        py: Python<'_>,
        data: Data<'_>,
        settings: &str,
        transforms: &str,
        weights: Option<PyReadonlyArray1<'_, f64>>,
        ranks: (u32, u32),
    ) -> PyResult<Self> {
        let mut options = Options::from(parse::<Settings>(settings)?);
        (options.transform, options.batch_transform) = parse(transforms)?;
        options.weights = weights.map(|weights| weights.as_array().to_vec());
        options.ranks = checked_ranks(ranks)?;
        let extras: Extras = parse(settings)?;
        let mix = match data {
            Data::One(dataset) => dataset.get().inner.clone().into(),
            Data::Several(mix) => mix.get().inner.clone(),
        };
        let dataset = hosting::Mix::datasets(&mix)[0].clone();
        let inner = detach(py, || {
            shardpack_loader_core::Loader::with_extras(mix, options, extras)
        })?;
        Ok(Self {
            inner: inner.map_err(raise)?,
            dataset,
        })
    }

    fn set_transforms(&self, py: Python<'_>, transforms: &str) -> PyResult<()> {
        let (transform, batch_transform): (Option<Vec<Transform>>, Vec<Transform>) =
            parse(transforms)?;
        py.detach(|| {
            self.inner
                .set_transforms(transform.as_deref(), &batch_transform)
        })
        .map_err(raise)
    }

    /// `sampler` yields the indices of each batch, for a loader that is fed.
    fn start(&self, host: Bound<'_, PyAny>, sampler: Option<Py<PyIterator>>) -> PyResult<Pass> {
        let batches = self.inner.iter_with(Host::new(host)?).map_err(raise)?;
        Ok(Pass {
            batches: Mutex::new(batches),
            sampler,
            dataset: self.dataset.clone(),
        })
    }

    fn next_start(&self) -> (u64, u64) {
        self.inner.next_start()
    }

    fn check_resumable(&self, state: &str) -> PyResult<()> {
        let state = State::from_json(state).map_err(raise)?;
        self.inner.check_resumable(&state).map_err(raise)
    }

    fn peek(
        &self,
        py: Python<'_>,
        samples: usize,
        stacks: bool,
        host: Bound<'_, PyAny>,
    ) -> PyResult<Batch> {
        let host = Host::new(host)?;
        let finished = detach(py, || self.inner.peek(samples, stacks, host))?;
        finished.map_err(raise)?.into_batch(py)
    }

    fn batches(&self) -> PyResult<u64> {
        self.inner.len().map_err(raise)
    }

    fn batches_per_epoch(&self) -> PyResult<u64> {
        self.inner.batches_per_epoch().map_err(raise)
    }

    fn set_epoch(&self, epoch: u64) {
        self.inner.set_epoch(epoch);
    }

    fn set_ranks(&self, ranks: (u32, u32)) -> PyResult<()> {
        self.inner.set_ranks(checked_ranks(ranks)?);
        Ok(())
    }

    fn state(&self) -> String {
        self.inner.state().to_json()
    }

    fn load_state(&self, state: &str) -> PyResult<()> {
        let state = State::from_json(state).map_err(raise)?;
        self.inner.load_state(&state).map_err(raise)
    }

    fn stats(&self) -> String {
        serde_json::json!(self.inner.stats()).to_string()
    }

    /// The threads' seconds: on decoding, on Pillow's part of that and on writing, on each step for
    /// a sample, and on each native one for a batch.
    fn times(&self) -> ([f64; 3], Vec<f64>, Vec<f64>) {
        let WorkTimes {
            sample_steps,
            batch_steps,
        } = self.inner.times();
        let seconds = |times: &Times| times.steps.iter().map(Duration::as_secs_f64).collect();
        let decoding = sample_steps.decoding.as_secs_f64();
        let writing = sample_steps.writing.as_secs_f64();
        (
            [decoding, sample_steps.fallback.as_secs_f64(), writing],
            seconds(&sample_steps),
            seconds(&batch_steps),
        )
    }

    fn expects_pillow(&self, py: Python<'_>) -> PyResult<bool> {
        detach(py, || hosting::expects_fallback(&self.dataset))?.map_err(raise)
    }

    /// What is known beforehand of each view, and whether there is a list of them.
    fn outlines(&self) -> (Vec<Outline>, bool) {
        let outlines = self.inner.outlines();
        let views = outlines
            .views
            .iter()
            .map(|view| (view.size, view.channels, view.dtype.map(Dtype::name)));
        (views.collect(), outlines.has_views)
    }

    fn mixed_classes(&self) -> Option<usize> {
        self.inner.outlines().mixed_classes
    }
}

#[pyclass(module = "shardpack._native")]
struct Pass {
    batches: Mutex<Batches<Finished>>,
    sampler: Option<Py<PyIterator>>,
    dataset: shardpack_reader_core::Dataset,
}

#[pymethods]
impl Pass {
    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__(&mut self, py: Python<'_>) -> PyResult<Option<Batch>> {
        let batches = self
            .batches
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner);
        while batches.needs_indices() {
            let next = self
                .sampler
                .as_ref()
                .and_then(|sampler| sampler.bind(py).clone().next());
            let indices = next.map(|items| batch_indices(&self.dataset, &items?));
            batches.feed(indices.transpose()?.as_deref());
        }
        let finished = detach(py, || batches.next())?.transpose().map_err(raise)?;
        finished.map(|batch| batch.into_batch(py)).transpose()
    }
}

fn batch_indices(
    dataset: &shardpack_reader_core::Dataset,
    items: &Bound<'_, PyAny>,
) -> PyResult<Vec<usize>> {
    let indices = indices::many(dataset, items).inspect_err(|error| {
        // An exception that takes no note is still the one to raise.
        let _ = error.add_note(items.py(), "in a batch that the loader's sampler gave");
    })?;
    if indices.is_empty() {
        let error = Error::usage("batch_sampler has given an empty batch");
        return Err(raise(error.remedy("make it leave those out")));
    }
    Ok(indices)
}
