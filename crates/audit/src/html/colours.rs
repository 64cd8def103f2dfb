//! The colours of classes and of a mask's values, which are the same in every picture.

use std::collections::BTreeSet;
use std::fmt::{self, Write};

#[derive(Clone, Copy, Default)]
pub(super) struct Rgb([u8; 3]);

impl Rgb {
    /// A light colour, so that black text can be read on it.
    pub(super) fn numbered(number: u32) -> Self {
        // Steps of the golden angle keep the hues of neighbouring numbers apart.
        let hue = f64::from(number) * 2.399_963;
        // Hues come close again after five and eight steps, where the shades then differ.
        let (middle, swing) = [(175.0, 120.0), (135.0, 85.0), (210.0, 65.0)][number as usize % 3];
        let level = |phase: f64| (middle + swing * (hue - phase).cos()) as u8;
        Self([0.0, 2.094, 4.189].map(level))
    }

    pub(super) fn blend_into(self, pixel: &mut [u8], opacity: f32) {
        for (channel, own) in pixel.iter_mut().zip(self.0) {
            *channel = (f32::from(*channel) * (1.0 - opacity) + f32::from(own) * opacity) as u8;
        }
    }

    pub(super) fn swatch(self) -> String {
        format!("<i class=\"swatch\" style=\"background:{self}\"></i>")
    }
}

/// As CSS has it.
impl fmt::Display for Rgb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [red, green, blue] = self.0;
        write!(f, "#{red:02x}{green:02x}{blue:02x}")
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum MaskValue {
    Number(u32),
    /// Of a mask that is stored as RGB, and is shown in its own colours.
    Colour([u8; 3]),
}

impl MaskValue {
    pub(super) fn new(number: u32, is_colour: bool) -> Self {
        let [_, red, green, blue] = number.to_be_bytes();
        if is_colour {
            Self::Colour([red, green, blue])
        } else {
            Self::Number(number)
        }
    }

    pub(super) fn colour(self) -> Rgb {
        match self {
            Self::Number(number) => Rgb::numbered(number),
            Self::Colour(channels) => Rgb(channels),
        }
    }
}

/// The first values, each beside its colour.
pub(super) fn legend(values: &BTreeSet<MaskValue>, max_values: usize) -> String {
    let mut html = String::new();
    for value in values.iter().take(max_values) {
        let name = match value {
            MaskValue::Number(number) => number.to_string(),
            MaskValue::Colour(_) => value.colour().to_string(),
        };
        let _ = write!(html, "<span>{}{name}</span>", value.colour().swatch());
    }
    if values.len() > max_values {
        let _ = write!(html, "<span>and {} more</span>", values.len() - max_values);
    }
    html
}
