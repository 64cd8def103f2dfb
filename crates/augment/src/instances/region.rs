//! A set of pixels, as rectangles that do not overlap.

use std::ops::Range;

use shardpack_codec::memory::reserve;
use shardpack_codec::simd::vectorized;
use shardpack_objects::Rle;

use crate::Error;
use crate::plan::{Warp, box_around, corners};
use crate::render::Locator;

/// Its rows, then its columns.
type Rectangle = [Range<u32>; 2];

/// A list may grow to twice what it holds.
const BYTES_PER_RECTANGLE: usize = 2 * size_of::<Rectangle>();

/// None of its rectangles is empty.
#[derive(Clone, Default)]
pub(crate) struct Region(Vec<Rectangle>);

/// Where crops and resizes take the rows of an image, or its columns.
pub(super) struct AxisMap {
    /// For each of the input's, and for its end, the first of the result's that shows it or a later
    /// one.
    starts: Vec<u32>,
}

impl AxisMap {
    /// `picks` has what each row of the result shows of an input of this length. They must not go
    /// backwards, which they do only in a mirrored border.
    pub fn new(picks: &[Option<usize>], length: usize) -> Self {
        let mut starts = Vec::with_capacity(length + 1);
        let mut end = 0;
        for (at, pick) in (0..).zip(picks) {
            if let Some(source) = pick {
                starts.resize(starts.len().max(source + 1), at);
                end = at + 1;
            }
        }
        starts.resize(length + 1, end);
        Self { starts }
    }

    fn apply(&self, span: &Range<u32>) -> Range<u32> {
        self.starts[span.start as usize]..self.starts[span.end as usize]
    }
}

impl Region {
    pub(super) fn from_rle(rle: &Rle) -> Result<Self, Error> {
        let [height, width] = rle.size.map(u64::from);
        // A run is cut wherever it goes on in the next column.
        let most = rle.counts.len() / 2 + width as usize;
        let _reservation = reserve(most * BYTES_PER_RECTANGLE)?;
        let mut rectangles = Vec::with_capacity(rle.counts.len() / 2);
        let mut at = 0;
        for &[zeros, ones] in rle.counts.as_chunks().0 {
            at += u64::from(zeros);
            let end = (at + u64::from(ones)).min(height * width);
            while at < end {
                let column = (at / height) as u32;
                let top = at % height;
                let bottom = height.min(top + end - at);
                rectangles.push([top as u32..bottom as u32, column..column + 1]);
                at += bottom - top;
            }
        }
        Ok(Self(rectangles))
    }

    pub(super) fn from_bitmap(bitmap: &[u8], width: usize) -> Result<Self, Error> {
        let _reservation = reserve(bitmap.len().div_ceil(2) * BYTES_PER_RECTANGLE)?;
        let mut region = Self::default();
        for (y, row) in (0..).zip(bitmap.chunks_exact(width)) {
            // Most rows are empty, and this test takes a vector at a time.
            if row.iter().fold(0, |any, value| any | value) != 0 {
                region.add_row(y, 0, row);
            }
        }
        Ok(region)
    }

    /// Adds the runs of a part of a row, which starts at the column `left`.
    fn add_row(&mut self, y: u32, mut left: u32, values: &[u8]) {
        for run in values.chunk_by(|first, second| first == second) {
            let right = left + run.len() as u32;
            if run[0] != 0 {
                self.0.push([y..y + 1, left..right]);
            }
            left = right;
        }
    }

    pub(super) fn transpose(&mut self) {
        for rectangle in &mut self.0 {
            rectangle.reverse();
        }
    }

    /// Reverses these axes of an image of this size.
    pub(super) fn mirror(&mut self, axes: [bool; 2], size: [u32; 2]) {
        for axis in (0..2).filter(|&axis| axes[axis]) {
            for rectangle in &mut self.0 {
                let Range { start, end } = rectangle[axis];
                rectangle[axis] = size[axis] - end..size[axis] - start;
            }
        }
    }

