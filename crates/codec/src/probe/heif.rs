//! AVIF and HEIC, which share a container: items with properties, of which one is the image.
//!
//! Pillow gives an AVIF as it is coded, with its rotation as an EXIF orientation. `pillow-heif`
//! gives a HEIC cropped and upright.

use super::Info;
use super::boxes::Boxes;
use super::byte_order::ByteOrder::Big;
use crate::{Error, Format};

/// What precedes the content of a box that has a version and flags.
const VERSION_BYTES: usize = 4;
/// The EXIF orientation for each number of quarter turns anticlockwise: with no mirror, with top
/// and bottom exchanged afterwards, and with left and right.
const ORIENTATIONS: [[u8; 3]; 4] = [[1, 4, 2], [8, 5, 7], [3, 2, 4], [6, 7, 5]];

/// The first box lists brands of four letters.
pub(super) fn format_of(bytes: &[u8]) -> Option<Format> {
    let (length, rest) = bytes.split_first_chunk()?;
    let brand_count = (u32::from_be_bytes(*length) as usize).saturating_sub(8) / 4;
    let brands = rest
        .strip_prefix(b"ftyp")?
        .chunks_exact(4)
        .take(brand_count);
    let has = |names: &[&[u8]]| brands.clone().any(|brand| names.contains(&brand));
    if has(&[b"avif", b"avis"]) {
        Some(Format::Avif)
    } else if has(&[b"heic", b"heix", b"hevc", b"mif1", b"msf1"]) {
        Some(Format::Heic)
    } else {
        None
    }
}

pub(super) fn probe(bytes: &[u8], format: Format) -> Result<Info, Error> {
    let file = Boxes::of_file(format, bytes)?;
    let meta = file
        .body(b"meta")
        .and_then(|body| body.get(VERSION_BYTES..));
    let meta = Boxes::within(meta.ok_or(Error::cut_header(format))?);
    if file.body(b"mdat").or(meta.body(b"idat")).is_none() {
        return Err(Error::cut(format, "it ends before its pixel data"));
    }
    let image = primary_image(&meta, format);
    let no_size = Error::damaged(format, "no property gives its size");
    let ([width, height], orientation) = image.ok_or(no_size)?;
    Info::new(format, width, height, Some(orientation))
}

/// Its width and height, and its orientation.
fn primary_image(meta: &Boxes, format: Format) -> Option<([u32; 2], u8)> {
    let primary = meta.body(b"pitm")?;
    let id_bytes = if *primary.first()? == 0 { 2 } else { 4 };
    let id = Big.uint(primary, VERSION_BYTES, id_bytes)?;
    let item_properties = Boxes::within(meta.body(b"iprp")?);
    let properties = Boxes::within(item_properties.body(b"ipco")?);
    let mut tables = item_properties.filter(|(kind, _)| *kind == b"ipma");
    let numbers = tables.find_map(|(_, table)| property_numbers(table, id))?;

    let is_applied = format == Format::Heic;
    let mut size = None;
    let mut turns = 0;
    let mut mirror = 0;
    // They count from 1, and 0 is none.
    for position in numbers.filter_map(|number| number.checked_sub(1)) {
        match properties.clone().nth(position)? {
            (b"ispe", body) => size = size.or(Some([Big.u32(body, 4)?, Big.u32(body, 8)?])),
            (b"clap", body) if is_applied => size = Some([fraction(body, 0)?, fraction(body, 8)?]),
            (b"irot", [angle, ..]) if is_applied && angle % 2 == 1 => size.as_mut()?.reverse(),
            (b"irot", [angle, ..]) if !is_applied => turns = usize::from(angle & 3),
            (b"imir", [axis, ..]) if !is_applied => mirror = 1 + usize::from(axis & 1),
            _ => {}
        }
    }
    Some((size?, ORIENTATIONS[turns][mirror]))
}

/// The properties that a table gives an item.
fn property_numbers(table: &[u8], id: u64) -> Option<impl Iterator<Item = usize>> {
    let &[version, _, _, flags, _, _, _, _, ref entries @ ..] = table else {
        return None;
    };
    let id_bytes = if version == 0 { 2 } else { 4 };
    // The highest bit says whether the property is essential.
    let (number_bytes, mask) = if flags & 1 == 0 {
        (1, 0x7F)
    } else {
        (2, 0x7FFF)
    };
    let mut rest = entries;
    loop {
        let item = Big.uint(rest.split_off(..id_bytes)?, 0, id_bytes)?;
        let count = usize::from(*rest.split_off_first()?);
        let numbers = rest.split_off(..count * number_bytes)?;
        if item == id {
            let number = move |at| Big.uint(numbers, at * number_bytes, number_bytes);
            return Some(
                (0..count)
                    .filter_map(number)
                    .map(move |it| it as usize & mask),
            );
        }
    }
}

/// A numerator over a denominator, rounded.
fn fraction(body: &[u8], at: usize) -> Option<u32> {
    let numerator = Big.uint(body, at, 4)?;
    let denominator = Big.uint(body, at + 4, 4)?;
    let rounded = (numerator + denominator / 2).checked_div(denominator)?;
    rounded.try_into().ok()
}
