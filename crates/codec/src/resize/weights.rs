//! Which source pixels make each resized pixel along one axis, and with what coefficients. They are
//! Pillow's.

use std::f64::consts::PI;
use std::ops::Range;

use super::Interpolation;
use crate::simd::vectorized;

/// Coefficients are in units of 2 to the minus this power, which lets the largest fit 16 bits.
pub const PRECISION_BITS: i32 = 14;

/// The coefficients of so many outputs are worked out together.
const BLOCK: usize = 64;

/// The source pixels and coefficients for a run of resized pixels.
#[derive(Clone)]
pub struct Weights {
    /// The source pixels that are used.
    pub source: Range<usize>,
    /// For each output, its first source pixel, counted from the start of `source`. They never
    /// decrease.
    pub starts: Vec<usize>,
    /// The coefficients for each output: an even number, filled up with zeros, which may reach past
    /// `source`.
    pub taps: usize,
    coefficients: Vec<i16>,
}

impl Weights {
    /// The most memory that it takes to make weights for `wanted` pixels of an axis that goes from
    /// `from` to `to`.
    #[inline]
    pub fn bytes_for(from: u32, to: u32, wanted: usize) -> usize {
        let source_pixels = from.div_ceil(to) as usize * wanted;
        64 * source_pixels
    }

    /// The weights for the pixels `wanted` of an axis that goes from length `from` to length `to`.
    pub fn new(
        from: u32,
        to: u32,
        wanted: Range<usize>,
        interpolation: Interpolation,
        mirrored: bool,
    ) -> Self {
        let from = from as usize;
        let to = to as usize;
        match interpolation {
            _ if from == to => Self::picking(wanted.collect()),
            Interpolation::Nearest => Self::picking(nearest(from, to, wanted, mirrored)),
            _ => Self::of_span(0.0..from as f64, to, wanted, interpolation),
        }
    }

    /// As [`Self::new`] with a filter, for a span of the source that may begin and end within
    /// pixels.
    pub fn of_span(
        from: Range<f64>,
        to: usize,
        wanted: Range<usize>,
        interpolation: Interpolation,
    ) -> Self {
        match interpolation {
            Interpolation::Bicubic => Self::filtering(from, to, wanted, 2.0, cubic),
            Interpolation::Lanczos => Self::filtering(from, to, wanted, 3.0, lanczos),
            _ => Self::filtering(from, to, wanted, 1.0, |x| (1.0 - x).max(0.0)),
        }
    }

    /// Each output's first source pixel and its coefficients.
    pub fn outputs(&self) -> impl Iterator<Item = (usize, &[i16])> {
        self.starts
            .iter()
            .copied()
            .zip(self.coefficients.chunks_exact(self.taps))
    }

    fn picking(mut starts: Vec<usize>) -> Self {
        let source = starts[0]..starts[starts.len() - 1] + 1;
        starts.iter_mut().for_each(|start| *start -= source.start);
        Self {
            source,
            taps: 2,
            coefficients: [1 << PRECISION_BITS, 0].repeat(starts.len()),
            starts,
        }
    }

    fn filtering(
        from: Range<f64>,
        to: usize,
        wanted: Range<usize>,
        radius: f64,
        filter: impl Fn(f64) -> f64,
    ) -> Self {
        let scale = (from.end - from.start) / to as f64;
        let first = from.start.trunc();
        let end = from.end.ceil();
        // Widening the filter when shrinking is what antialiases.
        let reach = radius * scale.max(1.0);
        let narrowing = 1.0 / scale.max(1.0);
        let count = wanted.len();
        let mut starts = vec![0; count];
        let mut lengths = vec![0; count];
        // From each output's centre to that of its next tap.
        let mut distances = vec![0.0; count];
        vectorized(
            #[inline(always)]
            || {
                let (starts, lengths) = (&mut starts[..count], &mut lengths[..count]);
                let (left, output) = (from.start, wanted.start as i32);
                for (at, distance) in distances[..count].iter_mut().enumerate() {
                    let centre = left + (f64::from(output + at as i32) + 0.5) * scale;
                    let start = (centre - reach + 0.5).trunc().max(first);
                    let past = (centre + reach + 0.5).trunc().min(end);
                    starts[at] = integer(start) as usize;
                    lengths[at] = integer(past - start);
                    *distance = start + 0.5 - centre;
                }
            },
        );
        let source = starts[0]..starts[count - 1] + lengths[count - 1] as usize;
        starts.iter_mut().for_each(|start| *start -= source.start);
        let longest = lengths.iter().copied().max().unwrap_or(1) as usize;
        let taps = longest.next_multiple_of(2);
        let mut coefficients = vec![0; count * taps];
        let mut sums = vec![0.0; count.min(BLOCK) * longest];
        for (block, coefficients) in coefficients.chunks_mut(BLOCK * taps).enumerate() {
            let outputs = block * BLOCK..count.min((block + 1) * BLOCK);
            let sums = &mut sums[..outputs.len() * longest];
            let lengths = &lengths[outputs.clone()];
            let distances = &mut distances[outputs];
            let weight = |distance: f64| filter(distance.abs() * narrowing);
            vectorized(
                #[inline(always)]
                move || {
                    add_up_taps(distances, lengths, weight, sums);
                    to_coefficients(sums, taps, coefficients);
                },
            );
        }
        Self {
            source,
            starts,
            taps,
            coefficients,
        }
    }
}

