//! PNG. Setting up the library costs more than decoding a thumbnail, so small 8-bit grey and RGB
//! files take a path that allocates nothing. It hands anything odd to the library, which words the
//! error.

mod library;

use zlib_rs::{Inflate, InflateFlush, Status};

pub(super) use self::library::{decode, samples};
use crate::Info;
use crate::planes::{Area, Planes, grow};

/// Past this size the library's faster filters make up for its set-up.
const MAX_FILTERED_BYTES: usize = 16 << 10;
/// The inflater's fast loop runs only while there is room for the longest match.
const INFLATE_SLACK_BYTES: usize = 320;

/// The most memory that the library's result takes for a pixel, while it is converted.
pub(super) fn bytes_per_pixel(bytes: &[u8]) -> usize {
    // The depth and the colour type in IHDR.
    match bytes.get(24..26) {
        Some([..8, _]) => 3,
        Some([8, 0 | 3]) => 1,
        Some([8, 4]) => 2,
        Some([8, 2]) => 3,
        Some([8, _] | [_, 0]) => 4,
        _ => 12,
    }
}

/// The decoder for small files, with the state that it reuses.
#[derive(Default)]
pub(super) struct SmallDecoder {
    inflate: Option<Inflate>,
    filtered: Vec<u8>,
}

impl SmallDecoder {
    /// Decodes `area` into `out`, or gives `None` if the file is of another kind or at fault.
    pub fn read(&mut self, bytes: &[u8], info: &Info, area: &Area, out: &mut Planes) -> Option<()> {
        // The depth, colour type, compression, filtering and interlacing in IHDR.
        let channels = match bytes.get(24..29)? {
            [8, 0, 0, 0, 0] => 1,
            [8, 2, 0, 0, 0] => 3,
            _ => return None,
        };
        let height = info.height as usize;
        let width = info.width as usize;
        let line_bytes = 1 + width * channels;
        if line_bytes * height > MAX_FILTERED_BYTES {
            return None;
        }
        self.inflate(bytes, line_bytes * height)?;
        out.reshape(channels, area[0].end, width);
        let lines = self.filtered.chunks_exact_mut(line_bytes).take(area[0].end);
        if channels == 1 {
            unfilter::<1>(lines, out)?;
        } else {
            unfilter::<3>(lines, out)?;
        }
        out.crop(area);
        Some(())
    }

    fn inflate(&mut self, bytes: &[u8], length: usize) -> Option<()> {
        grow(&mut self.filtered, length + INFLATE_SLACK_BYTES);
        let inflate = self.inflate.get_or_insert_with(|| Inflate::new(true, 15));
        inflate.reset(true);
        let mut rest = bytes.get(8..)?;
        loop {
            let body_bytes = u32::from_be_bytes(*rest.split_off(..4)?.first_chunk()?) as usize;
            let chunk = rest.split_off(..body_bytes.checked_add(4)?)?;
            let crc = rest.split_off(..4)?;
            let (kind, body) = chunk.split_at(4);
            // A lower-case first letter marks a chunk that the pixels do not depend on.
            if kind[0].is_ascii_lowercase() {
                continue;
            }
            if crc != crc32fast::hash(chunk).to_be_bytes() || (kind != b"IHDR" && kind != b"IDAT") {
                return None;
            }
            if kind == b"IDAT" {
                let unfilled = inflate.total_out() as usize..length + INFLATE_SLACK_BYTES;
                let out = self.filtered.get_mut(unfilled)?;
                let status = inflate.decompress(body, out, InflateFlush::Finish).ok()?;
                if status == Status::StreamEnd {
                    return (inflate.total_out() == length as u64).then_some(());
                }
            }
        }
    }
}

fn unfilter<'a, const CHANNELS: usize>(
    lines: impl Iterator<Item = &'a mut [u8]>,
    out: &mut Planes,
) -> Option<()> {
    static ZEROS: [u8; MAX_FILTERED_BYTES] = [0; _];
    let mut above = ZEROS.as_chunks::<CHANNELS>().0;
    for (y, line) in lines.enumerate() {
        let (filter, row) = line.split_first_mut()?;
        let row = row.as_chunks_mut().0;
        match filter {
            0 => {}
            1 => add_prediction(row, above, |left, _, _| left),
            2 => add_prediction(row, above, |_, up, _| up),
            3 => add_prediction(row, above, |left, up, _| left.midpoint(up)),
            4 => add_prediction(row, above, paeth),
            _ => return None,
        }
        for plane in 0..CHANNELS {
            for (to, pixel) in out.row_mut(plane, y).iter_mut().zip(&*row) {
                *to = pixel[plane];
            }
        }
        above = row;
    }
    Some(())
}

fn add_prediction<const CHANNELS: usize>(
    row: &mut [[u8; CHANNELS]],
    above: &[[u8; CHANNELS]],
    predict: impl Fn(u8, u8, u8) -> u8,
) {
    let mut left = [0; CHANNELS];
    let mut corner = [0; CHANNELS];
    for (pixel, up) in row.iter_mut().zip(above) {
        for at in 0..CHANNELS {
            left[at] = pixel[at].wrapping_add(predict(left[at], up[at], corner[at]));
        }
        *pixel = left;
        corner = *up;
    }
}

/// Paeth's predictor, rearranged around one threshold so that it needs no branch.
#[inline(always)]
fn paeth(left: u8, up: u8, corner: u8) -> u8 {
    use std::hint::select_unpredictable as select;
    let left = i32::from(left);
    let up = i32::from(up);
    let corner = i32::from(corner);
    let threshold = 3 * corner - up - left;
    let low = left.min(up);
    let high = left.max(up);
    let low_or_corner = select(high <= threshold, low, corner);
    select(threshold <= low, high, low_or_corner) as u8
}
