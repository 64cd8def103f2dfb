//! Steps that are not native. The program that hosts a recipe runs them, as the Python bindings do
//! for callables.

use std::any::Any;
use std::sync::Arc;

use shardpack_codec::Values;
use shardpack_objects::Objects;

use crate::{Array, Form};

/// What a host's step has failed with. It reaches the caller as it is.
pub type HostError = Arc<dyn std::error::Error + Send + Sync>;

/// Something that only the host understands.
pub type Opaque = Box<dyn Any + Send + Sync>;

/// Runs the steps that are [`crate::Extension::Hosted`]. It is called from many threads at once.
pub trait Host: Sync {
    /// Runs one step on one image.
    fn run_step(&self, request: Request) -> Result<Response, HostError>;

    /// Whether the step at this place is given objects. Otherwise they stay where they are.
    fn takes_objects(&self, _step: usize) -> bool {
        false
    }
}

/// A step for a [`Host`] to run.
pub struct Request {
    /// Its place among the recipe's steps, not counting containers.
    pub step: usize,
    /// For any random choices.
    pub seed: u64,
    /// The image so far.
    pub frame: Frame,
    /// Its masks.
    pub masks: Vec<Values>,
    /// Its objects, if it has any and the step takes them.
    pub objects: Option<Objects>,
}

/// What a [`Host`] has made of a [`Request`].
pub struct Response {
    /// The image after the step.
    pub image: Outcome<Frame>,
    /// Its masks.
    pub masks: Vec<Values>,
    /// Its objects, if the request had them, with bitmaps if those had.
    pub objects: Option<Objects>,
}

/// An image between two steps.
#[derive(Clone, Debug)]
pub struct Frame {
    /// Its values.
    pub array: Array,
    /// The kind of object that it is, or is to become.
    pub form: Form,
}

/// What a step, or a whole recipe, ends in.
#[derive(Debug)]
pub enum Outcome<T> {
    /// An image.
    Image(T),
    /// Whatever else the host has made, such as a list of crops. No native step can take that, so
    /// the host must have run all that follow itself.
    Other(Opaque),
}

/// The host of a recipe that is all native.
pub struct NoHost;

impl Host for NoHost {
    fn run_step(&self, request: Request) -> Result<Response, HostError> {
        let cause = format!(
            "step {} is not native, and nothing is here to run it",
            request.step
        );
        Err(Arc::new(std::io::Error::other(cause)))
    }
}
