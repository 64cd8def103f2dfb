//! Compressed files, inflated into a [`Scratch`].

use std::io::{BufRead, Read};

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use shardpack_runtime::{Error, ErrorExt, Progress, Result};

use crate::{Scratch, Stream, errors};

/// A file may hold this many times its own size, and [`FREE_BYTES`] more. Images hardly shrink.
const MAX_EXPANSION: u64 = 200;
const FREE_BYTES: u64 = 256 << 20;
const STEP_BYTES: u64 = 1 << 20;

/// A way in which a whole file is compressed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Deflation {
    /// gzip.
    Gzip,
    /// zlib.
    Zlib,
    /// Zstandard.
    Zstd,
}

impl Deflation {
    /// That of a file that begins so.
    pub fn of(start: &[u8]) -> Option<Self> {
        match *start {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0x78, second, ..] if u16::from_be_bytes([0x78, second]).is_multiple_of(31) => {
                Some(Self::Zlib)
            }
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Self::Zstd),
            _ => None,
        }
    }

    /// Fails if a file of `bytes` that is said to hold `inflated_bytes` is past the limit.
    pub fn check_expansion(bytes: u64, inflated_bytes: u64) -> Result<()> {
        let max_bytes = bytes
            .saturating_mul(MAX_EXPANSION)
            .saturating_add(FREE_BYTES);
        if inflated_bytes > max_bytes {
            let cause =
                format!("it expands to more than the limit of {MAX_EXPANSION} times its size");
            return Err(Error::data(cause).remedy("extract it first"));
        }
        Ok(())
    }

    /// Writes what a stream of `bytes` holds to the scratch, and returns its size.
    pub fn inflate(
        self,
        stream: Stream,
        bytes: u64,
        scratch: &mut Scratch,
        progress: &dyn Progress,
    ) -> Result<u64> {
        let counted = Counted { stream, progress };
        let mut decoder: Box<dyn Read> = match self {
            Self::Gzip => Box::new(MultiGzDecoder::new(counted)),
            Self::Zlib => Box::new(ZlibDecoder::new(counted)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(counted)?),
        };
        let mut buffer = Vec::new();
        loop {
            buffer.clear();
            let read = decoder.by_ref().take(STEP_BYTES).read_to_end(&mut buffer);
            let read = read.map_err(|error| {
                errors::parser_error(error, "archive").remedy("download or make it again")
            })?;
            let total = scratch.write(&buffer)?;
            Self::check_expansion(bytes, total)?;
            if read == 0 {
                return Ok(total);
            }
        }
    }
}

/// Reports the compressed bytes as they are read.
struct Counted<'a> {
    stream: Stream,
    progress: &'a dyn Progress,
}

impl Read for Counted<'_> {
    fn read(&mut self, out: &mut [u8]) -> std::io::Result<usize> {
        let read = self.stream.read(out)?;
        self.progress.advance(read as u64);
        Ok(read)
    }
}

impl BufRead for Counted<'_> {
    fn fill_buf(&mut self) -> std::io::Result<&[u8]> {
        self.stream.fill_buf()
    }

    fn consume(&mut self, bytes: usize) {
        self.progress.advance(bytes as u64);
        self.stream.consume(bytes);
    }
}
