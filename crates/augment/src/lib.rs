//! Runs a training recipe on one sample: from the bytes of an image and its masks to augmented
//! arrays.
//!
//! It draws first and renders afterwards. `recipe` holds the steps as users state them. `plan`
//! turns them, a seed and an image's size into operations with every random choice made. `render`
//! carries those out on pixels, `mask` on masks, and `instances` on the masks of objects, whose
//! boxes and keypoints move with the plan. `mixing` has the steps that work on a whole batch.
//!
//! Most kernels are plain loops that the compiler makes both twins of. `unsafe` is confined to the
//! modules named `avx2`.
//!
//! ```
//! use shardpack_augment::{ArrayData, Program, Settings, Transform};
//!
//! let flip = Transform::RandomHorizontalFlip { p: 1.0 };
//! let recipe = [flip, Transform::RandomInvert { p: 1.0 }];
//! let program = Program::new(&recipe, Settings::default())?;
//! let views = program.run_to_arrays(b"P5 2 1 255\n\x00\x05", &[], 0)?;
//! assert_eq!(views[0].image.data, ArrayData::U8(vec![250, 250, 250, 255, 255, 255]));
//! # Ok::<(), shardpack_augment::Error>(())
//! ```

mod array;
mod cache;
mod error;
mod host;
mod instances;
mod mask;
mod mixing;
mod outline;
mod plan;
mod program;
mod random;
mod raw_values;
mod recipe;
mod render;
mod run;
mod sample;
#[cfg(test)]
mod tests;
mod timing;
mod view_state;

pub use array::{Array, ArrayData, Dtype, Form, Outline, Pixels, Shape};
pub use cache::{Cache, Decoded};
pub use error::Error;
pub use half::f16;
pub use host::{Frame, Host, HostError, NoHost, Opaque, Outcome, Request, Response};
pub use mask::decode_upright_values;
pub use mixing::{BatchProgram, BatchStep, Mixer, MixingJob, Pairing};
pub use plan::Applied;
pub use program::Program;
pub use recipe::{AutoAugmentPolicy, Extension, PaddingMode, Size, Transform};
pub use render::Rendered;
pub use sample::{Input, Settings, View};
pub use timing::Times;
