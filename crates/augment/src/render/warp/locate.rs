//! Where the pixels of a warp's result lie in its input.

use std::ops::Range;

use shardpack_codec::Interpolation;

use crate::plan::{Projection, Warp};
use crate::render::subpixel::clamp;

/// The input gets a border this wide, so that no tap needs a test.
pub(super) const BORDER: usize = 2;

pub(crate) struct Locator {
    projection: Projection,
    /// The input's width and height.
    pub(super) limits: [u32; 2],
    pub(super) edge: Edge,
    pub(super) is_affine: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Edge {
    /// A pixel is inside or outside, and taps past the edge repeat it.
    Hard,
    /// The same, but halfway between two pixels the even one is nearest.
    HardToEven,
    /// Taps past the edge are black.
    Soft,
}

/// For x, y and their divisor, the value at a row's first pixel and the step to the next.
pub(super) type Row = [(f32, f32); 3];

/// Where a pixel lies on one axis.
pub(super) struct AxisPosition {
    /// Counted from the outside of the border.
    pub first_tap: usize,
    /// How far it is past the centre of the pixel before it.
    pub fraction: f32,
    /// How much of it the input covers, from 0 to 1.
    pub coverage: f32,
}

impl Locator {
    pub fn new(
        warp: &Warp,
        interpolation: Interpolation,
        input: [u32; 2],
        on_tensor: bool,
    ) -> Self {
        let projection = warp.projection.of_pixels();
        let (projection, edge) = match (interpolation, on_tensor) {
            (Interpolation::Nearest, false) => (projection.in_fixed_point(), Edge::Hard),
            (Interpolation::Nearest, true) => (projection, Edge::HardToEven),
            (Interpolation::Bilinear, true) => (projection, Edge::Soft),
            _ => (projection, Edge::Hard),
        };
        Self {
            projection,
            limits: [input[1], input[0]],
            edge,
            is_affine: projection.is_affine(),
        }
    }

    /// For these pixels of a row, the row and column of the nearest one of the input, if that is
    /// inside.
    pub fn nearest(
        &self,
        y: usize,
        columns: Range<usize>,
    ) -> impl Iterator<Item = Option<[usize; 2]>> {
        let row = self.row(y);
        columns.map(move |x| {
            let [column, row] = self.locate::<1>(row, x);
            if column.coverage * row.coverage > 0.0 {
                Some([row.first_tap - BORDER, column.first_tap - BORDER])
            } else {
                None
            }
        })
    }

    pub(super) fn row(&self, y: usize) -> Row {
        let Projection(matrix) = self.projection;
        matrix.map(|[per_x, per_y, constant]| {
            let first = per_y * y as f64 + constant;
            (first as f32, per_x as f32)
        })
    }

    /// For x, and then for y.
    #[inline(always)]
    pub(super) fn locate<const TAPS: usize>(&self, row: Row, x: usize) -> [AxisPosition; 2] {
        let at_x = |(first, step): (f32, f32)| first + step * x as i32 as f32;
        let across = at_x(row[0]);
        let down = at_x(row[1]);
        let divisor = at_x(row[2]);
        let points = if self.is_affine {
            [across, down]
        } else {
            [across / divisor, down / divisor]
        };
        [
            self.position_on_axis::<TAPS>(points[0], self.limits[0]),
            self.position_on_axis::<TAPS>(points[1], self.limits[1]),
        ]
    }

    #[inline(always)]
    fn position_on_axis<const TAPS: usize>(&self, point: f32, length: u32) -> AxisPosition {
        let limit = length as f32;
        let point = if self.edge == Edge::HardToEven {
            (point - 0.5).round_ties_even()
        } else {
            point
        };
        // Filters count from the centres of pixels.
        let at = if TAPS == 1 { point } else { point - 0.5 };
        let at = if at > -1.0 { at } else { -1.0 };
        let at = if at < limit { at } else { limit };
        let before = at.floor();
        let coverage = match self.edge {
            Edge::Soft => clamp(0.5 + limit / 2.0 - (point - limit / 2.0).abs(), 1.0),
            _ => f32::from(point >= 0.0 && point < limit),
        };
        // A length of many millions is rounded as a float, so it is applied once more.
        let last = if TAPS == 1 { length - 1 } else { length };
        let first_tap = (before as i32).min(last as i32) + (BORDER - TAPS / 4) as i32;
        AxisPosition {
            first_tap: first_tap as usize,
            fraction: at - before,
            coverage,
        }
    }
}