/// Fills a row of `sums` for each tap, with each output's total weight up to that tap.
#[inline(always)]
fn add_up_taps(
    distances: &mut [f64],
    lengths: &[i32],
    weight: impl Fn(f64) -> f64,
    sums: &mut [f64],
) {
    let count = distances.len();
    let lengths = &lengths[..count];
    let totals = &mut [0.0; BLOCK][..count];
    for (tap, sums) in sums.chunks_exact_mut(count).enumerate() {
        for at in 0..count {
            let is_used = (tap as i32) < lengths[at];
            totals[at] += if is_used { weight(distances[at]) } else { 0.0 };
            distances[at] += 1.0;
        }
        sums.copy_from_slice(totals);
    }
}

/// Rounding running sums makes an output's coefficients add up to exactly one, however many there
/// are.
#[inline(always)]
fn to_coefficients(sums: &[f64], taps: usize, coefficients: &mut [i16]) {
    let count = coefficients.len() / taps;
    let totals = &sums[sums.len() - count..][..count];
    let units = &mut [0.0; BLOCK][..count];
    for at in 0..count {
        units[at] = f64::from(1 << PRECISION_BITS) / totals[at];
    }
    let given = &mut [0; BLOCK][..count];
    let of_tap = &mut [0; BLOCK][..count];
    for (tap, sums) in sums.chunks_exact(count).enumerate() {
        for at in 0..count {
            let due = integer((sums[at] * units[at] + 0.5).trunc());
            of_tap[at] = due - given[at];
            given[at] = due;
        }
        for at in 0..count {
            coefficients[at * taps + tap] = of_tap[at] as i16;
        }
    }
}

/// A whole number as such. Unlike `as`, which saturates, this compiles to vectors.
#[inline(always)]
fn integer(whole: f64) -> i32 {
    const NO_FRACTION: f64 = (3_u64 << 51) as f64;
    (whole + NO_FRACTION).to_bits() as i32
}

/// The source pixel that each of the pixels `wanted` shows. `mirrored` settles ties as for the
/// reversed axis.
pub fn nearest(from: usize, to: usize, wanted: Range<usize>, mirrored: bool) -> Vec<usize> {
    let scale = from as f64 / to as f64;
    // Pillow adds up its steps, and the rounding errors decide the ties.
    let picks = std::iter::successors(Some(scale / 2.0), |position| Some(position + scale))
        .map(|position| (position as usize).min(from - 1));
    if !mirrored {
        return picks.skip(wanted.start).take(wanted.len()).collect();
    }
    let mut picks: Vec<_> = picks
        .skip(to - wanted.end)
        .take(wanted.len())
        .map(|pick| from - 1 - pick)
        .collect();
    picks.reverse();
    picks
}

/// As [`nearest`] for one pixel of a grey of 16 bits. There Pillow multiplies where it otherwise
/// adds up steps, which settles ties differently.
pub fn nearest_16_bit(from: usize, to: usize, at: usize, mirrored: bool) -> usize {
    let scale = from as f64 / to as f64;
    let pick = |at: usize| (((at as f64 + 0.5) * scale) as usize).min(from - 1);
    if mirrored {
        from - 1 - pick(to - 1 - at)
    } else {
        pick(at)
    }
}

#[inline(always)]
fn cubic(x: f64) -> f64 {
    match x {
        ..1.0 => (1.5 * x - 2.5) * x * x + 1.0,
        1.0..2.0 => ((2.5 - 0.5 * x) * x - 4.0) * x + 2.0,
        _ => 0.0,
    }
}

fn lanczos(x: f64) -> f64 {
    let sinc = |x: f64| {
        if x == 0.0 {
            1.0
        } else {
            (x * PI).sin() / (x * PI)
        }
    };
    if x < 3.0 {
        sinc(x) * sinc(x / 3.0)
    } else {
        0.0
    }
}
