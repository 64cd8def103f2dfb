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
    let directory = Directory::first(bytes).ok_or(CUT_TAGS)?;
    if !directory.is_whole {
        return Err(CUT_TAGS);
    }
    let (offsets, lengths) = if let Some(offsets) = directory.get(TILE_OFFSETS) {
        (offsets, directory.get(TILE_LENGTHS))
    } else if let Some(offsets) = directory.get(STRIP_OFFSETS) {
        (offsets, directory.get(STRIP_LENGTHS))
    } else {
        return Err(Error::damaged(Tiff, "it has neither strips nor tiles"));
    };

    // Many writers put the tags' values last, so a cut can take those and leave the pixel data.
    let for_decoding = [BITS_PER_SAMPLE, PALETTE, SAMPLE_FORMAT, JPEG_TABLES];
    let is_cut = |tag| directory.get(tag).is_some_and(Values::is_cut);
    if offsets.is_cut()
        || lengths.is_some_and(Values::is_cut)
        || for_decoding.into_iter().any(is_cut)
    {
        return Err(CUT_TAGS);
    }
    // Some writers leave out the lengths. Each piece must then at least begin.
    let stated_lengths = lengths.into_iter().flat_map(Values::iter);
    let pieces = offsets
        .iter()
        .zip(stated_lengths.chain(std::iter::repeat(1)));
    let ends = pieces.map(|(offset, length)| offset.saturating_add(length));
    let end = ends
        .max()
        .ok_or(Error::damaged(Tiff, "it has no pixel data"))?;
    require_length(Tiff, bytes, end)?;

    let size = directory.number(WIDTH).zip(directory.number(HEIGHT));
    let (width, height) = size.ok_or(Error::damaged(Tiff, "no tags give its size"))?;
    let bits = directory.number(BITS_PER_SAMPLE).unwrap_or(1);
    Ok(Info::new(Tiff, width, height, directory.orientation())?.with_bits(bits))
}
