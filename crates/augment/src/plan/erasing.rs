//! Random erasing, from Zhong and others, 2017.

use super::{EraseFill, Op, Plan};
use crate::random::Random;
use crate::recipe::Erasure;

/// How often a rectangle is drawn before the image is left as it is.
const TRIES: usize = 10;

impl Plan {
    /// Every place is as likely as its mirror image, so the flips that were put off can stay so.
    pub(super) fn erase(
        &mut self,
        scale: [f64; 2],
        ratio: [f64; 2],
        fill: EraseFill,
        random: &mut Random,
    ) {
        let size = self.shape.size;
        for _ in 0..TRIES {
            let area = f64::from(size[0]) * f64::from(size[1]) * random.uniform(scale);
            let aspect = random.log_uniform(ratio);
            let part =
                [area * aspect, area / aspect].map(|square| square.sqrt().round_ties_even() as u32);
            if part[0] < size[0] && part[1] < size[1] {
                let area = [0, 1].map(|axis| {
                    let start = random.up_to(size[axis] - part[axis]) as usize;
                    start..start + part[axis] as usize
                });
                return self.push(Op::Erase { area, fill });
            }
        }
    }

    /// timm's form, which shares the area among a random number of rectangles.
    pub(super) fn erase_several(
        &mut self,
        scale: [f64; 2],
        ratio: [f64; 2],
        [min, max]: [u32; 2],
        mode: Erasure,
        random: &mut Random,
    ) {
        let count = min + random.up_to(max - min);
        for _ in 0..count {
            let fill = match mode {
                Erasure::Const => EraseFill::Colour([0.0; 3]),
                Erasure::Rand => EraseFill::Colour([(); 3].map(|()| random.normal() as f32)),
                Erasure::Pixel => EraseFill::Noise {
                    seed: random.next(),
                },
            };
            let scale_each = scale.map(|share| share / f64::from(count));
            self.erase(scale_each, ratio, fill, random);
        }
    }
}
