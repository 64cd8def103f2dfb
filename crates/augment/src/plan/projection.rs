//! The maps of rotations, affine steps and perspectives. Points here are x first, as in Pillow.

/// A 3 × 3 matrix, by rows, that takes a point of the result to the point of the input that shows
/// there.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Projection(pub [[f64; 3]; 3]);

/// What torchvision's `affine` takes. Angles are in degrees.
pub(super) struct Affine {
    pub center: [f64; 2],
    /// Clockwise.
    pub angle: f64,
    pub shift: [f64; 2],
    pub scale: f64,
    pub shear: [f64; 2],
}

impl Projection {
    const IDENTITY: Self = Self::linear([1.0, 0.0], [0.0, 1.0]);

    const fn linear([a, b]: [f64; 2], [d, e]: [f64; 2]) -> Self {
        Self([[a, b, 0.0], [d, e, 0.0], [0.0, 0.0, 1.0]])
    }

    pub(super) fn shear_x(slope: f64) -> Self {
        Self::linear([1.0, slope], [0.0, 1.0])
    }

    pub(super) fn shear_y(slope: f64) -> Self {
        Self::linear([1.0, 0.0], [slope, 1.0])
    }

    /// Shows what lies this far to the right and below.
    pub(super) fn offset(by: [f64; 2]) -> Self {
        Self::IDENTITY.showing(by, [0.0; 2])
    }

    /// Turns anticlockwise about `center`.
    pub(super) fn rotation(degrees: f64, center: [f64; 2]) -> Self {
        // Rounding makes right angles exact.
        let (sin, cos) = (-degrees.rem_euclid(360.0)).to_radians().sin_cos();
        let [sin, cos] = [sin, cos].map(|value| (value * 1e15).round() / 1e15);
        Self::linear([cos, sin], [-sin, cos]).showing(center, center)
    }

    /// The inverse of shearing along y and then x, turning and scaling, all about the centre, and
    /// then shifting.
    pub(super) fn affine(affine: &Affine) -> Self {
        let Affine {
            center,
            angle,
            shift,
            scale,
            shear,
        } = *affine;
        let [angle, shear_x, shear_y] = [angle, shear[0], shear[1]].map(f64::to_radians);
        let a = (angle - shear_y).cos() / shear_y.cos();
        let c = (angle - shear_y).sin() / shear_y.cos();
        let b = -(a * shear_x.tan() + angle.sin());
        let d = angle.cos() - c * shear_x.tan();
        let moved = [center[0] + shift[0], center[1] + shift[1]];
        Self::linear([d / scale, -b / scale], [-c / scale, a / scale]).showing(center, moved)
    }

    /// Shows the corners of a rectangle that reaches from the origin to `far` at these points,
    /// which go clockwise from the top left. Where three of them lie on a line there is no such
    /// map, and nothing moves.
    pub(super) fn perspective(
        far: [f64; 2],
        [first, second, third, fourth]: [[f64; 2]; 4],
    ) -> Self {
        let minus = |a: [f64; 2], b: [f64; 2]| [a[0] - b[0], a[1] - b[1]];
        let cross = |a: [f64; 2], b: [f64; 2]| a[0] * b[1] - a[1] * b[0];
        let right = minus(second, third);
        let bottom = minus(fourth, third);
        let skew = minus(minus(first, second), bottom);
        let g = cross(skew, bottom) / cross(right, bottom);
        let h = cross(right, skew) / cross(right, bottom);
        let row = |axis: usize| {
            let origin = first[axis];
            [
                second[axis] * (1.0 + g) - origin,
                fourth[axis] * (1.0 + h) - origin,
                origin,
            ]
        };
        let from_unit_square = Self([row(0), row(1), [g, h, 1.0]]);

        let Self(inverse) = from_unit_square.inverse();
        let determinant: f64 = (0..3)
            .map(|column| from_unit_square.0[0][column] * inverse[column][0])
            .sum();
        if !determinant.is_finite() || determinant.abs() < 1e-9 {
            return Self::IDENTITY;
        }
        let scales = [far[0], far[1], 1.0];
        Self([0, 1, 2].map(|row| inverse[row].map(|entry| entry * scales[row])))
    }

    /// The map that goes the other way. It is the adjugate, which is the inverse but for a factor
    /// that a projection ignores.
    pub fn inverse(&self) -> Self {
        let entry = |row: usize, column: usize| self.0[row % 3][column % 3];
        let adjugate = |row: usize, column: usize| {
            entry(column + 1, row + 1) * entry(column + 2, row + 2)
                - entry(column + 1, row + 2) * entry(column + 2, row + 1)
        };
        Self([0, 1, 2].map(|row| [0, 1, 2].map(|column| adjugate(row, column))))
    }

    /// The same affine map, shifted so that the input's point `source` shows at `place`.
    pub(super) fn showing(mut self, source: [f64; 2], place: [f64; 2]) -> Self {
        for (row, source) in self.0.iter_mut().zip(source) {
            row[2] = source - (row[0] * place[0] + row[1] * place[1]);
        }
        self
    }

    /// Where it takes a point.
    pub fn apply(&self, point: [f64; 2]) -> [f64; 2] {
        let [x, y, divisor] = self.multiply(point);
        [x / divisor, y / divisor]
    }

    /// Whether no point between these goes to infinity, as one on a perspective's horizon does.
    pub fn keeps_finite(&self, points: [[f64; 2]; 4]) -> bool {
        let divisors = points.map(|point| self.multiply(point)[2]);
        divisors.iter().all(|divisor| divisor * divisors[0] > 0.0)
    }

    fn multiply(&self, [x, y]: [f64; 2]) -> [f64; 3] {
        self.0.map(|row| row[0] * x + row[1] * y + row[2])
    }

    pub fn is_affine(&self) -> bool {
        self.0[2] == [0.0, 0.0, 1.0]
    }

    /// The same map for a pixel's column and row, in place of the point at its centre.
    pub fn of_pixels(mut self) -> Self {
        for row in &mut self.0 {
            row[2] += (row[0] + row[1]) / 2.0;
        }
        self
    }

    /// Rounds to 16 bits after the point where Pillow does for nearest pixels, which settles ties
    /// its way.
    pub fn in_fixed_point(mut self) -> Self {
        let only_scales = self.0[0][1] == 0.0 && self.0[1][0] == 0.0;
        if self.is_affine() && !only_scales {
            for entry in self.0.as_flattened_mut() {
                *entry = (*entry * 65536.0 + 0.5).floor() / 65536.0;
            }
        }
        self
    }
}
