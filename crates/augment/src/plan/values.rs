//! Steps that change colours, or the type of the values.

use super::{Curve, Line, Op, Plan};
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

    /// Floats are equalised as bytes.
    pub(super) fn equalize(&mut self) {
        let (dtype, form) = (self.shape.dtype, self.form);
        self.convert(Dtype::U8, true);
        self.curve(Curve::Equalize);
        self.convert(dtype, true);
        self.form = form;
    }

    /// `ranges` are those of brightness, contrast, saturation and hue.
    pub(super) fn jitter(&mut self, ranges: [Option<[f64; 2]>; 4], random: &mut Random) {
        let [brightness, contrast, saturation, hue] =
            ranges.map(|range| range.map(|it| random.between(it)));
        let mut changes = [
            brightness.map(|factor| Op::Curve(Curve::Brightness(factor as f32))),
            contrast.map(|factor| Op::Curve(Curve::Contrast(factor as f32))),
            saturation.map(|factor| Op::Saturation(factor as f32)),
            hue.map(Op::Hue),
        ];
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
        let (mean, std) = (per_channel(mean), per_channel(std));
        let lines = [0, 1, 2].map(|channel| Line {
            divisor: std[channel],
            term: -mean[channel] / std[channel],
        });
        self.push(Op::Scale(lines));
    }

    /// `ToTensor`, which leaves floats as they are.
    pub(super) fn become_floats(&mut self) {
        if self.shape.dtype == Dtype::U8 {
            self.convert(Dtype::F32, true);
        }
        self.become_tensor();
    }

    pub(super) fn convert(&mut self, dtype: Dtype, scale: bool) {
        match (self.shape.dtype == Dtype::U8, dtype == Dtype::U8) {
            (true, false) => self.push(Op::Scale([Line::over(if scale { 255.0 } else { 1.0 }); 3])),
            (false, true) => self.push(Op::ToBytes(if scale { JUST_BELOW_256 } else { 1.0 })),
            _ => {}
        }
        self.shape.dtype = dtype;
        self.become_tensor();
    }

    pub(super) fn take_form(&mut self, form: Form) {
        if !form.is_tensor() && self.shape.dtype != Dtype::U8 {
            self.push(Op::ToBytes(255.0));
            self.shape.dtype = Dtype::U8;
        }
        self.form = form;
    }

    fn become_tensor(&mut self) {
        if !self.form.is_tensor() {
            self.form = Form::Tensor;
        }
    }
}
