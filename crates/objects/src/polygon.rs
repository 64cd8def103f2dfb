//! Says which pixels a polygon covers, exactly as COCO's tools do.
//!
//! They round the corners to a grid five times finer than the pixels, and draw each edge on it as
//! a line of points. Where that line passes the centre of a column of pixels, the column changes
//! between outside and inside. Only those places are worked out here, so an edge costs a step for
//! each column of the image that it spans, however long it is.

use std::ops::Range;

const FINE_STEPS: i64 = 5;
/// A column's centre lies between this one of its fine steps and the next.
const CENTRE_STEP: i64 = 2;

/// On the fine grid.
#[derive(Clone, Copy)]
struct Point {
    x: i64,
    y: i64,
}

/// Adds the stretches that a polygon covers, as positions that count down each column.
pub(crate) fn add_inside(polygon: &[f64], size: [u32; 2], inside: &mut Vec<Range<u64>>) {
    let (corners, _) = polygon.as_chunks::<2>();
    let Some(&last) = corners.last() else {
        return;
    };
    let mut crossings = Vec::new();
    let mut from = on_fine_grid(last);
    for &corner in corners {
        let to = on_fine_grid(corner);
        add_crossings(from, to, size, &mut crossings);
        from = to;
    }
    crossings.sort_unstable();
    inside.extend(crossings.chunks_exact(2).map(|pair| pair[0]..pair[1]));
}

fn on_fine_grid([x, y]: [f64; 2]) -> Point {
    Point {
        x: round(FINE_STEPS as f64 * x),
        y: round(FINE_STEPS as f64 * y),
    }
}

/// Their rounding, which takes negative numbers towards zero.
fn round(value: f64) -> i64 {
    ((value + 0.5) as i32).into()
}

fn add_crossings(a: Point, b: Point, [height, width]: [u32; 2], crossings: &mut Vec<u64>) {
    let height = i64::from(height);
    let (left, right) = if a.x <= b.x { (a, b) } else { (b, a) };
    let (upper, lower) = if a.y <= b.y { (a, b) } else { (b, a) };
    let is_steep = right.x - left.x < lower.y - upper.y;
    for column in first_centre_from(left.x, width.into())..first_centre_from(right.x, width.into())
    {
        let x = column * FINE_STEPS + CENTRE_STEP;
        let y = if is_steep {
            steep_crossing(upper, lower, x)
        } else {
            flat_crossing(left, right, x)
        };
        crossings.push((column * height + first_centre_from(y, height)) as u64);
    }
}

/// The first of so many rows or columns whose centre comes after this fine step.
fn first_centre_from(step: i64, length: i64) -> i64 {
    let rounded_up = (step - CENTRE_STEP + FINE_STEPS - 1).div_euclid(FINE_STEPS);
    rounded_up.clamp(0, length)
}

/// The upper of the line's points at `x` and `x + 1`. Such a line has one point for each x.
fn flat_crossing(left: Point, right: Point, x: i64) -> i64 {
    let slope = (right.y - left.y) as f64 / (right.x - left.x) as f64;
    let y_at = |x: i64| round(left.y as f64 + slope * (x - left.x) as f64);
    y_at(x).min(y_at(x + 1))
}

/// The same for a line that has one point for each y.
fn steep_crossing(upper: Point, lower: Point, x: i64) -> i64 {
    let steps = lower.y - upper.y;
    let slope = (lower.x - upper.x) as f64 / steps as f64;
    let has_crossed = |step: i64| {
        let is_on_right = round(upper.x as f64 + slope * step as f64) > x;
        is_on_right == (slope > 0.0)
    };
    // The estimate may be a step off, since the points are rounded.
    let estimate = ((x - upper.x) as f64 + 0.5) / slope;
    let mut step = (estimate as i64).clamp(0, steps - 1);
    while step > 0 && has_crossed(step) {
        step -= 1;
    }
    while step + 1 < steps && !has_crossed(step + 1) {
        step += 1;
    }
    upper.y + step
}
