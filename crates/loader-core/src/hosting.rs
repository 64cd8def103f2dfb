//! What the Python bindings need of the loader, to run steps of their own. None of it is promised.

use std::sync::Arc;

use shardpack_augment::{Outline, Transform};
use shardpack_codec::Format;
use shardpack_reader_core::{Dataset, DatasetExt};
use shardpack_runtime::Result;

pub use crate::columns::fields::{FieldDecoder, FieldValue, decode_image_field, is_image_field};
pub use crate::columns::images::Image;
pub use crate::columns::views::{DraftImages, DraftView};
pub use crate::draft::{Draft, Host, WorkTimes};
pub use crate::extras::{Extras, ObjectParts, SamplerKind, Stacking};
pub use crate::freeing::free_in_background;
use crate::loader::Loader;
pub use crate::mix::{Classes, Mix};
use crate::options::{Options, Ranks};
use crate::pass::Batches;
use crate::picks::Point;
use crate::pipeline;
pub use crate::program::{Wanted, augment};
use crate::shared::Shared;
use crate::state::State;
pub use crate::stats::CLIPPED;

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
pub trait LoaderExt: Sized {
    /// As [`Loader::new`], for a mix and with more options.
    fn with_extras(mix: Mix, options: Options, extras: Extras) -> Result<Self>;

    /// The epoch of the next pass, and the position at which it starts.
    fn next_start(&self) -> (u64, u64);

    /// Fails if the ranks that the loader now has could not go on from a state.
    fn check_resumable(&self, state: &State) -> Result<()>;

    /// As [`Loader::iter`], with a host that runs the steps that are not native.
    fn iter_with<H: Host>(&self, host: H) -> Result<Batches<H::Batch>>;

    /// One batch of the next pass's first samples. The loader stays where it is, and counts
    /// nothing.
    ///
    /// With `stacks`, images that would be a list are padded.
    fn peek<H: Host>(&self, samples: usize, stacks: bool, host: H) -> Result<H::Batch>;

    /// How many batches a whole epoch has on each rank.
    fn batches_per_epoch(&self) -> Result<u64>;

    /// Changes the share that later passes take.
    fn set_ranks(&self, ranks: Ranks);

    /// Changes the steps of later passes, and starts the times anew.
    fn set_transforms(
        &self,
        transform: Option<&[Transform]>,
        batch_transform: &[Transform],
    ) -> Result<()>;

    /// What is known of the next pass's batches.
    fn outlines(&self) -> Outlines;

    /// The time that went into the batches handed out so far.
    fn times(&self) -> WorkTimes;
}

/// Whether a few samples, spread over the dataset, show a format that only the fallback decodes.
pub fn expects_fallback(dataset: &Dataset) -> Result<bool> {
    const MAX_SAMPLES: usize = 64;
    let count = dataset.len().min(MAX_SAMPLES);
    for number in 0..count {
        let (segment, within, _) = dataset.entry(number * dataset.len() / count)?;
        let format = Format::from_extension(segment.image(within)?.format());
        if format.is_some_and(|format| !format.is_native()) {
            return Ok(true);
        }
    }
    Ok(false)
}

impl LoaderExt for Loader {
    fn with_extras(mix: Mix, options: Options, extras: Extras) -> Result<Self> {
        let shared = Shared::new(mix, options, extras)?;
        Ok(Self(Arc::new(shared), Arc::default()))
    }

    fn next_start(&self) -> (u64, u64) {
        let next = self.0.cursor().next;
        (next.epoch, next.position)
    }

    fn check_resumable(&self, state: &State) -> Result<()> {
        self.0.start.check_compatible(state, &self.0.picker)?;
        let ranks = self.0.cursor().ranks;
        self.0.schedule(state.point(), ranks).map(drop)
    }

    fn iter_with<H: Host>(&self, host: H) -> Result<Batches<H::Batch>> {
        Batches::start(Arc::clone(&self.0), Arc::clone(&self.1), host)
    }

    fn peek<H: Host>(&self, samples: usize, stacks: bool, host: H) -> Result<H::Batch> {
        let stacking = match self.0.extras.stacking {
            Stacking::List if stacks => Stacking::PadTo(1),
            own => own,
        };
        pipeline::peek(Arc::clone(&self.0), samples, stacking, host)
    }

    fn batches_per_epoch(&self) -> Result<u64> {
        let ranks = self.0.cursor().ranks;
        Ok(self.0.schedule(Point::default(), ranks)?.len())
    }

    fn set_ranks(&self, ranks: Ranks) {
        self.0.cursor().ranks = ranks;
    }

    fn set_transforms(
        &self,
        transform: Option<&[Transform]>,
        batch_transform: &[Transform],
    ) -> Result<()> {
        self.0.set_transforms(transform, batch_transform)
    }

    fn outlines(&self) -> Outlines {
        let assembler = Arc::clone(&self.0.cursor().assembler);
        let recipe = assembler.program.recipe.as_ref();
        Outlines {
            views: recipe.map_or_else(Vec::new, |recipe| recipe.outlines().to_vec()),
            has_views: recipe.is_some_and(|recipe| recipe.has_views()),
            mixed_classes: assembler.batch_steps.classes,
        }
    }

    fn times(&self) -> WorkTimes {
        self.0.cursor().times.clone()
    }
}

/// What a host asks of a pass whose indices come from its sampler.
pub trait BatchesExt {
    /// Whether the pass must be fed before its next batch is asked for.
    fn needs_indices(&self) -> bool;

    /// Gives it the indices of one more batch, which must not be empty, or `None` after the last.
    fn feed(&mut self, indices: Option<&[usize]>);
}

impl<T> BatchesExt for Batches<T> {
    fn needs_indices(&self) -> bool {
        self.is_feed_behind()
    }

    fn feed(&mut self, indices: Option<&[usize]>) {
        self.feed_with(indices);
    }
}
