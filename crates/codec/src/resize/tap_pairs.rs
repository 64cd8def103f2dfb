//! The taps of the vertical pass, as the vector kernels take them.

use super::Weights;
use crate::avx2::pair;
use crate::planes::Planes;

/// Two neighbouring taps.
#[derive(Clone, Copy)]
pub(super) struct TapPair {
    /// Where their rows start in a plane.
    pub upper: usize,
    pub lower: usize,
    /// Both, side by side.
    pub coefficients: i32,
}

/// Calls `make_row` with the number and the taps of each row of the result.
#[inline(always)]
pub(super) fn for_each_row(
    from: &Planes,
    weights: &Weights,
    mut make_row: impl FnMut(usize, &[TapPair]),
) {
    // Rows past the last have coefficients of zero.
    let row_start = |y: usize| y.min(from.height - 1) * from.stride;
    let mut taps = Vec::with_capacity(weights.taps / 2);
    for (y, (start, coefficients)) in weights.outputs().enumerate() {
        taps.clear();
        for (step, &[first, second]) in coefficients.as_chunks().0.iter().enumerate() {
            // Many outputs have fewer taps than the one with the most.
            if first != 0 || second != 0 {
                taps.push(TapPair {
                    upper: row_start(start + 2 * step),
                    lower: row_start(start + 2 * step + 1),
                    coefficients: pair(first, second),
                });
            }
        }
        make_row(y, &taps);
    }
}
