//! What the Python bindings need of the loader, to run steps of their own. None of it is promised.

use std::sync::Arc;

use shardpack_augment::{Outline, Transform};
use shardpack_runtime::Result;

pub use crate::draft::{Draft, DraftImages, DraftView, Host, WorkTimes};
use crate::loader::Loader;
use crate::options::{Options, Ranks};
use crate::pass::Batches;
use crate::pipeline;
pub use crate::program::augment;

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
    /// As [`Loader::iter`], with a host that runs the steps that are not native.
    fn iter_with<H: Host>(&self, host: H) -> Result<Batches<H::Batch>>;

    /// One batch of the next pass's first samples. The loader stays where it is, and counts
    /// nothing.
    fn peek<H: Host>(&self, samples: usize, host: H) -> Result<H::Batch>;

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

impl LoaderExt for Loader {
    fn iter_with<H: Host>(&self, host: H) -> Result<Batches<H::Batch>> {
        Batches::start(Arc::clone(&self.0), host)
    }

    fn peek<H: Host>(&self, samples: usize, host: H) -> Result<H::Batch> {
        pipeline::peek(Arc::clone(&self.0), samples, host)
    }

    fn batches_per_epoch(&self) -> Result<u64> {
        let ranks = self.0.cursor().ranks;
        Ok(self.0.steps(0, ranks)?.count)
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

/// Sets the sizes of a shuffle's blocks and of its window, so that small datasets can test it.
pub fn set_shuffle_bytes(
    options: &mut Options,
    block_bytes: Option<u64>,
    window_bytes: Option<u64>,
) {
    options.block_bytes = block_bytes.unwrap_or(options.block_bytes);
    options.window_bytes = window_bytes.unwrap_or(options.window_bytes);
}
