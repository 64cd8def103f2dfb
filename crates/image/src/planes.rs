//! Pixels on their way from a decoder to the caller, with each channel in a plane of its own.
//!
//! Planes let every kernel treat a row as plain bytes, and let a grey image stay one plane until it is written.

use std::ops::Range;

/// Bytes that follow the last row, so that kernels may work in whole vectors.
pub(crate) const SLACK_BYTES: usize = 64;
/// A buffer larger than this is freed after use, so that one huge image does not raise a thread's memory for good.
const MOST_KEPT_BYTES: usize = 16 << 20;

/// A rectangle: its rows, then its columns.
pub(crate) type Area = [Range<usize>; 2];

/// One or three planes, in a buffer that is reused from image to image.
#[derive(Default)]
pub(crate) struct Planes {
    pub count: usize,
    pub height: usize,
    pub width: usize,
    /// The distance between rows, a multiple of 32.
    pub stride: usize,
    plane_bytes: usize,
    start: usize,
    data: Vec<u8>,
}

impl Planes {
    /// Takes a new shape. The pixels are whatever the buffer held.
    pub fn reshape(&mut self, count: usize, height: usize, width: usize) {
        (self.count, self.height, self.width, self.start) = (count, height, width, 0);
        self.stride = width.next_multiple_of(32);
        self.plane_bytes = self.stride * height;
        grow(&mut self.data, self.plane_bytes * count + SLACK_BYTES);
    }

    /// Narrows the image to `area` without moving a pixel.
    pub fn crop(&mut self, [rows, columns]: &Area) {
        self.start += rows.start * self.stride + columns.start;
        (self.height, self.width) = (rows.len(), columns.len());
    }

    #[inline]
    fn offset(&self, plane: usize, y: usize) -> usize {
        self.start + plane * self.plane_bytes + y * self.stride
    }

    #[inline]
    pub fn row(&self, plane: usize, y: usize) -> &[u8] {
        &self.onward(plane, y)[..self.width]
    }

    #[inline]
    pub fn row_mut(&mut self, plane: usize, y: usize) -> &mut [u8] {
        let offset = self.offset(plane, y);
        &mut self.data[offset..][..self.width]
    }

    /// Everything from the start of a row to the end of the buffer.
    #[inline]
    pub fn onward(&self, plane: usize, y: usize) -> &[u8] {
        &self.data[self.offset(plane, y)..]
    }

    #[inline]
    pub fn onward_mut(&mut self, plane: usize, y: usize) -> &mut [u8] {
        let offset = self.offset(plane, y);
        &mut self.data[offset..]
    }

    /// Row `y` of all three planes, each a whole stride long. The image must not have been cropped.
    #[inline]
    pub fn rgb_rows_mut(&mut self, y: usize) -> [&mut [u8]; 3] {
        let (red, rest) = self.data[y * self.stride..].split_at_mut(self.plane_bytes);
        let (green, blue) = rest.split_at_mut(self.plane_bytes);
        [&mut red[..self.stride], &mut green[..self.stride], &mut blue[..self.stride]]
    }

    /// Turns three planes into one with Pillow's weights.
    pub fn make_grey(&mut self) {
        if self.count == 1 {
            return;
        }
        for y in 0..self.height {
            let rows = [0, 1, 2].map(|plane| self.offset(plane, y)).map(|start| start..start + self.width);
            let [red, green, blue] = self.data.get_disjoint_mut(rows).expect("planes do not overlap");
            for ((red, green), blue) in red.iter_mut().zip(green).zip(blue) {
                let sum = u32::from(*red) * 19595 + u32::from(*green) * 38470 + u32::from(*blue) * 7471;
                *red = ((sum + 0x8000) >> 16) as u8;
            }
        }
        self.count = 1;
    }

    pub fn release_if_large(&mut self) {
        release_if_large(&mut self.data);
    }
}

/// Makes `buffer` at least `length` long, without clearing what it holds.
pub(crate) fn grow(buffer: &mut Vec<u8>, length: usize) {
    if buffer.len() < length {
        buffer.reserve_exact(length - buffer.len());
        buffer.resize(length, 0);
    }
}

pub(crate) fn release_if_large(buffer: &mut Vec<u8>) {
    if buffer.capacity() > MOST_KEPT_BYTES {
        *buffer = Vec::new();
    }
}
