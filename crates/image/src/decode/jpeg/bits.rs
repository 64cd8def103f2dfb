//! A scan's pixel data with its escapes and markers taken out, and a reader of its bits.

use crate::planes::{grow, release_if_large};

pub(super) const SHORT: &str = "its pixel data ends early";

/// The pixel data, as the intervals between restart markers.
#[derive(Default)]
pub(super) struct Intervals {
    data: Vec<u8>,
    /// Where each interval starts, and where the last ends.
    bounds: Vec<usize>,
}

impl Intervals {
    /// Takes the first `count` intervals of `scan`.
    pub fn load(&mut self, scan: &[u8], count: usize) -> Result<(), &'static str> {
        // The reader looks a word ahead.
        grow(&mut self.data, scan.len() + 16);
        self.bounds.clear();
        self.bounds.push(0);
        let (mut read, mut written) = (0, 0);
        for at in memchr::memchr_iter(0xFF, scan) {
            self.data[written..][..=at - read].copy_from_slice(&scan[read..=at]);
            written += at - read;
            read = at + 2;
            match *scan.get(at + 1).ok_or(SHORT)? {
                0 => written += 1,
                // A fill byte.
                0xFF => read -= 1,
                marker => {
                    self.bounds.push(written);
                    match marker {
                        _ if self.bounds.len() > count => return Ok(()),
                        0xD0..=0xD7 if usize::from(marker & 7) == (self.bounds.len() - 2) % 8 => {}
                        0xD0..=0xD7 => return Err("its restart markers are out of order"),
                        _ => break,
                    }
                }
            }
        }
        Err(SHORT)
    }

    /// A reader at the start of an interval, and the interval's length in bits.
    #[inline(always)]
    pub fn open(&self, index: usize) -> (Bits<'_>, usize) {
        let (start, end) = (self.bounds[index], self.bounds[index + 1]);
        (Bits { data: &self.data[start..], next_byte: 0, window: 0, count: 0 }, 8 * (end - start))
    }

    pub fn release_if_large(&mut self) {
        release_if_large(&mut self.data);
    }
}

/// Reads on past the end of its interval, so the caller must check `used` before trusting what it read.
#[derive(Clone, Copy)]
pub(super) struct Bits<'a> {
    data: &'a [u8],
    next_byte: usize,
    /// The coming bits, first at the top.
    pub window: u64,
    /// How many of them are accounted for.
    count: u32,
}

impl Bits<'_> {
    /// Brings the window to 56 bits or more.
    #[inline(always)]
    pub fn refill(&mut self) {
        if let Some(&[a, b, c, d, e, f, g, h]) = self.data.get(self.next_byte..self.next_byte + 8) {
            self.window |= u64::from_be_bytes([a, b, c, d, e, f, g, h]) >> self.count;
        }
        self.next_byte += (63 - self.count as usize) >> 3;
        self.count |= 56;
    }

    #[inline(always)]
    pub fn skip(&mut self, bits: u8) {
        self.window <<= bits;
        self.count -= u32::from(bits);
    }

    pub fn used(&self) -> usize {
        8 * self.next_byte - self.count as usize
    }
}
