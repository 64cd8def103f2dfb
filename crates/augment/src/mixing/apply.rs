//! Mixes a batch's images, masks and labels in place.

use half::f16;
use half::slice::HalfFloatSliceExt;
use shardpack_codec::Area;
use shardpack_codec::simd::vectorized;

use super::Pairing;
use crate::Pixels;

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
        self.for_each_pair(labels, |at, own, other| {
            blend_floats(own, other, self.mixes[at].own_share as f32)
        });
    }

    fn mix<T: Copy>(&self, values: &mut [T], layout: Layout, blend: impl Fn(&mut [T], &[T], f32)) {
        if self.mixes.iter().all(|mix| mix.own_share == 1.0) {
            return;
        }
        self.for_each_pair(values, |at, own, other| match &self.mixes[at].patch {
            Some(patch) => layout.paste(own, other, patch),
            None => blend(own, other, self.mixes[at].own_share as f32),
        });
    }

    /// Gives `change` each sample's values, and its partner's as they were. Following the partners
    /// leads back to the start, so only that one needs a copy.
    fn for_each_pair<T: Copy>(&self, values: &mut [T], change: impl Fn(usize, &mut [T], &[T])) {
        let length = values.len() / self.partners.len();
        let sample = |at: usize| at * length..(at + 1) * length;
        let mut is_done = vec![false; self.partners.len()];
        let mut first = Vec::new();
        for start in 0..self.partners.len() {
            if is_done[start] || self.partners[start] == start {
                continue;
            }
            values[sample(start)].clone_into(&mut first);
            let mut at = start;
            while self.partners[at] != start {
                let pair = values.get_disjoint_mut([sample(at), sample(self.partners[at])]);
                let [own, other] = pair.expect("samples do not overlap");
                change(at, own, other);
                at = self.partners[at];
                is_done[at] = true;
            }
            change(at, &mut values[sample(at)], &first);
        }
    }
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

    fn paste<T: Copy>(self, own: &mut [T], other: &[T], [rows, columns]: &Area) {
        let row_length = self.width * self.pixel;
        for plane in (0..own.len()).step_by(self.height * row_length) {
            for row in rows.clone().map(|y| plane + y * row_length) {
                let part = row + columns.start * self.pixel..row + columns.end * self.pixel;
                own[part.clone()].copy_from_slice(&other[part]);
            }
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
