//! TIFF and BigTIFF: a directory that points at strips or tiles. Only the first page is examined.

use super::ifd::{Directory, Values};
use super::{Info, require_length};
use crate::{Error, Format::Tiff};

const WIDTH: u16 = 256;
const HEIGHT: u16 = 257;
const BITS_PER_SAMPLE: u16 = 258;
const STRIP_OFFSETS: u16 = 273;
const STRIP_LENGTHS: u16 = 279;
const PALETTE: u16 = 320;
const TILE_OFFSETS: u16 = 324;
const TILE_LENGTHS: u16 = 325;
const SAMPLE_FORMAT: u16 = 339;
const JPEG_TABLES: u16 = 347;

pub(super) fn probe(bytes: &[u8]) -> Result<Info, Error> {
    const CUT_TAGS: Error = Error::cut(Tiff, "its tags lie beyond its end");
    let directory = Directory::first(bytes)
        .filter(|directory| directory.is_whole)
        .ok_or(CUT_TAGS)?;
    let (offsets, lengths) = [(TILE_OFFSETS, TILE_LENGTHS), (STRIP_OFFSETS, STRIP_LENGTHS)]
        .into_iter()
        .find_map(|(offsets, lengths)| Some((directory.get(offsets)?, directory.get(lengths))))
        .ok_or(Error::damaged(Tiff, "it has neither strips nor tiles"))?;

    // Many writers put the tags' values last, so a cut can take those and leave the pixel data.
    let for_decoding =
        [BITS_PER_SAMPLE, PALETTE, SAMPLE_FORMAT, JPEG_TABLES].map(|tag| directory.get(tag));
    if for_decoding
        .into_iter()
        .chain([Some(offsets), lengths])
        .flatten()
        .any(Values::is_cut)
    {
        return Err(CUT_TAGS);
    }
    // Some writers leave out the lengths. Each piece must then at least begin.
    let lengths = lengths
        .into_iter()
        .flat_map(Values::iter)
        .chain(std::iter::repeat(1));
    let end = offsets
        .iter()
        .zip(lengths)
        .map(|(offset, length)| offset.saturating_add(length))
        .max();
    require_length(
        Tiff,
        bytes,
        end.ok_or(Error::damaged(Tiff, "it has no pixel data"))?,
    )?;

    let size = directory.number(WIDTH).zip(directory.number(HEIGHT));
    let (width, height) = size.ok_or(Error::damaged(Tiff, "no tags give its size"))?;
    Info::new(Tiff, width, height, directory.orientation())
}
