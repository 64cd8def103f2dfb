//! COCO's run lengths: their text, and the ways between them and pixels.
//!
//! A *position* counts pixels down each column from the left, as the runs do.

use std::ops::Range;

use crate::object::Rle;

/// In the text, each character holds five bits of a number, lowest first, and a flag.
const FIRST_CHARACTER: u8 = b'0';
const DIGIT_BITS: u32 = 5;
const DIGIT_MASK: i64 = 0x1f;
const SIGN_BIT: i64 = 0x10;
const HAS_MORE_BIT: i64 = 0x20;
/// Enough for the difference of any two counts.
const MAX_BITS: u32 = 35;
/// From this count on, the text has its difference from the count two before it.
const FIRST_DIFFERENCE: usize = 3;

/// A stretch of ones within one column.
struct Stroke {
    column: usize,
    rows: Range<usize>,
}

pub(crate) fn pixels([height, width]: [u32; 2]) -> u64 {
    u64::from(height) * u64::from(width)
}

impl Rle {
    /// Fails unless the counts cover the mask exactly.
    pub(crate) fn checked(size: [u32; 2], counts: Vec<u32>) -> Result<Self, String> {
        let expected = pixels(size);
        if expected > u32::MAX.into() {
            return Err(format!("its mask of {expected} pixels is too large"));
        }
        let total: u64 = counts.iter().copied().map(u64::from).sum();
        if total != expected {
            return Err(format!(
                "its run lengths add up to {total} pixels, but its mask has {expected}"
            ));
        }
        Ok(Self { size, counts })
    }

    /// The union of stretches of positions, which are sorted by their starts.
    pub(crate) fn from_ones(size: [u32; 2], ones: &[Range<u64>]) -> Self {
        let mut counts: Vec<u32> = Vec::with_capacity(2 * ones.len() + 1);
        let mut end = 0;
        for run in ones {
            if run.is_empty() || run.end <= end {
                continue;
            }
            match counts.last_mut() {
                Some(last) if run.start <= end => *last += (run.end - end) as u32,
                _ => counts.extend([(run.start - end) as u32, (run.end - run.start) as u32]),
            }
            end = run.end;
        }
        if end < pixels(size) {
            counts.push((pixels(size) - end) as u32);
        }
        Self { size, counts }
    }

    /// The mask that has a one wherever `is_set` says so of a row and a column.
    pub(crate) fn from_pixels(size: [u32; 2], is_set: impl Fn(usize, usize) -> bool) -> Self {
        let mut counts = Vec::new();
        let mut count = 0;
        for column in 0..size[1] as usize {
            for row in 0..size[0] as usize {
                let counts_ones = counts.len() % 2 == 1;
                if is_set(row, column) != counts_ones {
                    counts.push(count);
                    count = 0;
                }
                count += 1;
            }
        }
        counts.push(count);
        Self { size, counts }
    }

    /// Column by column, each from the top. Counts past the mask's end are passed over.
    fn strokes(&self) -> Vec<Stroke> {
        let height = u64::from(self.size[0]);
        let mut strokes = Vec::with_capacity(self.counts.len() / 2);
        let mut position = 0;
        for pair in self.counts.chunks_exact(2) {
            position += u64::from(pair[0]);
            let end = (position + u64::from(pair[1])).min(pixels(self.size));
            while position < end {
                let top = position % height;
                let length = (end - position).min(height - top);
                strokes.push(Stroke {
                    column: (position / height) as usize,
                    rows: top as usize..(top + length) as usize,
                });
                position += length;
            }
        }
        strokes
    }

    /// Draws it into the rows of an image of its size, which must hold zeros.
    pub fn draw(&self, bitmap: &mut [u8]) {
        let [height, width] = self.size.map(|length| length as usize);
        let strokes = self.strokes();
        let (Some(first), Some(last)) = (strokes.first(), strokes.last()) else {
            return;
        };
        let columns = first.column..last.column + 1;

        // Writing down a column touches a new cache line for each pixel. So only the ends of each
        // stroke are marked, and each row then takes over the one above it.
        let mut top = height;
        let mut bottom = 0;
        for Stroke { column, rows } in &strokes {
            bitmap[rows.start * width + column] ^= 1;
            if rows.end < height {
                bitmap[rows.end * width + column] ^= 1;
            }
            top = top.min(rows.start);
            bottom = bottom.max(rows.end);
        }
        for row in top + 1..height.min(bottom + 1) {
            let (above, current) = bitmap[(row - 1) * width..].split_at_mut(width);
            let above = &above[columns.clone()];
            for (pixel, pixel_above) in current[columns.clone()].iter_mut().zip(above) {
                *pixel ^= pixel_above;
            }
        }
    }

