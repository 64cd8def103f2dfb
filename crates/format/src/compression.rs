//! Each extent as a zstd frame of its own, so that one read still gives one sample.

use std::cell::RefCell;

use serde::{Deserialize, Serialize};
use zstd::bulk::{Compressor, Decompressor};

use crate::{Error, limits};

/// zstd's default, at which compressing keeps up with a disk.
const LEVEL: i32 = 3;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::new(Compressor::new(LEVEL).expect("the level is valid"));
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
        if self == Self::Zstd {
            let frame =
                COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(&bytes[start..]));
            bytes.splice(start.., frame.expect("the frame has room for any input"));
        }
    }

    /// The bytes that an extent stands for, or `None` if those are the extent's own.
    #[inline]
    pub fn decompress(self, extent: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        if self == Self::None {
            return Ok(None);
        }
        let plain = self.plain_bytes(extent).and_then(|bytes| {
            DECOMPRESSOR
                .with_borrow_mut(|decompressor| decompressor.decompress(extent, bytes as usize))
                .ok()
        });
        plain
            .map(Some)
            .ok_or_else(|| Error::malformed("a zstd frame is malformed or too large"))
    }

    /// The size that [`Self::decompress`] gives, if it gives anything.
    #[inline]
    pub fn plain_bytes(self, extent: &[u8]) -> Option<u64> {
        if self == Self::None {
            return None;
        }
        let bytes = zstd::zstd_safe::get_frame_content_size(extent)
            .ok()
            .flatten();
        bytes.filter(|&bytes| bytes <= limits::EXTENT_BYTES)
    }

    /// What follows the format in a shard's name.
    pub fn suffix(self) -> &'static str {
        if self == Self::Zstd { ".zst" } else { "" }
    }
}
