//! What lies outside an image.

use serde::Deserialize;

/// Where the pixels of a border come from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum PaddingMode {
    /// The fill.
    #[default]
    Constant,
    /// The last pixel, repeated: `a a | a b c`.
    Edge,
    /// A mirror on the last pixel: `c b | a b c`.
    Reflect,
    /// A mirror on the edge: `b a | a b c`.
    Symmetric,
}
