//! Mixes a batch's images, masks and labels in place.

use std::ops::Range;

use half::f16;
use half::slice::HalfFloatSliceExt;
use shardpack_codec::Area;
use shardpack_codec::simd::vectorized;

use super::Pairing;
use crate::Pixels;

/// About so many values of each sample are mixed at a time. Each is read twice, and the second time
/// it is then still in the processor's cache.
const BAND_VALUES: usize = 8192;

impl Pairing {
    /// `shape` is that of the batch: samples, and then channels first or last.
    pub fn mix_images(&self, images: Pixels, shape: [usize; 4], channels_first: bool) {
        let layout = Layout::new(shape, channels_first);
        match images {
            Pixels::U8(values) => self.mix(values, layout, blend_bytes),
            Pixels::F16(values) => self.mix(values, layout, blend_f16),
            Pixels::F32(values) => self.mix(values, layout, blend_floats),
        }
    }

    /// Gives masks the patches that their images get. `shape` is samples, height, width and
    /// channels.
    pub fn mix_masks<T: Copy>(&self, masks: &mut [T], shape: [usize; 4]) {
        self.mix(masks, Layout::new(shape, false), |_, _, _| {});
    }

    /// Smooths and mixes rows of labels, one for each sample.
    pub fn mix_labels(&self, labels: &mut [f32]) {
        let classes = labels.len() / self.partners.len();
        let spread = if self.multi_label {
            0.5
        } else {
            1.0 / classes as f32
        };
        for label in labels.iter_mut() {
            *label = *label * (1.0 - self.smoothing) + self.smoothing * spread;
        }
        // A label is blended even where its image gets a patch.
        let mut first = Vec::new();
        for cycle in self.cycles() {
            labels[cycle[0] * classes..][..classes].clone_into(&mut first);
            for_each_pair(
                labels,
                &cycle,
                classes,
                0..classes,
                &first,
                |at, own, other| blend_floats(own, other, self.mixes[at].own_share as f32),
            );
        }
    }

    fn mix<T: Copy>(&self, values: &mut [T], layout: Layout, blend: impl Fn(&mut [T], &[T], f32)) {
        if values.is_empty() || self.mixes.iter().all(|mix| mix.own_share == 1.0) {
            return;
        }
        let length = values.len() / self.partners.len();
        let row_length = layout.width * layout.pixel;
        let band_length = row_length * (BAND_VALUES / row_length).max(1);
        let mut first = values[..band_length.min(length)].to_vec();
        for cycle in self.cycles() {
            let last = &self.mixes[cycle[cycle.len() - 1]];
            for start in (0..length).step_by(band_length) {
                let band = start..length.min(start + band_length);
                let top = start / row_length;
                let first = &mut first[..band.len()];
                let original = &values[cycle[0] * length..][band.clone()];
                match &last.patch {
                    Some(patch) => layout.paste(first, original, top, patch),
                    None => first.copy_from_slice(original),
                }
                for_each_pair(
                    values,
                    &cycle,
                    length,
                    band,
                    first,
                    |at, own, other| match &self.mixes[at].patch {
                        Some(patch) => layout.paste(own, other, top, patch),
                        None => blend(own, other, self.mixes[at].own_share as f32),
                    },
                );
            }
        }
    }

    /// Following the partners leads back to the start. A sample that is its own is left out.
    fn cycles(&self) -> Vec<Vec<usize>> {
        let mut cycles = Vec::new();
        let mut is_done = vec![false; self.partners.len()];
        for start in 0..self.partners.len() {
            let mut cycle = Vec::new();
            let mut at = start;
            while !is_done[at] {
                is_done[at] = true;
                cycle.push(at);
                at = self.partners[at];
            }
            if cycle.len() > 1 {
                cycles.push(cycle);
            }
        }
        cycles
    }
}

/// Gives `change` a part of each sample of a cycle, and that of its partner as it was. The last
/// one's partner has changed by then, so `first` has a copy. Each sample has `length` values.
fn for_each_pair<T>(
    values: &mut [T],
    cycle: &[usize],
    length: usize,
    part: Range<usize>,
    first: &[T],
    change: impl Fn(usize, &mut [T], &[T]),
) {
    let part_of = |at: usize| at * length + part.start..at * length + part.end;
    for pair in cycle.windows(2) {
        let parts = values.get_disjoint_mut([part_of(pair[0]), part_of(pair[1])]);
        let [own, other] = parts.expect("samples do not overlap");
        change(pair[0], own, other);
    }
    let last = cycle[cycle.len() - 1];
    change(last, &mut values[part_of(last)], first);
}

