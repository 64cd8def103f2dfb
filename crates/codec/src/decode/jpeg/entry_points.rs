//! Entry points as the bytes that are kept for an image. `format-spec/entry-points.md` specifies
//! them.

use std::cell::Cell;

use super::intervals::Intervals;
use super::lanes::{EntryPoint, Lanes};

/// More would save little, since they lie where crops tend to start.
const MAX_POINTS_PER_ROW: usize = 4;
/// They take at most a hundredth of their file's size.
const FILE_BYTES_PER_BYTE: usize = 100;
/// A point takes a little under 7.5 bytes.
const FILE_BYTES_PER_POINT: usize = 750;
/// With fewer, they are not worth keeping.
const MIN_POINTS: usize = 8;
const CHECKSUM_BYTES: usize = 4;

/// What a caller keeps of a JPEG's entry points, with which an area is decoded sooner. They never
/// change a pixel.
#[derive(Clone, Copy, Default)]
pub enum EntryPoints<'a> {
    /// It keeps none.
    #[default]
    Unwanted,
    /// It has none yet. If decoding finds any, they are put here.
    Wanted(&'a Cell<Vec<u8>>),
    /// It has these. They are ignored if they are damaged, or were made for another file.
    Known(&'a [u8]),
}

/// Collects entry points while one lane goes through a scan from its start. The default wants none.
#[derive(Default)]
pub(super) struct Finder {
    /// The MCUs at which points are still wanted, the next last.
    wanted: Vec<usize>,
    found: Vec<EntryPoint>,
    /// The farthest that the lane has come.
    reached: EntryPoint,
}

impl Finder {
    /// For a file with these rows and columns of MCUs, and no restart markers.
    pub fn new([rows, columns]: [usize; 2], file: &[u8]) -> Self {
        let count = (file.len() / FILE_BYTES_PER_POINT).min(rows * MAX_POINTS_PER_ROW);
        let mut wanted = Vec::new();
        if count >= MIN_POINTS {
            for row in (0..rows).rev() {
                let in_row = ((row + 1) * count).div_ceil(rows) - (row * count).div_ceil(rows);
                // A random crop's left edge is far more often on the left of an image. So four
                // points lie at 0, 10, 25 and 44% of its width.
                let column = |at: usize| columns * at * (at + in_row) / (3 * in_row * in_row);
                wanted.extend((0..in_row).rev().map(|at| row * columns + column(at)));
            }
            wanted.dedup();
            // The start of the scan needs none.
            wanted.pop();
        }
        Self {
            wanted,
            ..Self::default()
        }
    }

    /// The MCU at which the lane must stop next.
    #[inline(always)]
    pub fn next_mcu(&self) -> usize {
        self.wanted.last().copied().unwrap_or(usize::MAX)
    }

    /// Takes note of where the lane has stopped.
    #[inline(always)]
    pub fn pass(&mut self, point: EntryPoint) {
        self.reached = point;
        if point.mcu == self.next_mcu() {
            self.wanted.pop();
            self.found.push(point);
        }
    }

    /// Goes on through the rest of the scan. Gives the points as bytes, or nothing if it meets
    /// damage.
    pub fn finish(mut self, lanes: &mut Lanes, scan: &Intervals, file: &[u8]) -> Vec<u8> {
        while let Some(&next) = self.wanted.last() {
            let mcus = lanes.capacity().min(next - self.reached.mcu);
            lanes.start(0, self.reached, mcus, 0, false);
            match lanes.read(scan.data(), 1) {
                (_, Ok(point)) if point.bit <= scan.bits(0).end => self.pass(point),
                _ => return Vec::new(),
            }
        }
        encode(&self.found, file)
    }
}

/// Each point is put as its differences from the one before. Those that find no room are left out.
fn encode(points: &[EntryPoint], file: &[u8]) -> Vec<u8> {
    if points.is_empty() {
        return Vec::new();
    }
    let max_bytes = file.len() / FILE_BYTES_PER_BYTE;
    let mut bytes = Vec::with_capacity(8 * points.len());
    let mut last = EntryPoint::default();
    for &point in points {
        let start = bytes.len();
        put_number(&mut bytes, point.mcu - last.mcu);
        put_number(&mut bytes, point.bit - last.bit);
        for (dc, last_dc) in point.dc.into_iter().zip(last.dc) {
            let change = dc.wrapping_sub(last_dc);
            put_number(&mut bytes, usize::from((change << 1 ^ change >> 15) as u16));
        }
        if bytes.len() + CHECKSUM_BYTES > max_bytes {
            bytes.truncate(start);
            break;
        }
        last = point;
    }
    bytes.extend(checksum(file, &bytes));
    bytes
}

/// The points that [`encode`] has given for this file, or `None` for any other bytes.
pub(super) fn decode(bytes: &[u8], file: &[u8]) -> Option<Vec<EntryPoint>> {
    let (mut body, stated) = bytes.split_last_chunk()?;
    if *stated != checksum(file, body) {
        return None;
    }
    let mut points = Vec::with_capacity(body.len() / 5);
    let mut point = EntryPoint::default();
    while !body.is_empty() {
        point.mcu = point.mcu.checked_add(take_number(&mut body)?)?;
        point.bit = point.bit.checked_add(take_number(&mut body)?)?;
        for dc in &mut point.dc {
            let number = u16::try_from(take_number(&mut body)?).ok()?;
            *dc = dc.wrapping_add((number >> 1) as i16 ^ -((number & 1) as i16));
        }
        points.push(point);
    }
    (point.bit / 8 < file.len()).then_some(points)
}

/// It covers the file too, which ties the points to it.
fn checksum(file: &[u8], body: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(file);
    hasher.update(body);
    hasher.finalize().to_le_bytes()
}

/// Seven bits a byte, the lowest first. The high bit says that more follow.
fn put_number(out: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn take_number(bytes: &mut &[u8]) -> Option<usize> {
    let mut number = 0;
    for shift in (0..usize::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= usize::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}
