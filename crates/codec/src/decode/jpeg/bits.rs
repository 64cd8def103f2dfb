//! A reader of the bits of a scan's pixel data.

/// Reads on past the end of its interval, so the caller must check `used` before trusting what it
/// read.
#[derive(Clone, Copy)]
pub(super) struct BitReader<'a> {
    data: &'a [u8],
    next_byte: usize,
    /// The coming bits, first at the top.
    pub window: u64,
    /// How many of them are accounted for.
    count: u32,
}

impl<'a> BitReader<'a> {
    #[inline(always)]
    pub fn new(data: &'a [u8]) -> Self {
        Self {
            data,
            next_byte: 0,
            window: 0,
            count: 0,
        }
    }

    /// Brings the window to 56 bits or more.
    #[inline(always)]
    pub fn refill(&mut self) {
        if let Some(&[a, b, c, d, e, f, g, h]) = self.data.get(self.next_byte..self.next_byte + 8) {
            self.window |= u64::from_be_bytes([a, b, c, d, e, f, g, h]) >> self.count;
        }
        self.next_byte += (63 - self.count as usize) >> 3;
        self.count |= 56;
    }

    #[inline(always)]
    pub fn skip(&mut self, bits: u8) {
        self.window <<= bits;
        self.count -= u32::from(bits);
    }

    pub fn used(&self) -> usize {
        8 * self.next_byte - self.count as usize
    }
}
