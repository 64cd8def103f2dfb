//! JPEG's syntax, and a reader that gets past damage in just the way that libjpeg does.
//!
//! The decoders that make pixels are strict, which keeps them fast. A file that one of them refuses
//! is read here and written out again as a regular file with the coefficients that libjpeg would
//! have found, and they decode that.

#![cfg_attr(not(feature = "decode"), allow(dead_code))]

pub(crate) mod code;
mod entropy;
mod frame;
mod reader;
pub(crate) mod segments;
mod writer;

use self::reader::{Goal, Reader};
pub(crate) use self::reader::{MAX_SCANS, Survey};

/// Whether the file has one scan, with data for its last block. It then needs no end marker.
pub(crate) fn has_whole_scan(bytes: &[u8]) -> bool {
    let read = Reader::read(bytes, Goal::FindEnd);
    read.is_some_and(|(survey, _)| !survey.is_cut)
}

/// Reads all of a file's codes. `None` if they are not Huffman's, or if libjpeg would give up.
///
/// Codes fall back into step soon after damage, so a scan of the wrong length is often the only
/// sign of it.
pub(crate) fn survey(bytes: &[u8]) -> Option<Survey> {
    Reader::read(bytes, Goal::Survey).map(|(survey, _)| survey)
}

/// As [`survey`], with a regular file of the same pixels. A baseline file stays one.
pub(crate) fn repair(bytes: &[u8]) -> Option<(Survey, Vec<u8>)> {
    Reader::read(bytes, Goal::Repair)
}
