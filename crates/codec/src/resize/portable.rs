//! The two passes as plain loops, shaped so that they compile to vectors.

use super::{Weights, to_byte};
use crate::planes::{Planes, PlanesView};

/// So many pixels that have the same coefficients are made together.
const LANES: usize = 16;

/// Neighbours in a row have coefficients of their own, so a band of rows is turned on its side.
pub(super) fn horizontal(from: &PlanesView, weights: &Weights, to: &mut Planes) {
    // Turning a part of the band at a time bounds the memory, however wide the image is.
    const PART: usize = 256;
    let mut columns = Vec::new();
    let mut results = [[0; LANES]; PART];
    for plane in 0..from.count {
        for top in (0..from.height).step_by(LANES) {
            let band = top..from.height.min(top + LANES);
            let mut outputs = weights.outputs();
            for (part, starts) in weights.starts.chunks(PART).enumerate() {
                let left = starts[0];
                let right = from.width.min(starts[starts.len() - 1] + weights.taps);
                columns.resize(right - left, [0; LANES]);
                for (lane, y) in band.clone().enumerate() {
                    for (column, &value) in columns.iter_mut().zip(&from.row(plane, y)[left..]) {
                        column[lane] = value;
                    }
                }
                for (result, (start, coefficients)) in results.iter_mut().zip(&mut outputs) {
                    let taps = columns[start - left..].as_flattened();
                    weighted_sums(taps, LANES, coefficients, result);
                }
                for (lane, y) in band.clone().enumerate() {
                    let row = &mut to.row_mut(plane, y)[part * PART..];
                    for (pixel, result) in row.iter_mut().zip(&results) {
                        *pixel = result[lane];
                    }
                }
            }
        }
    }
}

pub(super) fn vertical(from: &Planes, weights: &Weights, to: &mut Planes) {
    let width = from.width.next_multiple_of(LANES);
    for plane in 0..from.count {
        for (y, (start, coefficients)) in weights.outputs().enumerate() {
            let rows = from.onward(plane, start);
            let results = to.onward_mut(plane, y)[..width].as_chunks_mut().0;
            for (at, result) in results.iter_mut().enumerate() {
                weighted_sums(&rows[at * LANES..], from.stride, coefficients, result);
            }
        }
    }
}

/// Taps lie `step` apart. Those past the end of the image have coefficients of zero.
#[inline(never)]
fn weighted_sums(values: &[u8], step: usize, coefficients: &[i16], out: &mut [u8; LANES]) {
    let mut sums = [0; LANES];
    for (tap, &coefficient) in coefficients.iter().enumerate() {
        let Some(pixels) = values.get(tap * step..tap * step + LANES) else {
            break;
        };
        for lane in 0..LANES {
            sums[lane] += i32::from(pixels[lane]) * i32::from(coefficient);
        }
    }
    for lane in 0..LANES {
        out[lane] = to_byte(sums[lane]);
    }
}
