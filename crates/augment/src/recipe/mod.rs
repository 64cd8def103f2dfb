//! The steps as users state them, the rules for their arguments, and the containers that choose
//! among them.

mod checks;
mod extension;
mod outline;
mod properties;
mod transform;
mod tree;
mod validate;

pub use extension::Extension;
pub(crate) use extension::{
    Erasure, Magnitude, MixupMode, Rounding, SizeJitter, TimmMixup, TimmOperation,
    TimmOperationKind,
};
pub use outline::Outline;
pub(crate) use properties::per_channel;
pub use transform::{AutoAugmentPolicy, PaddingMode, Size, Transform};
pub(crate) use tree::{Chosen, Compiler, Node};
