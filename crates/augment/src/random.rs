//! SplitMix64, and the distributions that recipes draw from.
//!
//! A resumed run gets the same batches only while these draws stay as they are. That is why they do
//! not come from a library, whose values may change with its version.

use std::f64::consts::TAU;

#[derive(Clone, Debug)]
pub(crate) struct Random(pub u64);

/// The seed of a stream that is unrelated to that of `seed`, and to those with other numbers.
pub(crate) fn derive(seed: u64, number: u64) -> u64 {
    Random(Random(!seed).next() ^ number).next()
}

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ (mixed >> 31)
    }

    /// A number from `min` up to, but not including, `max`.
    pub fn uniform(&mut self, [min, max]: [f64; 2]) -> f64 {
        let unit = (self.next() >> 11) as f64 / (1u64 << 53) as f64;
        min + (max - min) * unit
    }

    /// A number whose logarithm is uniform.
    pub fn log_uniform(&mut self, range: [f64; 2]) -> f64 {
        self.uniform(range.map(f64::ln)).exp()
    }

    /// A whole number from 0 to `max` inclusive.
    pub fn up_to(&mut self, max: u32) -> u32 {
        ((u128::from(self.next()) * (u128::from(max) + 1)) >> 64) as u32
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.uniform([0.0, 1.0]) < probability
    }

    /// 1 or -1.
    pub fn sign(&mut self) -> f64 {
        if self.chance(0.5) { -1.0 } else { 1.0 }
    }

    /// One of the items, of which there must be some.
    pub fn choose<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.up_to(items.len() as u32 - 1) as usize]
    }

    /// A position, in proportion to its weight. Some weight must be above zero.
    pub fn weighted(&mut self, weights: &[f64]) -> usize {
        let mut point = self.uniform([0.0, weights.iter().sum()]);
        for (position, weight) in weights.iter().enumerate() {
            point -= weight;
            if point < 0.0 {
                return position;
            }
        }
        // Rounding has put the point at the very end.
        let last_usable = weights.iter().rposition(|&weight| weight > 0.0);
        last_usable.unwrap_or(0)
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.up_to(last as u32) as usize);
        }
    }

    /// From the standard normal distribution, by Box and Muller.
    pub fn normal(&mut self) -> f64 {
        let radius = (-2.0 * self.ln_of_uniform()).sqrt();
        radius * self.uniform([0.0, TAU]).cos()
    }

    /// From Beta(alpha, alpha).
    pub fn beta(&mut self, alpha: f64) -> f64 {
        self.dirichlet(alpha, 2)[0]
    }

    /// Shares that add up to one, from the symmetric Dirichlet distribution.
    pub fn dirichlet(&mut self, alpha: f64, count: usize) -> Vec<f64> {
        let logarithms: Vec<f64> = (0..count).map(|_| self.log_gamma(alpha)).collect();
        let largest = logarithms.iter().copied().fold(f64::MIN, f64::max);
        let shares: Vec<f64> = logarithms
            .iter()
            .map(|logarithm| (logarithm - largest).exp())
            .collect();
        let total: f64 = shares.iter().sum();
        shares.iter().map(|share| share / total).collect()
    }

    /// The logarithm of a uniform number above 0 and up to 1.
    fn ln_of_uniform(&mut self) -> f64 {
        (1.0 - self.uniform([0.0, 1.0])).ln()
    }

    /// The logarithm of a draw from Gamma(shape), by Marsaglia and Tsang. For a small shape the
    /// draw itself would often be too small for a float.
    fn log_gamma(&mut self, shape: f64) -> f64 {
        if shape < 1.0 {
            return (self.log_gamma(shape + 1.0) + self.ln_of_uniform() / shape).max(f64::MIN);
        }
        let scale = shape - 1.0 / 3.0;
        loop {
            let normal = self.normal();
            let cube = (1.0 + normal / (9.0 * scale).sqrt()).powi(3);
            if cube > 0.0
                && self.ln_of_uniform() < normal * normal / 2.0 + scale * (1.0 - cube + cube.ln())
            {
                return (scale * cube).ln();
            }
        }
    }
}
