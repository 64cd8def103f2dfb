//! Rewrites a JPEG without loss, with a restart marker every few blocks. A decoder can start at any
//! marker, so it need not read what lies outside a crop.

use libjpeg_turbo_rs::{MarkerCopyMode, TransformOptions, transform_jpeg_with_options};

use crate::decode::{Source, baseline_restart_mcus};
use crate::jpeg::segments::{END_OF_IMAGE, START_OF_SCAN, Segments};
use crate::memory::reserve;
use crate::{Error, Info, Mode, check, decode};

/// A marker costs about 4 bytes, and half a tile is read in vain on each row of a crop.
const TILE_BYTES: usize = 80;
/// libjpeg smooths the blocks of a progressive file unless it has all bits of these first
/// coefficients.
const SMOOTHED_COEFFICIENTS: u64 = (1 << 10) - 1;

/// What [`tile_jpeg`] made of a file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Tiling {
    /// A baseline JPEG with the same pixels and metadata.
    Done(Vec<u8>),
    /// It has tiles already.
    Needless,
    /// It is irregular, or its pixels or metadata would not stay the same.
    Impossible,
}

/// Tiles the JPEG that `info` describes. The result is decoded and compared before it is given.
///
/// # Errors
///
/// Only [`Error::OutOfMemory`], since the result must not depend on the machine.
pub fn tile_jpeg(bytes: &[u8], info: &Info) -> Result<Tiling, Error> {
    match super::catch_panics(info, || try_to_tile(bytes, info)) {
        Err(error @ Error::OutOfMemory { .. }) => Err(error),
        tiling => Ok(tiling.unwrap_or(Tiling::Impossible)),
    }
}

fn try_to_tile(bytes: &[u8], info: &Info) -> Result<Tiling, Error> {
    let Some(parts) = Parts::of(bytes) else {
        return Ok(Tiling::Impossible);
    };
    let [down, across] = parts.mcu_size;
    let row_mcus = info.width.div_ceil(across) as usize;
    let mcus = info.height.div_ceil(down) as usize * row_mcus;
    let tile_mcus = (TILE_BYTES * mcus)
        .div_ceil(parts.image_bytes)
        .min(row_mcus);
    if baseline_restart_mcus(bytes).is_some_and(|found| (1..=2 * tile_mcus).contains(&found)) {
        return Ok(Tiling::Needless);
    }
    if check(bytes)?.is_some() {
        return Ok(Tiling::Impossible);
    }
    let reservation =
        reserve(Source::new(bytes, false)?.bytes_to_decode_whole() + 4 * bytes.len())?;
    let Some(tiled) = with_markers(bytes, parts, tile_mcus) else {
        return Ok(Tiling::Impossible);
    };
    drop(reservation);
    let is_same = decode(&tiled, Mode::Rgb, false)? == decode(bytes, Mode::Rgb, false)?;
    if !is_same {
        return Ok(Tiling::Impossible);
    }
    Ok(Tiling::Done(tiled))
}

fn with_markers(bytes: &[u8], parts: Parts, tile_mcus: usize) -> Option<Vec<u8>> {
    let options = TransformOptions {
        optimize: true,
        restart_interval: tile_mcus.try_into().ok()?,
        copy_markers: MarkerCopyMode::None,
        ..TransformOptions::default()
    };
    parts.around(&transform_jpeg_with_options(bytes, &options).ok()?)
}

/// What a file has besides its tables and pixel data.
struct Parts<'a> {
    /// The start marker, and each application segment and comment.
    metadata: Vec<u8>,
    /// What follows the end marker, such as a phone's video.
    tail: &'a [u8],
    /// The size of the rest.
    image_bytes: usize,
    mcu_size: [u32; 2],
}

fn is_metadata(marker: u8) -> bool {
    matches!(marker, 0xE0..=0xEF | 0xFE)
}

/// How much of a component the scans so far have given.
struct Coverage {
    id: u8,
    /// A bit for each coefficient that has all its bits.
    complete: u64,
}

/// The height and width of an MCU. `components` has an id, a sampling and a table for each.
fn mcu_size_of(components: &[[u8; 3]]) -> [u32; 2] {
    let mut size = [8, 8];
    for &[_, sampling, _] in components {
        size[0] = size[0].max(8 * u32::from(sampling & 15));
        size[1] = size[1].max(8 * u32::from(sampling >> 4));
    }
    size
}

impl<'a> Parts<'a> {
    /// Gives `None` for a file that other decoders would no longer read the same.
    fn of(bytes: &'a [u8]) -> Option<Self> {
        let mut segments = Segments { rest: bytes };
        let mut metadata = vec![0xFF, 0xD8];
        let mut components = Vec::new();
        let mut mcu_size = [8, 8];
        let mut is_progressive = false;
        let mut points_to_tail = false;
        loop {
            match segments.next()? {
                (marker, body) if is_metadata(marker) => {
                    metadata.extend([0xFF, marker]);
                    metadata.extend((body.len() as u16 + 2).to_be_bytes());
                    metadata.extend_from_slice(body);
                    points_to_tail |= marker == 0xE2 && body.starts_with(b"MPF\0");
                }
                (marker @ (0xC0..=0xC2 | 0xC9 | 0xCA), [8, _, _, _, _, count, stated @ ..]) => {
                    is_progressive = marker & 3 == 2;
                    let stated = stated.as_chunks().0;
                    components.extend(
                        stated
                            .iter()
                            .map(|&[id, _, _]| Coverage { id, complete: 0 }),
                    );
                    if *count != 1 {
                        let [height, width] = mcu_size_of(stated);
                        mcu_size = [mcu_size[0].max(height), mcu_size[1].max(width)];
                    }
                }
                (START_OF_SCAN, &[_, ref scanned @ .., first @ ..64, last @ ..64, bits])
                    if bits & 15 == 0 =>
                {
                    let band = u64::MAX << first & u64::MAX >> (63 - last);
                    for component in &mut components {
                        if scanned.iter().step_by(2).any(|&id| id == component.id) {
                            component.complete |= band;
                        }
                    }
                }
                (END_OF_IMAGE, _) => break,
                _ => {}
            }
        }
        let tail = segments.rest;
        let is_partial = |component: &Coverage| !component.complete & SMOOTHED_COEFFICIENTS != 0;
        let is_smoothed = is_progressive && components.iter().any(is_partial);
        // The further pictures of a multi-picture file are found by offsets, which would be wrong.
        let has_more_pictures = points_to_tail && !tail.is_empty();
        if components.is_empty() || is_smoothed || has_more_pictures {
            return None;
        }
        let image_bytes = (bytes.len() - tail.len()).saturating_sub(metadata.len());
        Some(Self {
            metadata,
            tail,
            image_bytes: image_bytes.max(1),
            mcu_size,
        })
    }

    /// A file of these parts, and of all but the metadata of another.
    fn around(self, file: &[u8]) -> Option<Vec<u8>> {
        let mut segments = Segments {
            rest: file.get(2..)?,
        };
        loop {
            let image = segments.rest;
            if !is_metadata(segments.next()?.0) {
                return Some([&self.metadata, image, self.tail].concat());
            }
        }
    }
}
