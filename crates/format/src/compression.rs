//! Each extent as a zstd frame of its own, so that one read still gives one sample.

use std::cell::RefCell;

use serde::{Deserialize, Serialize};
use zstd::bulk::{Compressor, Decompressor};

use crate::{Error, limits};

/// zstd's default, at which compressing keeps up with a disk.
const LEVEL: i32 = 3;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> =
        RefCell::new(Compressor::new(LEVEL).expect("the level is valid"));
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

/// How a shard's samples are compressed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Compression {
    /// They are stored as they are.
    #[default]
    None,
    /// Each extent is one zstd frame, and so is the trailer.
    Zstd,
}

impl Compression {
    /// Turns the bytes from `start` on into what is stored of them.
    pub fn compress(self, bytes: &mut Vec<u8>, start: usize) {
        if self == Self::None {
            return;
        }
        let frame = COMPRESSOR
            .with_borrow_mut(|compressor| compressor.compress(&bytes[start..]))
            .expect("the frame has room for any input");
        bytes.splice(start.., frame);
    }

    /// The bytes that an extent stands for, or `None` if those are the extent's own.
    #[inline]
    pub fn decompress(self, extent: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        match self {
            Self::None => Ok(None),
            Self::Zstd => decompress_frame(extent).map(Some),
        }
    }

    /// The size that [`Self::decompress`] gives, if it gives anything.
    #[inline]
    pub fn plain_bytes(self, extent: &[u8]) -> Option<u64> {
        match self {
            Self::None => None,
            Self::Zstd => frame_content_bytes(extent),
        }
    }

    /// What follows the format in a shard's name.
    pub fn suffix(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Zstd => ".zst",
        }
    }
}

fn decompress_frame(frame: &[u8]) -> Result<Vec<u8>, Error> {
    let malformed = || Error::malformed("a zstd frame is malformed or too large");
    let capacity = frame_content_bytes(frame).ok_or_else(malformed)? as usize;
    DECOMPRESSOR
        .with_borrow_mut(|decompressor| decompressor.decompress(frame, capacity))
        .map_err(|_| malformed())
}

/// The size that a frame's header gives, if it gives one within the limit.
fn frame_content_bytes(frame: &[u8]) -> Option<u64> {
    match zstd::zstd_safe::get_frame_content_size(frame) {
        Ok(Some(bytes)) if bytes <= limits::EXTENT_BYTES => Some(bytes),
        _ => None,
    }
}
