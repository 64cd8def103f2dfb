//! The native half of `shardpack.Loader`.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use serde::Deserialize;
use shardpack_augment::{Dtype, Times, Transform};
use shardpack_codec::Mode;
use shardpack_loader_core::hosting::{LoaderExt, WorkTimes};
use shardpack_loader_core::{Batches, OnError, Options, Ranks, Shuffle, State, hosting};

use crate::batch::Batch;
use crate::dataset::Dataset;
use crate::error::raise;
use crate::host::{Finished, Host};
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
    exif: bool,
    target: Option<String>,
    channels_first: bool,
    block_bytes: Option<u64>,
    window_bytes: Option<u64>,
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
        options.mode = if settings.grey { Mode::Grey } else { Mode::Rgb };
        options.exif = settings.exif;
        options.channels_first = settings.channels_first;
        options.target = settings.target;
        hosting::set_shuffle_bytes(&mut options, settings.block_bytes, settings.window_bytes);
        options
    }
}

fn checked_ranks((rank, world_size): (u32, u32)) -> PyResult<Ranks> {
    Ranks::new(rank, world_size).map_err(raise)
}

/// The height and width, the channels and the type.
type Outline = (Option<[u32; 2]>, Option<usize>, Option<&'static str>);

/// What `shardpack.Loader` drives.
#[pyclass(frozen, module = "shardpack._native")]
pub(crate) struct Loader(shardpack_loader_core::Loader);

#[pymethods]
impl Loader {
    #[new]
    fn new(
        py: Python<'_>,
        dataset: &Dataset,
        settings: &str,
        transforms: &str,
        weights: Option<PyReadonlyArray1<'_, f64>>,
        ranks: (u32, u32),
    ) -> PyResult<Self> {
        let mut options = Options::from(parse::<Settings>(settings)?);
        (options.transform, options.batch_transform) = parse(transforms)?;
        options.weights = weights.map(|weights| weights.as_array().to_vec());
        options.ranks = checked_ranks(ranks)?;
        let dataset = dataset.inner.clone();
        let loader = py.detach(|| shardpack_loader_core::Loader::new(dataset, options));
        loader.map(Self).map_err(raise)
    }

    fn set_transforms(&self, py: Python<'_>, transforms: &str) -> PyResult<()> {
        let (transform, batch_transform): (Option<Vec<Transform>>, Vec<Transform>) =
            parse(transforms)?;
        py.detach(|| {
            self.0
                .set_transforms(transform.as_deref(), &batch_transform)
        })
        .map_err(raise)
    }

    fn start(&self, host: Bound<'_, PyAny>) -> PyResult<Pass> {
        let batches = self.0.iter_with(Host::new(host)?).map_err(raise)?;
        Ok(Pass(Mutex::new(batches)))
    }

    fn peek(&self, py: Python<'_>, samples: usize, host: Bound<'_, PyAny>) -> PyResult<Batch> {
        let host = Host::new(host)?;
        let finished = detach(py, || self.0.peek(samples, host))?;
        finished.map_err(raise)?.into_batch(py)
    }

    fn batches(&self) -> PyResult<u64> {
        self.0.len().map_err(raise)
    }

    fn batches_per_epoch(&self) -> PyResult<u64> {
        self.0.batches_per_epoch().map_err(raise)
    }

    fn set_epoch(&self, epoch: u64) {
        self.0.set_epoch(epoch);
    }

    fn set_ranks(&self, ranks: (u32, u32)) -> PyResult<()> {
        self.0.set_ranks(checked_ranks(ranks)?);
        Ok(())
    }

    fn state(&self) -> String {
        self.0.state().to_json()
    }

    fn load_state(&self, state: &str) -> PyResult<()> {
        let state = State::from_json(state).map_err(raise)?;
        self.0.load_state(&state).map_err(raise)
    }

    fn stats(&self) -> String {
        serde_json::json!(self.0.stats()).to_string()
    }

    /// The threads' seconds: on decoding and on writing, on each step for a sample, and on each
    /// native one for a batch.
    fn times(&self) -> ([f64; 2], Vec<f64>, Vec<f64>) {
        let WorkTimes {
            sample_steps,
            batch_steps,
        } = self.0.times();
        let seconds = |times: &Times| times.steps.iter().map(Duration::as_secs_f64).collect();
        let decoding = sample_steps.decoding.as_secs_f64();
        let writing = sample_steps.writing.as_secs_f64();
        (
            [decoding, writing],
            seconds(&sample_steps),
            seconds(&batch_steps),
        )
    }

    /// What is known beforehand of each view, and whether there is a list of them.
    fn outlines(&self) -> (Vec<Outline>, bool) {
        let outlines = self.0.outlines();
        let views = outlines
            .views
            .iter()
            .map(|view| (view.size, view.channels, view.dtype.map(Dtype::name)));
        (views.collect(), outlines.has_views)
    }

    fn mixed_classes(&self) -> Option<usize> {
        self.0.outlines().mixed_classes
    }
}

#[pyclass(module = "shardpack._native")]
struct Pass(Mutex<Batches<Finished>>);

#[pymethods]
impl Pass {
    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__(&mut self, py: Python<'_>) -> PyResult<Option<Batch>> {
        let batches = self.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        let finished = detach(py, || batches.next())?.transpose().map_err(raise)?;
        finished.map(|batch| batch.into_batch(py)).transpose()
    }
}
