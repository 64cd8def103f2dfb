//! Pixels on their way from a decoder to the caller, with each channel in a plane of its own.
//!
//! Planes let every kernel treat a row as plain values, and let a grey image stay one plane until
//! it is written.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod bytes;

use std::marker::PhantomData;
use std::ops::{Deref, Range};

pub use self::bytes::luma;

/// Values that follow the last row, so that kernels may work in whole vectors.
pub(crate) const SLACK_BYTES: usize = 64;
/// A buffer larger than this is freed after use, so that one huge image does not raise a thread's
/// memory for good.
const MAX_KEPT_BYTES: usize = 16 << 20;

/// A rectangle: its rows, then its columns.
pub type Area = [Range<usize>; 2];

/// One or three planes, in a buffer that is reused from image to image.
#[derive(Clone, Default)]
pub struct Planes<T = u8, B = Vec<T>> {
    /// The number of planes.
    pub count: usize,
    /// The number of rows.
    pub height: usize,
    /// The number of values in a row.
    pub width: usize,
    /// The distance between rows, a multiple of 32.
    pub stride: usize,
    plane_length: usize,
    start: usize,
    data: B,
    values: PhantomData<T>,
}

/// Planes that are only read, in the buffer of others.
pub type PlanesView<'a, T = u8> = Planes<T, &'a [T]>;

impl<T, B: Deref<Target = [T]>> Planes<T, B> {
    /// All of the image.
    pub fn area(&self) -> Area {
        [0..self.height, 0..self.width]
    }

    /// Narrows the image to `area` without moving a pixel.
    pub fn crop(&mut self, [rows, columns]: &Area) {
        self.start += rows.start * self.stride + columns.start;
        self.height = rows.len();
        self.width = columns.len();
    }

    /// An area of the image, with no copy.
    #[inline]
    pub fn view(&self, area: &Area) -> PlanesView<'_, T> {
        let mut view = Planes {
            count: self.count,
            height: self.height,
            width: self.width,
            stride: self.stride,
            plane_length: self.plane_length,
            start: self.start,
            data: &*self.data,
            values: PhantomData,
        };
        view.crop(area);
        view
    }

    #[inline(always)]
    fn offset(&self, plane: usize, y: usize) -> usize {
        self.start + plane * self.plane_length + y * self.stride
    }

    /// A row of a plane.
    #[inline(always)]
    pub fn row(&self, plane: usize, y: usize) -> &[T] {
        &self.onward(plane, y)[..self.width]
    }

    /// Everything from the start of a row to the end of the buffer.
    #[inline(always)]
    pub fn onward(&self, plane: usize, y: usize) -> &[T] {
        &self.data[self.offset(plane, y)..]
    }
}

impl<T: Copy + Default> Planes<T> {
    /// The memory that three planes of this height and width take.
    #[inline]
    pub fn bytes_for([height, width]: [usize; 2]) -> usize {
        height
            .saturating_mul(width.next_multiple_of(32))
            .saturating_mul(3 * size_of::<T>())
    }

    /// The values in a buffer that is just large enough for so many planes.
    pub fn buffer_length(count: usize, [height, width]: [usize; 2]) -> usize {
        count * height * width.next_multiple_of(32) + SLACK_BYTES
    }

    /// The memory that the buffer takes.
    pub fn bytes(&self) -> usize {
        self.data.capacity() * size_of::<T>()
    }

    /// Takes a new shape. The pixels are whatever the buffer held.
    pub fn reshape(&mut self, count: usize, height: usize, width: usize) {
        self.count = count;
        self.height = height;
        self.width = width;
        self.start = 0;
        self.stride = width.next_multiple_of(32);
        self.plane_length = self.stride * height;
        grow(&mut self.data, Self::buffer_length(count, [height, width]));
    }

    /// Whether the buffer holds much that [`Self::crop`] has cut off.
    pub fn is_cropped(&self) -> bool {
        self.start > 0 || self.plane_length != self.height * self.width.next_multiple_of(32)
    }

    /// Becomes a copy of `area` of another image.
    pub fn copy_from(&mut self, other: &Self, [rows, columns]: &Area) {
        self.reshape(other.count, rows.len(), columns.len());
        for plane in 0..self.count {
            for y in 0..self.height {
                let row = other.row(plane, rows.start + y);
                self.row_mut(plane, y)
                    .copy_from_slice(&row[columns.clone()]);
            }
        }
    }

    /// Turns one plane into three equal ones.
    pub fn make_rgb(&mut self) {
        if self.count == 1 {
            let length = self.plane_length;
            grow(&mut self.data, 3 * length + SLACK_BYTES);
            self.data.copy_within(..length, length);
            self.data.copy_within(..length, 2 * length);
            self.count = 3;
        }
    }

    /// As [`Self::row`].
    #[inline(always)]
    pub fn row_mut(&mut self, plane: usize, y: usize) -> &mut [T] {
        let offset = self.offset(plane, y);
        &mut self.data[offset..][..self.width]
    }

    /// As [`Self::onward`].
    #[inline(always)]
    pub fn onward_mut(&mut self, plane: usize, y: usize) -> &mut [T] {
        let offset = self.offset(plane, y);
        &mut self.data[offset..]
    }

    /// A whole plane in one piece, with what lies between its rows and what was cropped off.
    #[inline(always)]
    pub fn plane_mut(&mut self, plane: usize) -> &mut [T] {
        &mut self.data[plane * self.plane_length..][..self.plane_length]
    }

    /// As [`Self::plane_mut`], for all of three planes.
    #[inline(always)]
    pub fn rgb_mut(&mut self) -> [&mut [T]; 3] {
        let (red, rest) = self.data.split_at_mut(self.plane_length);
        let (green, rest) = rest.split_at_mut(self.plane_length);
        [red, green, &mut rest[..self.plane_length]]
    }

    /// Row `y` of all three planes, each a whole stride long. The image must not have been cropped.
    #[inline]
    pub(crate) fn rgb_rows_mut(&mut self, y: usize) -> [&mut [T]; 3] {
        let (red, rest) = self.data[y * self.stride..].split_at_mut(self.plane_length);
        let (green, blue) = rest.split_at_mut(self.plane_length);
        [
            &mut red[..self.stride],
            &mut green[..self.stride],
            &mut blue[..self.stride],
        ]
    }

    /// Frees the buffer if it has grown too large to keep.
    pub fn release_if_large(&mut self) {
        release_if_large(&mut self.data);
    }
}

/// Makes `buffer` at least `length` long, without clearing what it holds.
pub(crate) fn grow<T: Copy + Default>(buffer: &mut Vec<T>, length: usize) {
    if buffer.len() < length {
        buffer.reserve_exact(length - buffer.len());
        buffer.resize(length, T::default());
    }
}

pub(crate) fn release_if_large<T>(buffer: &mut Vec<T>) {
    if buffer.capacity() * size_of::<T>() > MAX_KEPT_BYTES {
        *buffer = Vec::new();
    }
}
