//! SplitMix64. Resumed runs get the same crops only while these draws stay as they are.

pub(super) struct Random(pub u64);

impl Random {
    pub fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ (mixed >> 31)
    }

    /// A number from `least` up to, but not including, `greatest`.
    pub fn between(&mut self, [least, greatest]: [f64; 2]) -> f64 {
        least + (greatest - least) * ((self.next() >> 11) as f64 / (1u64 << 53) as f64)
    }

    /// A whole number from 0 to `greatest` inclusive.
    pub fn up_to(&mut self, greatest: u32) -> u32 {
        ((u128::from(self.next()) * (u128::from(greatest) + 1)) >> 64) as u32
    }
}
