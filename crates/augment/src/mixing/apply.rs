//! Mixes a batch's images, masks and labels in place.

use half::f16;
use half::slice::HalfFloatSliceExt;
use shardpack_codec::Area;
use shardpack_codec::simd::vectorized;

use super::Pairing;
use crate::Pixels;

/// Images are mixed in stripes of about this size, so that a stripe is still in the processor's
/// cache when its partner needs it, and many threads can share a batch.
const STRIPE_BYTES: usize = 16 << 10;

/// Mixes one stripe of all images of a batch.
pub type MixingJob<'a> = Box<dyn FnOnce() + Send + 'a>;

impl Pairing {
    /// `shape` is that of the batch: samples, and then channels first or last.
    pub fn mix_images(&self, images: Pixels, shape: [usize; 4], channels_first: bool) {
        for job in self.image_jobs(images, shape, channels_first) {
            job();
        }
    }

    /// The work of [`Self::mix_images`], in parts that may run at once.
    pub fn image_jobs<'a>(
        &'a self,
        images: Pixels<'a>,
        shape: [usize; 4],
        channels_first: bool,
    ) -> Vec<MixingJob<'a>> {
        let layout = Layout::new(shape, channels_first);
        match images {
            Pixels::U8(values) => self.jobs(values, layout, blend_bytes),
            Pixels::F16(values) => self.jobs(values, layout, blend_f16),
            Pixels::F32(values) => self.jobs(values, layout, blend_floats),
        }
    }

    /// The work of giving masks the patches that their images get. `shape` is samples, height,
    /// width and channels.
    pub fn mask_jobs<'a, T: Copy + Send>(
        &'a self,
        masks: &'a mut [T],
        shape: [usize; 4],
    ) -> Vec<MixingJob<'a>> {
        self.jobs(masks, Layout::new(shape, false), |_, _, _| {})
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
        let mut rows: Vec<_> = labels.chunks_exact_mut(classes).collect();
        self.for_each_pair(&mut rows, |at, own, other| {
            blend_floats(own, other, self.mixes[at].own_share as f32)
        });
    }

    fn jobs<'a, T: Copy + Send>(
        &'a self,
        values: &'a mut [T],
        layout: Layout,
        blend: fn(&mut [T], &[T], f32),
    ) -> Vec<MixingJob<'a>> {
        if values.is_empty() || self.mixes.iter().all(|mix| mix.own_share == 1.0) {
            return Vec::new();
        }
        let samples = self.partners.len();
        let length = values.len() / samples;
        let row_length = layout.width * layout.pixel;
        let stripe_rows = STRIPE_BYTES.div_ceil(row_length * size_of::<T>());
        let stripe_length = stripe_rows * row_length;
        let mut stripes = Vec::new();
        stripes.resize_with(length.div_ceil(stripe_length), || {
            Vec::with_capacity(samples)
        });
        for image in values.chunks_exact_mut(length) {
            for (stripe, part) in stripes.iter_mut().zip(image.chunks_mut(stripe_length)) {
                stripe.push(part);
            }
        }

        let mut jobs = Vec::<MixingJob>::with_capacity(stripes.len());
        for (number, mut stripe) in stripes.into_iter().enumerate() {
            let change = move |at: usize, own: &mut [T], other: &[T]| match &self.mixes[at].patch {
                Some(patch) => layout.paste(own, other, number * stripe_rows, patch),
                None => blend(own, other, self.mixes[at].own_share as f32),
            };
            jobs.push(Box::new(move || self.for_each_pair(&mut stripe, change)));
        }
        jobs
    }

    /// Gives `change` each sample's values, and its partner's as they were. Following the partners
    /// leads back to the start, so only that one needs a copy.
    fn for_each_pair<T: Copy>(
        &self,
        samples: &mut [&mut [T]],
        change: impl Fn(usize, &mut [T], &[T]),
    ) {
        let mut is_done = vec![false; self.partners.len()];
        let mut first = Vec::new();
        for start in 0..self.partners.len() {
            if is_done[start] || self.partners[start] == start {
                continue;
            }
            first.clear();
            first.extend_from_slice(samples[start]);
            let mut at = start;
            while self.partners[at] != start {
                let pair = samples.get_disjoint_mut([at, self.partners[at]]);
                let [own, other] = pair.expect("a partner is another sample");
                change(at, own, other);
                at = self.partners[at];
                is_done[at] = true;
            }
            change(at, samples[at], &first);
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

    /// The stripes start at `first_row`, which counts through all planes.
    fn paste<T: Copy>(self, own: &mut [T], other: &[T], first_row: usize, [rows, columns]: &Area) {
        let row_length = self.width * self.pixel;
        let mut y = first_row % self.height;
        for row in (0..own.len()).step_by(row_length) {
            if rows.contains(&y) {
                let part = row + columns.start * self.pixel..row + columns.end * self.pixel;
                own[part.clone()].copy_from_slice(&other[part]);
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
