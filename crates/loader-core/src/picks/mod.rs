//! The first stage: which samples a rank gets in a step, whatever the kind of epoch, and the seeds
//! of their transforms. `format-spec/order.md` specifies it.

mod buckets;
mod even_steps;
mod feed;
mod interleaved;
mod pick;
mod schedule;
mod source;
mod weights;

use std::ops::Range;
use std::sync::Arc;

use shardpack_format::content_hash;
use shardpack_reader_core::{Dataset, DatasetExt};
use shardpack_runtime::{Error, ErrorExt, Result};

use self::buckets::{Batching, BucketSteps, Buckets};
use self::even_steps::EvenSteps;
pub(crate) use self::feed::Feed;
use self::interleaved::Interleaved;
use self::pick::{DRAWS, SUBSTITUTES, TRANSFORMS};
pub(crate) use self::pick::{Pick, Step};
pub(crate) use self::schedule::{Schedule, Steps};
use self::source::Source;
use self::weights::Weights;
use crate::extras::{Extras, SamplerKind};
use crate::mix::Mix;
use crate::options::{Options, Ranks};
use crate::order::{ShuffleSizes, epoch_key, hash, scale, share};

/// A shuffle keeps runs of about this many bytes together, so that one request reads each.
const BLOCK_BYTES: u64 = 8 << 20;
/// It mixes the samples of this many bytes of blocks at a time. A mix shares them out.
const WINDOW_BYTES: u64 = 512 << 20;

/// What all epochs of one loader have in common.
pub(crate) struct Picker {
    sources: Vec<Arc<Source>>,
    kind: Kind,
    samples: u64,
    seed: u64,
}

enum Kind {
    /// Each sample of one dataset once.
    Plain,
    Weighted(Weights),
    Mixed(Interleaved),
    Bucketed(Arc<Buckets>),
    Given(SamplerKind),
}

/// A position in an epoch.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Point {
    pub(crate) epoch: u64,
    pub(crate) position: u64,
    /// With buckets, the samples in a whole step of the pass that came here. The order depends on
    /// it.
    pub(crate) step_samples: Option<u64>,
}

impl Point {
    pub(crate) fn start_of(epoch: u64) -> Self {
        Self {
            epoch,
            ..Self::default()
        }
    }
}

impl Kind {
    fn new(mix: &Mix, options: &Options, extras: &Extras) -> Result<Self> {
        let asked = [
            ("a mix", mix.counts().is_some()),
            ("weights", options.weights.is_some()),
            ("buckets", !extras.buckets.is_empty()),
            ("a sampler", extras.sampler.is_some()),
        ];
        let mut names = asked.iter().filter(|(_, is_asked)| *is_asked);
        if let (Some((first, _)), Some((second, _))) = (names.next(), names.next()) {
            let cause = format!("{first} and {second} both choose the order of an epoch");
            return Err(Error::usage(cause).remedy("give one of them"));
        }
        let dataset = &mix.datasets()[0];
        Ok(if let Some(counts) = mix.counts() {
            Self::Mixed(Interleaved::new(counts, options.seed))
        } else if let Some(weights) = &options.weights {
            Self::Weighted(Weights::new(weights, dataset.len())?)
        } else if let Some(kind) = extras.sampler {
            Self::Given(kind)
        } else if extras.buckets.is_empty() {
            Self::Plain
        } else {
            Self::Bucketed(Arc::new(Buckets::new(
                &extras.buckets,
                dataset,
                options.exif,
            )?))
        })
    }
}

impl Picker {
    pub(crate) fn new(mix: &Mix, options: &Options, extras: &Extras) -> Result<Self> {
        let mut sources = Vec::new();
        for (number, dataset) in mix.datasets().iter().enumerate() {
            let mut block_bytes = extras.block_bytes.unwrap_or(BLOCK_BYTES);
            let mut window_bytes = extras.window_bytes.unwrap_or(WINDOW_BYTES);
            if let Some(counts) = mix.counts() {
                window_bytes = scale(window_bytes, counts[number], mix.samples());
                block_bytes = block_bytes.min(window_bytes);
            }
            let dataset = dataset.clone();
            let source = Source::new(number, dataset, options.shuffle, block_bytes, window_bytes);
            sources.push(Arc::new(source));
        }
        Ok(Self {
            sources,
            kind: Kind::new(mix, options, extras)?,
            samples: mix.samples(),
            seed: options.seed,
        })
    }

    /// The length of an epoch.
    pub(crate) fn samples(&self) -> u64 {
        self.samples
    }

    pub(crate) fn dataset(&self, source: usize) -> &Dataset {
        &self.sources[source].dataset
    }

    /// Those of the first dataset.
    pub(crate) fn shuffle_sizes(&self) -> ShuffleSizes {
        self.sources[0].sizes
    }

    /// What a position must be saved with; see [`Point::step_samples`].
    pub(crate) fn step_samples(&self, batch_size: usize, ranks: Ranks) -> Option<u64> {
        let step_samples = (batch_size as u64).saturating_mul(ranks.world_size);
        matches!(self.kind, Kind::Bucketed(_)).then_some(step_samples)
    }

