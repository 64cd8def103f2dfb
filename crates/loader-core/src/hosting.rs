//! What the Python bindings need of the loader, to run steps of their own. None of it is promised.

use std::sync::Arc;

use shardpack_augment::{
    Applied, Frame, HostError, NoHost, Opaque, Outcome, Outline, Request, Times, Transform,
};
use shardpack_codec::Values;
use shardpack_reader_core::Sample;
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::{Batch, Batches, Images, Labels, Loader, Masks, Options, Ranks, View};

pub use crate::program::augment;

/// Runs the steps that are not native, and turns each draft into what a pass hands out. Both happen on the
/// loader's threads.
pub trait Host: shardpack_augment::Host + Send + 'static {
    /// What a pass hands out.
    type Batch: Send + 'static;

    /// Must run the draft's later steps.
    fn finish(&self, draft: Draft) -> Result<Self::Batch>;
}

/// A batch with all that is native done to it.
#[derive(Debug)]
pub struct Draft {
    /// As in [`Batch`].
    pub samples: Vec<Sample>,
    /// As in [`Batch`].
    pub labels: Labels,
    /// None if nothing is decoded, and one for a recipe without views.
    pub views: Vec<DraftView>,
    /// Whether the recipe has views.
    pub has_views: bool,
    /// As in [`Batch`].
    pub substitutions: Vec<String>,
    /// The place and the seed of each batch step that has yet to run.
    pub later_steps: Vec<(usize, u64)>,
    /// What making it took.
    pub times: WorkTimes,
}

/// The columns of one view.
#[derive(Debug)]
pub struct DraftView {
    /// Its images.
    pub images: DraftImages,
    /// Their masks.
    pub masks: Vec<Masks>,
}

/// What the samples of a view have become.
#[derive(Debug)]
pub enum DraftImages {
    /// Images of one shape.
    Stacked(Images),
    /// For each, what the host's last step has made of it, and what the native ones did before.
    Other(Vec<Opaque>, Vec<Applied>),
}

/// The time of the loader's threads.
#[derive(Clone, Debug, Default)]
pub struct WorkTimes {
    /// On single samples.
    pub sample_steps: Times,
    /// On whole batches.
    pub batch_steps: Times,
}

/// What is known of a loader's batches beforehand.
pub struct Outlines {
    /// As [`Draft::views`].
    pub views: Vec<Outline>,
    /// As [`Draft::has_views`].
    pub has_views: bool,
    /// The length of a row of labels, if they are mixed.
    pub mixed_classes: Option<usize>,
}

/// What a host asks of a [`Loader`].
pub trait LoaderExt {
    /// How many batches a whole epoch has on each rank.
    fn batches_per_epoch(&self) -> Result<u64>;

    /// Changes the share that later passes take.
    fn set_ranks(&self, ranks: Ranks);
}

impl LoaderExt for Loader {
    fn batches_per_epoch(&self) -> Result<u64> {
        Ok(self.0.steps(0, self.0.cursor().ranks)?.count)
    }

    fn set_ranks(&self, ranks: Ranks) {
        self.0.cursor().ranks = ranks;
    }
}

/// Sets the sizes of a shuffle's blocks and of its window, so that small datasets can test it.
pub fn set_shuffle_bytes(
    options: &mut Options,
    block_bytes: Option<u64>,
    window_bytes: Option<u64>,
) {
    options.block_bytes = block_bytes.unwrap_or(options.block_bytes);
    options.window_bytes = window_bytes.unwrap_or(options.window_bytes);
}

/// Changes the steps of a loader's later passes, and starts its times anew.
pub fn set_transforms(
    loader: &Loader,
    transform: Option<&[Transform]>,
    batch_transform: &[Transform],
) -> Result<()> {
    loader.0.set_transforms(transform, batch_transform)
}

/// As [`Loader::iter`].
pub fn iter<H: Host>(loader: &Loader, host: H) -> Result<Batches<H::Batch>> {
    Batches::start(Arc::clone(&loader.0), host)
}

/// One batch of the next pass's first samples. The loader stays where it is, and counts nothing.
pub fn peek<H: Host>(loader: &Loader, samples: usize, host: H) -> Result<H::Batch> {
    crate::pass::peek(Arc::clone(&loader.0), samples, host)
}

/// What is known of the next pass's batches.
pub fn outlines(loader: &Loader) -> Outlines {
    let assembler = Arc::clone(&loader.0.cursor().assembler);
    let recipe = assembler.program.recipe.as_ref();
    Outlines {
        views: recipe.map_or_else(Vec::new, |recipe| recipe.outlines().to_vec()),
        has_views: recipe.is_some_and(|recipe| recipe.has_views()),
        mixed_classes: assembler.batch_steps.classes,
    }
}

/// The time that went into the batches handed out so far.
pub fn times(loader: &Loader) -> WorkTimes {
    loader.0.cursor().times.clone()
}

/// The host of a Rust program, all of whose steps are native.
pub(crate) struct Native;

impl shardpack_augment::Host for Native {
    fn run_step(&self, request: Request) -> Result<(Outcome<Frame>, Vec<Values>), HostError> {
        NoHost.run_step(request)
    }
}

impl Host for Native {
    type Batch = Batch;

    fn finish(&self, draft: Draft) -> Result<Batch> {
        let not_native = || Error::usage("a step is not native, and nothing is here to run it");
        if !draft.later_steps.is_empty() {
            return Err(not_native());
        }
        let mut views = Vec::new();
        for DraftView { images, masks } in draft.views {
            let DraftImages::Stacked(images) = images else {
                return Err(not_native());
            };
            views.push(View { images, masks });
        }
        let only = if draft.has_views { None } else { views.pop() };
        let (images, masks) =
            only.map_or((None, Vec::new()), |view| (Some(view.images), view.masks));
        let Draft {
            samples,
            labels,
            substitutions,
            ..
        } = draft;
        Ok(Batch {
            samples,
            labels,
            images,
            masks,
            views,
            substitutions,
        })
    }
}
