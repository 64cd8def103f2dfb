//! The steps that work on a whole batch: MixUp (Zhang and others, 2018) and CutMix (Yun and others,
//! 2019).

mod apply;
mod draw;

pub use apply::MixingJob;
pub use draw::{Mixer, Pairing};

use crate::recipe::{Compiler, Node};
use crate::{Error, Transform};

/// A checked list of steps for a batch.
#[derive(Clone, Debug)]
pub struct BatchProgram(Node);

/// A step that a batch gets.
#[derive(Clone, Debug)]
pub struct BatchStep<'a> {
    /// Its place among the steps, not counting containers.
    pub place: usize,
    /// For its random choices.
    pub seed: u64,
    /// `None` if the host is to run it.
    pub mixer: Option<Mixer<'a>>,
}

impl BatchProgram {
    /// Makes a program that applies `transforms` in order.
    ///
    /// # Errors
    ///
    /// Gives [`Error::BadStep`] for an argument that is out of range, or a step that works on
    /// single images.
    pub fn new(transforms: &[Transform]) -> Result<Self, Error> {
        let root = Compiler::default().part(transforms)?;
        let is_for_a_batch = |step: &Transform| step.mixes_a_batch() || step.is_hosted();
        if let Some(step) = root.steps().into_iter().find(|step| !is_for_a_batch(step)) {
            return Err(step.error("it works on one image at a time, so give it in transform"));
        }
        Ok(Self(root))
    }

    /// Each step that it may choose, by its place, or `None` for one of the host.
    pub fn mixers(&self) -> Vec<Option<Mixer<'_>>> {
        self.0.steps().into_iter().map(Mixer::new).collect()
    }

    /// The steps for the batch with this seed, in their order.
    pub fn choose(&self, seed: u64) -> Vec<BatchStep<'_>> {
        let mut chosen = Vec::new();
        self.0.choose(seed, &mut chosen);
        let steps = chosen.iter().map(|step| BatchStep {
            place: step.place,
            seed: step.seed,
            mixer: Mixer::new(step.transform),
        });
        steps.collect()
    }
}
