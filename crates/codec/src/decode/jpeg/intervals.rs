//! A scan's pixel data with its escapes and markers taken out.
//!
//! Both begin with the byte 0xFF, which comes every 60 bytes or so in a tiled file. A branch on
//! where the next one is, or on its kind, would go wrong each time. So they are listed first, and
//! the list is then worked off without one.

use std::ops::Range;

use crate::planes::{grow, release_if_large};

pub(super) const TRUNCATED: &str = "its pixel data ends early";

/// How much of a scan is searched at a time.
pub(super) const CHUNK_BYTES: usize = 2048;
/// Runs between escapes are copied in pieces of this size. What a piece copies too much is written
/// over.
const PIECE_BYTES: usize = 256;

/// The offset of each 0xFF in a chunk, with room for a few that are not counted.
pub(super) type Escapes = [u16; CHUNK_BYTES + 8];

/// The pixel data, as the intervals between restart markers.
#[derive(Default)]
pub(super) struct Intervals {
    data: Vec<u8>,
    /// Where each interval starts, and where the last ends.
    bounds: Vec<usize>,
}

impl Intervals {
    /// Takes the first `count` intervals of `scan`, and gives the rest, from the marker after them.
    pub fn load<'a>(&mut self, scan: &'a [u8], count: usize) -> Result<&'a [u8], &'static str> {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = crate::avx2::Avx2::detect() {
            return avx2.load_intervals(self, scan, count);
        }
        self.load_with(scan, count, find_escapes)
    }

    /// `find` is a twin of [`find_escapes`].
    #[inline(always)]
    pub fn load_with<'a>(
        &mut self,
        scan: &'a [u8],
        count: usize,
        find: impl Fn(&[u8], &mut Escapes) -> usize,
    ) -> Result<&'a [u8], &'static str> {
        // Each interval ends with a marker of two bytes.
        if count == 0 || count > scan.len() / 2 {
            return Err(TRUNCATED);
        }
        grow(&mut self.data, scan.len() + PIECE_BYTES);
        self.bounds.clear();
        self.bounds.resize(count + 1, 0);
        let data = &mut self.data[..];
        let bounds = &mut self.bounds[..];
        let [mut read, mut written] = unescape_start(scan, data);
        let mut interval = 0;
        let mut escapes = [0; _];
        for start in (read..scan.len()).step_by(CHUNK_BYTES) {
            let end = scan.len().min(start + CHUNK_BYTES);
            let found = find(&scan[start..end], &mut escapes);
            for &offset in &escapes[..found] {
                let at = start + usize::from(offset);
                copy_run(&scan[read..], at + 1 - read, &mut data[written..]);
                written += at - read;
                let next = *scan.get(at + 1).ok_or(TRUNCATED)?;
                let is_escape = next == 0;
                bounds[interval + 1] = written;
                let is_inner_marker = (next == 0xD0 + interval as u8 % 8) & (interval + 1 < count);
                if u8::from(is_escape) + u8::from(is_inner_marker) == 0 {
                    match next {
                        // A fill byte.
                        0xFF => read = at + 1,
                        _ if interval + 1 == count => return Ok(&scan[at..]),
                        0xD0..=0xD7 => return Err("its restart markers are out of order"),
                        _ => return Err(TRUNCATED),
                    }
                    continue;
                }
                read = at + 2;
                written += usize::from(is_escape);
                interval += usize::from(is_inner_marker);
            }
        }
        Err(TRUNCATED)
    }

    /// The intervals one after the other, and then at least 8 bytes that mean nothing.
    #[inline(always)]
    pub fn data(&self) -> &[u8] {
        &self.data
    }

    /// Where an interval lies in [`Self::data`].
    #[inline(always)]
    pub fn bits(&self, interval: usize) -> Range<usize> {
        8 * self.bounds[interval]..8 * self.bounds[interval + 1]
    }

    pub fn release_if_large(&mut self) {
        release_if_large(&mut self.data);
    }
}

/// Takes the escapes out of as much as a faster kernel can, which is nearly all of a scan without
/// restart markers. Gives the bytes that it has read and written.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
fn unescape_start(scan: &[u8], out: &mut [u8]) -> [usize; 2] {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx512) = crate::avx512::Avx512::detect() {
        return avx512.unescape(scan, out);
    }
    [0, 0]
}

/// Lists the escapes of a chunk, and counts them.
fn find_escapes(chunk: &[u8], escapes: &mut Escapes) -> usize {
    let mut found = 0;
    for (at, escape) in memchr::memchr_iter(0xFF, chunk).zip(escapes) {
        *escape = at as u16;
        found += 1;
    }
    found
}

/// Copies `length` bytes or more.
#[inline(always)]
fn copy_run(from: &[u8], length: usize, to: &mut [u8]) {
    if from.len() < length + PIECE_BYTES {
        return copy_last_run(&from[..length], to);
    }
    let mut done = 0;
    while done < length {
        to[done..][..PIECE_BYTES].copy_from_slice(&from[done..][..PIECE_BYTES]);
        done += PIECE_BYTES;
    }
}

/// Inlined, it would be merged with the copy of a piece, and that become a call.
#[cold]
#[inline(never)]
fn copy_last_run(run: &[u8], to: &mut [u8]) {
    to[..run.len()].copy_from_slice(run);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::with_each_kernel_set;

    #[test]
    fn escapes_and_markers_are_found_wherever_they_lie() {
        const END: &[u8] = b"\xFF\xD9";
        let plain = Vec::from_iter((0..200).map(|at| at % 3));
        for at in 0..140 {
            let (before, after) = plain.split_at(at);
            let scan = [before, b"\xFF\0\xFF\0", after, b"\xFF\xD0", &plain, END].concat();
            let first = [before, b"\xFF\xFF", after].concat();
            let restarted = [before, b"\xFF\xD0", after, END].concat();
            let cases = [(scan, [&first[..], &plain]), (restarted, [before, after])];
            for (scan, expected) in cases {
                with_each_kernel_set(|| {
                    let mut intervals = Intervals::default();
                    assert_eq!(intervals.load(&scan, 2), Ok(END));
                    for (number, expected) in expected.into_iter().enumerate() {
                        let bits = intervals.bits(number);
                        assert_eq!(&intervals.data()[bits.start / 8..bits.end / 8], expected);
                    }
                });
            }
        }
    }
}