    pub(super) fn pick(&mut self, [down, across]: &[AxisMap; 2]) {
        self.0.retain_mut(|[rows, columns]| {
            *rows = down.apply(rows);
            *columns = across.apply(columns);
            rows.start < rows.end && columns.start < columns.end
        });
    }

    /// Looks up each pixel of the result that the region may reach in a drawing of its extent.
    pub(super) fn warped(&self, warp: &Warp, locator: &Locator) -> Result<Self, Error> {
        let Some(extent) = self.extent() else {
            return Ok(Self::default());
        };
        let [rows, columns] = reach(&extent, warp);
        let [height, width] = extent.each_ref().map(Range::len);
        let most = (rows.len() * columns.len()).div_ceil(2);
        let _reservation = reserve(height * width + most * BYTES_PER_RECTANGLE)?;
        let corner = [extent[0].start, extent[1].start];
        let mut drawing = vec![0; height * width];
        self.draw(&mut drawing, corner, width);
        let value_at = |[y, x]: [usize; 2]| {
            let y = y.wrapping_sub(corner[0] as usize);
            let x = x.wrapping_sub(corner[1] as usize);
            if y < height && x < width {
                drawing[y * width + x]
            } else {
                0
            }
        };

        let mut warped = Self::default();
        let mut values = vec![0; columns.len()];
        for y in rows {
            let sources = locator.nearest(y as usize, columns.start as usize..columns.end as usize);
            vectorized(
                #[inline(always)]
                || {
                    for (value, source) in values.iter_mut().zip(sources) {
                        *value = source.map_or(0, value_at);
                    }
                },
            );
            warped.add_row(y, columns.start, &values);
        }
        Ok(warped)
    }

    /// The least rectangle that holds it.
    fn extent(&self) -> Option<Rectangle> {
        let mut extent = self.0.first()?.clone();
        for rectangle in &self.0 {
            for (whole, part) in extent.iter_mut().zip(rectangle) {
                *whole = whole.start.min(part.start)..whole.end.max(part.end);
            }
        }
        Some(extent)
    }

    /// Sets its pixels to 1 in zeroed rows of this width, whose first pixel is at `corner`.
    ///
    /// Most rectangles are one column wide, and filling those would touch a row for each pixel. So
    /// it marks where each column changes, and then carries the changes down a row at a time.
    pub(super) fn draw(&self, out: &mut [u8], corner: [u32; 2], width: usize) {
        let Some([all_rows, all_columns]) = self.extent() else {
            return;
        };
        let offset = |y: u32, x: u32| (y - corner[0]) as usize * width + (x - corner[1]) as usize;
        for [rows, columns] in &self.0 {
            for y in [rows.start, rows.end] {
                if y < all_rows.end {
                    for value in &mut out[offset(y, columns.start)..][..columns.len()] {
                        *value ^= 1;
                    }
                }
            }
        }
        let length = all_columns.len();
        vectorized(
            #[inline(always)]
            || {
                for y in all_rows.start..all_rows.end - 1 {
                    let (above, below) = out[offset(y, all_columns.start)..].split_at_mut(width);
                    for (value, above) in below[..length].iter_mut().zip(&above[..length]) {
                        *value ^= above;
                    }
                }
            },
        );
    }
}

/// The part of a warp's result in which a rectangle of its input may show.
fn reach([rows, columns]: &Rectangle, warp: &Warp) -> Rectangle {
    // Pixels are located with 16 bits after the point, so the error grows along each side.
    let margin = 1.0 + f64::from(warp.size[0] + warp.size[1]) / 65536.0;
    let corners = corners([
        f64::from(columns.start) - margin,
        f64::from(rows.start) - margin,
        f64::from(columns.end) + margin,
        f64::from(rows.end) + margin,
    ]);
    let forwards = warp.projection.inverse();
    if !forwards.keeps_finite(corners) {
        return warp.size.map(|length| 0..length);
    }
    let [left, top, right, bottom] = box_around(corners.map(|corner| forwards.apply(corner)));
    let span = |start: f64, end: f64, length: u32| {
        (start as u32).min(length)..(end.ceil() as u32).min(length)
    };
    [
        span(top, bottom, warp.size[0]),
        span(left, right, warp.size[1]),
    ]
}