    /// The left, top, right and bottom of its ones, or zeros if it has none.
    pub(crate) fn bounds(&self) -> [f64; 4] {
        let height = u64::from(self.size[0]);
        let mut bounds = [u64::MAX, u64::MAX, 0, 0];
        let mut end = 0;
        for pair in self.counts.chunks_exact(2) {
            let first = end + u64::from(pair[0]);
            end = first + u64::from(pair[1]);
            if first == end {
                continue;
            }
            let last = end - 1;
            let is_one_column = first / height == last / height;
            let (top, bottom) = if is_one_column {
                (first % height, last % height + 1)
            } else {
                (0, height)
            };
            bounds[0] = bounds[0].min(first / height);
            bounds[1] = bounds[1].min(top);
            bounds[2] = last / height + 1;
            bounds[3] = bounds[3].max(bottom);
        }
        if bounds[2] == 0 {
            return [0.0; 4];
        }
        bounds.map(|edge| edge as f64)
    }

    /// At another size, where each pixel takes the value of the old one under its centre.
    pub(crate) fn resized(&self, size: [u32; 2]) -> Self {
        // The first new row or column whose centre lies in this old one, or after it.
        let first_from = |axis: usize, old: usize| {
            let from = u64::from(self.size[axis]);
            let twice_the_edge = 2 * old as u64 * u64::from(size[axis]);
            twice_the_edge.saturating_sub(from).div_ceil(2 * from)
        };
        let mut ones = Vec::new();
        for strokes in self.strokes().chunk_by(|a, b| a.column == b.column) {
            let old_column = strokes[0].column;
            for column in first_from(1, old_column)..first_from(1, old_column + 1) {
                let top = column * u64::from(size[0]);
                for Stroke { rows, .. } in strokes {
                    ones.push(top + first_from(0, rows.start)..top + first_from(0, rows.end));
                }
            }
        }
        Self::from_ones(size, &ones)
    }
}

/// The counts in COCO's compressed text, or `None` if it is not such a text.
pub(crate) fn decompress(text: &str) -> Option<Vec<u32>> {
    let mut counts: Vec<u32> = Vec::with_capacity(text.len());
    let mut number = 0;
    let mut bits = 0;
    for character in text.bytes() {
        let digit = i64::from(character.checked_sub(FIRST_CHARACTER)?);
        if digit > (HAS_MORE_BIT | DIGIT_MASK) || bits >= MAX_BITS {
            return None;
        }
        number |= (digit & DIGIT_MASK) << bits;
        bits += DIGIT_BITS;
        if digit & HAS_MORE_BIT != 0 {
            continue;
        }
        if digit & SIGN_BIT != 0 {
            number -= 1 << bits;
        }
        if counts.len() >= FIRST_DIFFERENCE {
            number += i64::from(counts[counts.len() - 2]);
        }
        counts.push(number.try_into().ok()?);
        number = 0;
        bits = 0;
    }
    (bits == 0).then_some(counts)
}

/// The inverse of [`decompress`].
pub(crate) fn compress(counts: &[u32]) -> String {
    let mut text = String::new();
    for (at, &count) in counts.iter().enumerate() {
        let mut rest = i64::from(count);
        if at >= FIRST_DIFFERENCE {
            rest -= i64::from(counts[at - 2]);
        }
        loop {
            let digit = rest & DIGIT_MASK;
            rest >>= DIGIT_BITS;
            let implied_rest = if digit & SIGN_BIT == 0 { 0 } else { -1 };
            if rest == implied_rest {
                text.push(char::from(FIRST_CHARACTER + digit as u8));
                break;
            }
            text.push(char::from(FIRST_CHARACTER + (digit | HAS_MORE_BIT) as u8));
        }
    }
    text
}