    /// The steps from a point to its epoch's end. Fails if these ranks cannot share them.
    pub(crate) fn schedule(
        &self,
        start: Point,
        batch_size: usize,
        ranks: Ranks,
        drop_last: bool,
    ) -> Result<Schedule> {
        let key = epoch_key(self.seed, start.epoch);
        let position = start.position;
        if let (Some(saved), Some(own)) = (start.step_samples, self.step_samples(batch_size, ranks))
            && saved != own
        {
            let cause = format!(
                "with buckets, resuming needs the same batch_size × ranks, \
                 which is {saved} in the state and {own} here"
            );
            return Err(
                Error::usage(cause).remedy("make them equal, or begin an epoch with set_epoch")
            );
        }
        let batch_size = batch_size as u64;
        match &self.kind {
            Kind::Given(kind) => Ok(Schedule::Fed(Feed::new(*kind, key, position, ranks))),
            Kind::Bucketed(buckets) => {
                let batching = Batching {
                    batch_size,
                    ranks,
                    drop_last,
                };
                BucketSteps::new(buckets, &self.sources[0], key, position, batching)
                    .map(Schedule::Bucketed)
            }
            _ => EvenSteps::new(
                self.samples,
                position,
                batch_size,
                ranks.world_size,
                drop_last,
            )
            .map(Schedule::Even),
        }
    }

    /// A step of up to so many samples near a point, for a look at them. A sampler is not asked.
    pub(crate) fn preview_step(&self, start: Point, samples: usize) -> Result<Step> {
        let count = self.samples.min(samples as u64);
        if count == 0 {
            return Err(Error::usage("there are no samples to show"));
        }
        if let Kind::Bucketed(_) = self.kind
            && let Schedule::Bucketed(mut steps) = self.schedule(
                Point::start_of(start.epoch),
                samples,
                Ranks::default(),
                false,
            )?
            && let Some(step) = steps.next()
        {
            return Ok(step);
        }
        let first = start.position.min(self.samples - count);
        Ok(Step::from(first..first + count))
    }

    /// One rank's batch of a step.
    pub(crate) fn batch(&self, epoch: u64, step: Step, ranks: Ranks) -> Vec<Pick> {
        if let Some(picks) = step.picks {
            return picks;
        }
        let key = epoch_key(self.seed, epoch);
        let Range { start, end } = step.positions;
        let own = share(end - start, ranks.rank, ranks.world_size);
        match &self.kind {
            Kind::Mixed(mix) => mix.batch(&self.sources, epoch, start..end, ranks),
            Kind::Weighted(weights) => {
                // A sample that is drawn twice is transformed in two ways.
                let draw = |position| Pick {
                    source: 0,
                    index: weights.draw(hash(hash(key, DRAWS), position)),
                    seed: hash(hash(key, TRANSFORMS), position),
                    group_end: 0,
                };
                (start + own.start..start + own.end).map(draw).collect()
            }
            Kind::Plain | Kind::Bucketed(_) | Kind::Given(_) => {
                let source = &self.sources[0];
                let turns = source.turns(key, start..end);
                let mut picks = Vec::with_capacity((own.end - own.start) as usize);
                for turn in &turns[own.start as usize..own.end as usize] {
                    let group_end = source.group_end(turn.offset, ranks.world_size);
                    picks.push(source.pick(key, turn, group_end));
                }
                picks
            }
        }
    }

    /// How many samples an epoch has taken from a source before a position.
    pub(crate) fn taken_before(&self, source: usize, position: u64) -> u64 {
        match &self.kind {
            Kind::Mixed(mix) => mix.draws_before(source, position),
            _ => position,
        }
    }

    /// What must be held at once, on all ranks together, for reads to be large.
    pub(crate) fn held_bytes(&self) -> u64 {
        match self.kind {
            Kind::Weighted(_) | Kind::Given(_) => 0,
            _ => self.sources.iter().map(|source| source.held_bytes()).sum(),
        }
    }

    /// The sample to try in place of a bad one, from the same dataset.
    pub(crate) fn substitute(&self, bad: Pick, attempt: u64) -> Pick {
        let seed = hash(hash(bad.seed, SUBSTITUTES), attempt);
        let index = match &self.kind {
            Kind::Weighted(weights) => weights.draw(seed),
            _ => {
                let samples = self.sources[bad.source].samples();
                let distance = 1 + seed % (samples - 1).max(1);
                ((bad.index as u64 + distance) % samples) as usize
            }
        };
        Pick { index, seed, ..bad }
    }

    /// A hash of the weights, if there are any.
    pub(crate) fn weights_digest(&self) -> Option<String> {
        let Kind::Weighted(weights) = &self.kind else {
            return None;
        };
        Some(digest(
            weights.running_sums().iter().map(|sum| sum.to_bits()),
        ))
    }

    /// Names a kind of order that version 1 did not have, with a hash of what it depends on.
    pub(crate) fn order_name(&self) -> Option<String> {
        match &self.kind {
            Kind::Plain | Kind::Weighted(_) => None,
            Kind::Mixed(mix) => {
                let datasets = self.sources.iter().map(|source| identify(&source.dataset));
                let words = datasets.chain(mix.counts().iter().copied());
                Some(format!("mix {}", digest(words)))
            }
            Kind::Bucketed(buckets) => Some(format!("buckets {}", digest(buckets.words()))),
            Kind::Given(SamplerKind::Samples) => Some("sampler".into()),
            Kind::Given(SamplerKind::Batches) => Some("batch_sampler".into()),
        }
    }

    /// Whether the host gives the indices, so that an epoch may have any length.
    pub(crate) fn is_fed(&self) -> bool {
        matches!(self.kind, Kind::Given(_))
    }
}

/// A hash of the view, if the dataset is one.
pub(crate) fn selection_digest(dataset: &Dataset) -> Option<String> {
    Some(digest(dataset.selection()?.iter().copied()))
}

fn identify(dataset: &Dataset) -> u64 {
    let selection = selection_digest(dataset).unwrap_or_default();
    let identity = [dataset.fingerprint(), dataset.split(), &selection].join("/");
    content_hash(identity.as_bytes()) as u64
}

fn digest(words: impl Iterator<Item = u64>) -> String {
    let bytes: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
    format!("{:016x}", content_hash(&bytes) as u64)
}
