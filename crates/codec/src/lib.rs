//! Probes, decodes and encodes images, told apart by their bytes alone.
//!
//! [`probe`] finds the format, size and orientation, and notices files that were cut short, without
//! decoding a pixel. It is cheap enough to run on every file that is packed.
//!
//! ```
//! use shardpack_codec::{Format, probe};
//!
//! let info = probe(b"P5 2 1 255\n\x00\xff")?;
//! assert_eq!((info.format, info.width, info.height), (Format::Pgm, 2, 1));
//!
//! let error = probe(b"<!DOCTYPE html><title>404</title>").unwrap_err();
//! assert_eq!(error.to_string(), "not an image: it looks like an HTML page");
//! # Ok::<(), shardpack_codec::Error>(())
//! ```
//!
//! With the `decode` feature, which is on by default, `decode` gives the pixels that Pillow does,
//! and a `Decoder` gives only an area of them. A `Rewrite` shrinks and re-encodes images and masks
//! as they are packed. What no decoder here reads goes to the `fallback`, if the program has set
//! one, and [`observe`] tells of damage that was got past.
//!
//! `unsafe` is confined to the modules named `avx2` and `avx512`. Each of their kernels has a
//! portable twin.

#[cfg(all(feature = "decode", target_arch = "x86_64"))]
mod avx2;
#[cfg(all(feature = "decode", target_arch = "x86_64"))]
mod avx512;
#[cfg(feature = "decode")]
mod decode;
mod error;
mod format;
mod jpeg;
#[cfg(feature = "decode")]
mod kernel_set;
#[cfg(feature = "decode")]
pub mod memory;
mod notes;
#[cfg(feature = "decode")]
mod planes;
mod probe;
#[cfg(feature = "decode")]
pub mod resize;
#[cfg(feature = "decode")]
mod rewrite;
#[cfg(feature = "decode")]
pub mod simd;
#[cfg(all(test, feature = "decode"))]
mod tests;

pub use error::Error;
pub use format::Format;
pub use notes::{Notes, observe};
pub use probe::{Info, probe};
#[cfg(feature = "decode")]
pub use {
    decode::{
        Decoder, EntryPoints, Image, Mode, Orientation, Source, ValueData, Values, check, decode,
        decode_values, fallback, find_entry_points,
    },
    planes::{Area, Planes, PlanesView, luma},
    resize::Interpolation,
    rewrite::{Rewrite, Tiling, preview, tile_jpeg},
};

/// The most pixels that an image may have, as stored or after any transform. Pillow has the same
/// limit.
pub const MAX_PIXELS: u64 = 178_956_970;
