//! Which source pixels make each resized pixel along one axis, and with what coefficients. They are
//! Pillow's.

use std::f64::consts::PI;
use std::ops::Range;

use super::Interpolation;

/// Coefficients are in units of 2 to the minus this power, which lets the largest fit 16 bits.
pub const PRECISION_BITS: i32 = 14;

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
        let first = from.start as i32;
        let end = from.end.ceil() as i32;
        // Widening the filter when shrinking is what antialiases.
        let reach = radius * scale.max(1.0);
        let narrowing = 1.0 / scale.max(1.0);
        let centre = |output: usize| from.start + (f64::from(output as i32) + 0.5) * scale;
        // Signed numbers of 32 bits convert to and from floats in one instruction.
        let span = |output| {
            let start = (centre(output) - reach + 0.5) as i32;
            let past = (centre(output) + reach + 0.5) as i32;
            start.max(first) as usize..past.min(end) as usize
        };
        let spans: Vec<Range<usize>> = wanted.clone().map(span).collect();
        let source = spans[0].start..spans[spans.len() - 1].end;
        let longest_span = spans.iter().map(Range::len).max().unwrap_or(1);
        let taps = longest_span.next_multiple_of(2);
        let mut starts = Vec::with_capacity(wanted.len());
        let mut coefficients = vec![0; wanted.len() * taps];
        let mut sums = vec![0.0; taps];
        for ((output, span), coefficients) in
            wanted.zip(spans).zip(coefficients.chunks_exact_mut(taps))
        {
            starts.push(span.start - source.start);
            let mut total = 0.0;
            let mut distance = f64::from(span.start as i32) + 0.5 - centre(output);
            for sum in &mut sums[..span.len()] {
                total += filter(distance.abs() * narrowing);
                *sum = total;
                distance += 1.0;
            }
            // Rounding running sums makes the coefficients add up to exactly one, however many
            // there are.
            let unit = f64::from(1 << PRECISION_BITS) / total;
            let mut given = 0;
            for (coefficient, sum) in coefficients.iter_mut().zip(&sums[..span.len()]) {
                let due = (sum * unit + 0.5) as i32;
                *coefficient = (due - given) as i16;
                given = due;
            }
        }
        Self {
            source,
            starts,
            taps,
            coefficients,
        }
    }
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
