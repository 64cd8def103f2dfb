//! Which samples of a batch are mixed with which, and how.

use shardpack_codec::Area;

use crate::random::Random;
use crate::recipe::{MixupMode, TimmMixup};
use crate::{Error, Extension, Transform};

/// A native step for a batch.
#[derive(Clone, Copy, Debug)]
pub struct Mixer<'a>(&'a Transform);

/// A mixer's draws for one batch.
#[derive(Clone, Debug)]
pub struct Pairing {
    /// For each sample, the one that it takes from. No two have the same.
    pub(super) partners: Vec<usize>,
    pub(super) mixes: Vec<Mix>,
    /// The share of each label that is spread over the others.
    pub(super) smoothing: f32,
    /// Whether each class is a question by itself, so that smoothing goes towards a half.
    pub(super) multi_label: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Mix {
    /// The share of a sample's own label and, unless there is a patch, of its own image.
    pub own_share: f64,
    /// The area that is taken from the partner's image.
    pub patch: Option<Area>,
}

const UNMIXED: Mix = Mix {
    own_share: 1.0,
    patch: None,
};

impl<'a> Mixer<'a> {
    pub(super) fn new(transform: &'a Transform) -> Option<Self> {
        transform.mixes_a_batch().then_some(Self(transform))
    }

    /// The length of a row of labels, if the step states it.
    pub fn classes(&self) -> Option<usize> {
        let classes = match *self.0 {
            Transform::MixUp { num_classes, .. } | Transform::CutMix { num_classes, .. } => {
                num_classes?
            }
            _ => self.timm()?.num_classes,
        };
        Some(classes as usize)
    }

    /// Whether it may blend two images, which masks cannot follow.
    pub fn blends(&self) -> bool {
        matches!(self.0, Transform::MixUp { .. })
            || self.timm().is_some_and(|mixup| mixup.mixup_alpha > 0.0)
    }

    /// An error that names the step.
    pub fn error(&self, reason: impl Into<String>) -> Error {
        self.0.error(reason)
    }

    /// Draws for a batch of so many images of this height and width.
    pub fn draw(&self, samples: usize, size: [usize; 2], seed: u64) -> Pairing {
        let mut random = Random(seed);
        let mix = match *self.0 {
            Transform::MixUp { alpha, .. } => Mix {
                own_share: random.beta(alpha),
                patch: None,
            },
            Transform::CutMix { alpha, .. } => {
                let side_share = (1.0 - random.beta(alpha)).sqrt();
                let sides = size.map(|length| 2 * (0.5 * side_share * length as f64) as usize);
                cut_mix(random_box(sides, size, &mut random), size)
            }
            _ => {
                let mixup = self.timm().expect("there is no other mixer");
                return draw_as_timm(mixup, samples, size, &mut random);
            }
        };
        let partners = (0..samples)
            .map(|at| (at + samples - 1) % samples)
            .collect();
        Pairing {
            partners,
            mixes: vec![mix; samples],
            smoothing: 0.0,
            multi_label: false,
        }
    }

    fn timm(&self) -> Option<&'a TimmMixup> {
        match self.0.extension()? {
            Extension::TimmMixup(mixup) => Some(mixup),
            _ => None,
        }
    }
}

/// timm pairs the first sample with the last. In a batch of an odd size, which it refuses, the
/// middle one stays.
fn draw_as_timm(
    mixup: &TimmMixup,
    samples: usize,
    size: [usize; 2],
    random: &mut Random,
) -> Pairing {
    let partners: Vec<usize> = (0..samples).rev().collect();
    let mut mixes: Vec<Mix> = Vec::with_capacity(samples);
    for (at, &partner) in partners.iter().enumerate() {
        let mix = match mixup.mode {
            MixupMode::Batch if at > 0 => mixes[0].clone(),
            MixupMode::Pair if partner < at => mixes[partner].clone(),
            _ => timm_mix(mixup, size, random),
        };
        mixes.push(mix);
    }
    Pairing {
        partners,
        mixes,
        smoothing: mixup.label_smoothing as f32,
        multi_label: mixup.multi_label,
    }
}

fn timm_mix(mixup: &TimmMixup, size: [usize; 2], random: &mut Random) -> Mix {
    if !random.chance(mixup.prob) {
        return UNMIXED;
    }
    let cuts =
        mixup.cutmix_alpha > 0.0 && (mixup.mixup_alpha <= 0.0 || random.chance(mixup.switch_prob));
    if !cuts {
        return Mix {
            own_share: random.beta(mixup.mixup_alpha),
            patch: None,
        };
    }
    if let Some(shares) = mixup.cutmix_minmax {
        let patch = size.map(|length| {
            let [min, max] = shares.map(|share| (share * length as f64) as u32);
            let side = min + random.up_to((max - min).saturating_sub(1));
            let start = random.up_to(length as u32 - side) as usize;
            start..start + side as usize
        });
        return cut_mix(patch, size);
    }
    let own_share = random.beta(mixup.cutmix_alpha);
    let sides = size.map(|length| ((1.0 - own_share).sqrt() * length as f64) as usize);
    let mix = cut_mix(random_box(sides, size, random), size);
    if mixup.correct_lam {
        mix
    } else {
        Mix { own_share, ..mix }
    }
}

/// What lies within the image of a rectangle around a random pixel.
fn random_box(sides: [usize; 2], size: [usize; 2], random: &mut Random) -> Area {
    [0, 1].map(|axis| {
        let centre = random.up_to(size[axis] as u32 - 1) as usize;
        let start = centre.saturating_sub(sides[axis] / 2);
        let end = centre + sides[axis].div_ceil(2);
        start..end.min(size[axis])
    })
}

fn cut_mix(patch: Area, [height, width]: [usize; 2]) -> Mix {
    let share = (patch[0].len() * patch[1].len()) as f64 / (height * width) as f64;
    Mix {
        own_share: 1.0 - share,
        patch: Some(patch),
    }
}
