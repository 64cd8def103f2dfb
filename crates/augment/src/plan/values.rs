//! Steps that change colours, or the type of the values.

use super::{Curve, Op, Plan, Scaling};
use crate::random::Random;
use crate::recipe::per_channel;
use crate::{Dtype, Form};

/// torchvision's factor from floats to bytes, which gives each byte an equal share of 0..1.
const JUST_BELOW_256: f32 = 255.999;

impl Plan {
    pub(super) fn curve(&mut self, curve: Curve) {
        self.push(Op::Curve(curve));
    }

    pub(super) fn invert(&mut self) {
        self.curve(Curve::Solarize(f32::NEG_INFINITY));
    }

    pub(super) fn posterize(&mut self, bits: u32) {
        self.curve(Curve::Posterize { bits });
    }

    /// Floats are equalised as bytes.
    pub(super) fn equalize(&mut self) {
        let dtype = self.shape.dtype;
        let form = self.form;
        self.convert(Dtype::U8, true);
        self.curve(Curve::Equalize);
        self.convert(dtype, true);
        self.form = form;
    }

    /// `ranges` are those of brightness, contrast, saturation and hue.
    pub(super) fn jitter(&mut self, ranges: [Option<[f64; 2]>; 4], random: &mut Random) {
        let draw = |range: Option<[f64; 2]>| Some(random.uniform(range?));
        let mut changes = colour_changes(ranges.map(draw));
        random.shuffle(&mut changes);
        for change in changes.into_iter().flatten() {
            self.push(change);
        }
    }

    pub(super) fn grey(&mut self, channels: usize) {
        self.push(Op::Grey);
        self.shape.channels = channels;
    }

    pub(super) fn normalize(&mut self, mean: &[f32], std: &[f32]) {
        if self.shape.dtype == Dtype::U8 {
            self.convert(Dtype::F32, true);
        }
        let mean = per_channel(mean);
        let std = per_channel(std);
        let scalings = [0, 1, 2].map(|channel| Scaling {
            divisor: std[channel],
            term: -mean[channel] / std[channel],
        });
        self.push(Op::Scale(scalings));
    }

    /// `ToTensor`, which leaves floats as they are.
    pub(super) fn add_to_tensor(&mut self) {
        if self.shape.dtype == Dtype::U8 {
            self.convert(Dtype::F32, true);
        }
        self.mark_as_tensor();
    }

    pub(super) fn convert(&mut self, dtype: Dtype, scale: bool) {
        let from_bytes = self.shape.dtype == Dtype::U8;
        let to_bytes = dtype == Dtype::U8;
        if from_bytes && !to_bytes {
            let divisor = if scale { 255.0 } else { 1.0 };
            self.push(Op::Scale([Scaling::over(divisor); 3]));
        } else if to_bytes && !from_bytes {
            let factor = if scale { JUST_BELOW_256 } else { 1.0 };
            self.push(Op::ToBytes(factor));
        }
        self.shape.dtype = dtype;
        self.mark_as_tensor();
    }

    pub(super) fn convert_form(&mut self, form: Form) {
        if !form.is_tensor() && self.shape.dtype != Dtype::U8 {
            self.push(Op::ToBytes(255.0));
            self.shape.dtype = Dtype::U8;
        }
        self.form = form;
    }

    fn mark_as_tensor(&mut self) {
        if !self.form.is_tensor() {
            self.form = Form::Tensor;
        }
    }
}

/// The operation for each factor that was drawn, in the same order.
pub(super) fn colour_changes(factors: [Option<f64>; 4]) -> [Option<Op>; 4] {
    let [brightness, contrast, saturation, hue] = factors;
    [
        brightness.map(|factor| Op::Curve(Curve::Brightness(factor as f32))),
        contrast.map(|factor| Op::Curve(Curve::Contrast(factor as f32))),
        saturation.map(|factor| Op::Saturation(factor as f32)),
        hue.map(Op::Hue),
    ]
}
