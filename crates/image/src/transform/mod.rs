//! torchvision's transforms, applied while decoding.
//!
//! `geometry` turns transforms and a seed into a plan, with no pixels involved. `render` works back through the
//! plan to the part of the source that matters, then forward through `resize`. `write` flips, normalises and lays
//! out the result in one pass. `mask` carries out the same plan on masks, and `smooth` resizes whole images.

mod geometry;
mod mask;
mod pipeline;
mod random;
mod render;
mod resize;
mod smooth;
mod spec;
mod weights;
mod write;

pub use geometry::Applied;
pub(crate) use mask::resize_mask;
pub use pipeline::{Pipeline, Settings, decode_upright_values};
pub(crate) use smooth::{decode_resized, resize_levels};
pub use spec::{Interpolation, Size, Transform};
pub use write::Pixels;
