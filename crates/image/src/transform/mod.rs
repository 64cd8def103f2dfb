//! torchvision's transforms, applied while decoding.
//!
//! `geometry` turns transforms and a seed into a plan, with no pixels involved. `render` works back through the
//! plan to the part of the source that matters, then forward through `resize`. `write` flips, normalises and lays
//! out the result in one pass.

mod geometry;
mod pipeline;
mod random;
mod render;
mod resize;
mod spec;
mod weights;
mod write;

pub use geometry::Applied;
pub use pipeline::{Pipeline, Settings};
pub use spec::{Interpolation, Size, Transform};
pub use write::Pixels;