/// How one image's values lie: planes of rows of pixels.
#[derive(Clone, Copy)]
struct Layout {
    height: usize,
    width: usize,
    pixel: usize,
}

impl Layout {
    fn new([_, first, second, third]: [usize; 4], channels_first: bool) -> Self {
        if channels_first {
            Self {
                height: second,
                width: third,
                pixel: 1,
            }
        } else {
            Self {
                height: first,
                width: second,
                pixel: third,
            }
        }
    }

    /// Both hold the same whole rows, which start at `top` of all planes' rows.
    fn paste<T: Copy>(self, own: &mut [T], other: &[T], top: usize, [rows, columns]: &Area) {
        let row_length = self.width * self.pixel;
        let part = columns.start * self.pixel..columns.end * self.pixel;
        let mut y = top % self.height;
        for (own, other) in own.chunks_mut(row_length).zip(other.chunks(row_length)) {
            if rows.contains(&y) {
                own[part.clone()].copy_from_slice(&other[part.clone()]);
            }
            y = if y + 1 == self.height { 0 } else { y + 1 };
        }
    }
}

fn blend_floats(own: &mut [f32], other: &[f32], share: f32) {
    vectorized(
        #[inline(always)]
        move || {
            for (own, other) in own.iter_mut().zip(other) {
                *own = *own * share + other * (1.0 - share);
            }
        },
    );
}

/// Rounds, in sixteen bits after the point.
fn blend_bytes(own: &mut [u8], other: &[u8], share: f32) {
    let share = (share * 65536.0).round() as u32;
    vectorized(
        #[inline(always)]
        move || {
            for (own, &other) in own.iter_mut().zip(other) {
                let sum = u32::from(*own) * share + u32::from(other) * (65536 - share);
                *own = ((sum + 32768) >> 16) as u8;
            }
        },
    );
}

fn blend_f16(own: &mut [f16], other: &[f16], share: f32) {
    const CHUNK: usize = 1024;
    let mut own_floats = [0.0; CHUNK];
    let mut other_floats = [0.0; CHUNK];
    for (own, other) in own.chunks_mut(CHUNK).zip(other.chunks(CHUNK)) {
        let own_floats = &mut own_floats[..own.len()];
        let other_floats = &mut other_floats[..own.len()];
        own.convert_to_f32_slice(own_floats);
        other.convert_to_f32_slice(other_floats);
        blend_floats(own_floats, other_floats, share);
        own.convert_from_f32_slice(own_floats);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::mixing::draw::Mix;

    #[test]
    fn bytes_are_blended_to_the_nearest() {
        let mix = Mix {
            own_share: 0.75,
            patch: None,
        };
        let pairing = Pairing {
            partners: vec![1, 0],
            mixes: vec![mix; 2],
            smoothing: 0.0,
            multi_label: false,
        };
        let mut images = [[0; 70], [255; 70]];
        pairing.mix_images(Pixels::U8(images.as_flattened_mut()), [2, 1, 70, 1], false);
        assert_eq!(images, [[64; 70], [191; 70]]);
    }

    #[test]
    fn each_sample_takes_from_its_partner_as_that_was() {
        const SHAPE: [usize; 4] = [6, 3, 70, 90];
        let [_, channels, height, width] = SHAPE;
        let length = channels * height * width;
        let before = Vec::from_iter((0..6 * length).map(|at| at as f32));
        for patched in [0b000000, 0b111111, 0b011001, 0b100110] {
            let mix = |sample: usize| Mix {
                own_share: 0.25,
                patch: (patched >> sample & 1 == 1).then(|| [sample..65 + sample, 9..20 + sample]),
            };
            let pairing = Pairing {
                partners: vec![2, 5, 3, 0, 4, 1],
                mixes: (0..6).map(mix).collect(),
                smoothing: 0.0,
                multi_label: false,
            };
            let mut images = before.clone();
            pairing.mix_images(Pixels::F32(&mut images), SHAPE, true);
            for (at, &found) in images.iter().enumerate() {
                let other = before[pairing.partners[at / length] * length + at % length];
                let (y, x) = (at / width % height, at % width);
                let expected = match &pairing.mixes[at / length].patch {
                    Some([rows, columns]) if rows.contains(&y) && columns.contains(&x) => other,
                    Some(_) => before[at],
                    None => 0.25 * before[at] + 0.75 * other,
                };
                assert_eq!(found, expected, "{patched:b} at {at}");
            }
        }
    }
}
