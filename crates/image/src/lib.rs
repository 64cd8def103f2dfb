//! Tells what an image file holds, from its bytes alone.
//!
//! [`probe`] finds the format, size and orientation, and notices files that were cut short, without
//! decoding a pixel. It is cheap enough to run on every file that is packed.
//!
//! ```
//! use shardpack_image::{Format, probe};
//!
//! let info = probe(b"P5 2 1 255\n\x00\xff")?;
//! assert_eq!((info.format, info.width, info.height), (Format::Pgm, 2, 1));
//!
//! let error = probe(b"<!DOCTYPE html><title>404</title>").unwrap_err();
//! assert_eq!(error.to_string(), "not an image: it looks like an HTML page");
//! # Ok::<(), shardpack_image::Error>(())
//! ```

#![forbid(unsafe_code)]

mod error;
mod format;
mod probe;

pub use error::Error;
pub use format::Format;
pub use probe::{Info, probe};
