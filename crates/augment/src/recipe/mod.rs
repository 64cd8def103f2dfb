//! The steps as users state them, the rules for their arguments, and the containers that choose
//! among them.

mod checks;
mod extension;
mod padding;
mod properties;
mod transform;
mod tree;
mod validate;

pub use extension::Extension;
pub(crate) use extension::{
    Erasure, Magnitude, MixupMode, Rounding, SizeJitter, TimmMixup, TimmOperation,
    TimmOperationKind,
};
pub use padding::PaddingMode;
pub(crate) use properties::per_channel;
pub use transform::{AutoAugmentPolicy, Size, Transform};
pub(crate) use tree::{Chosen, Compiler, Node};
