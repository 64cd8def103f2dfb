//! Resizes planes along one axis at a time.

#[cfg(target_arch = "x86_64")]
mod avx2;

use super::weights::{SHARE_BITS, Weights};
use crate::planes::Planes;

const HALF: i32 = 1 << (SHARE_BITS - 1);

/// Resizes each row. `from` holds the columns `weights.source`.
pub(super) fn across(from: &Planes, weights: &Weights, to: &mut Planes) {
    to.reshape(from.count, from.height, weights.starts.len());
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = crate::avx2::Avx2::detect() {
        return avx2.resize_across(from, weights, to);
    }
    across_portably(from, weights, to);
}

/// Resizes each column. `from` holds the rows `weights.source`.
pub(super) fn down(from: &Planes, weights: &Weights, to: &mut Planes) {
    to.reshape(from.count, weights.starts.len(), from.width);
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = crate::avx2::Avx2::detect() {
        return avx2.resize_down(from, weights, to);
    }
    down_portably(from, weights, to);
}

fn to_byte(sum: i32) -> u8 {
    ((sum + HALF) >> SHARE_BITS).clamp(0, 255) as u8
}

fn across_portably(from: &Planes, weights: &Weights, to: &mut Planes) {
    for plane in 0..from.count {
        for y in 0..from.height {
            let row = from.row(plane, y);
            for (pixel, (start, shares)) in to.row_mut(plane, y).iter_mut().zip(weights.outputs()) {
                let terms = row[start..].iter().zip(shares);
                *pixel = to_byte(terms.map(|(&value, &share)| i32::from(value) * i32::from(share)).sum());
            }
        }
    }
}

fn down_portably(from: &Planes, weights: &Weights, to: &mut Planes) {
    let mut sums = vec![0; from.width];
    for plane in 0..from.count {
        for (y, (start, shares)) in weights.outputs().enumerate() {
            sums.fill(0);
            for (row, &share) in (start..from.height).zip(shares) {
                for (sum, &value) in sums.iter_mut().zip(from.row(plane, row)) {
                    *sum += i32::from(value) * i32::from(share);
                }
            }
            to.row_mut(plane, y).iter_mut().zip(&sums).for_each(|(pixel, &sum)| *pixel = to_byte(sum));
        }
    }
}
