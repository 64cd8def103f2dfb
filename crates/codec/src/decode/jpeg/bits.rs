//! Two ways to read the bits of a scan's pixel data. Both read on past the end of an interval, so
//! the caller must check how far they came before trusting what they read.

/// The least pixel data that there may be, with what follows it.
pub(super) const MIN_BYTES: usize = 8;

/// At least 57 bits from this one on, first at the top.
#[inline(always)]
pub(super) fn window_at(data: &[u8], bit: usize) -> u64 {
    word_at(data, bit / 8) << (bit % 8)
}

#[inline(always)]
fn word_at(data: &[u8], byte: usize) -> u64 {
    let start = byte.min(data.len() - MIN_BYTES);
    u64::from_be_bytes(*data[start..].first_chunk().expect("so many follow"))
}

/// It takes more registers than [`window_at`], but its loads need not wait for the latest look-up.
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
    pub fn new(data: &'a [u8], bit: usize) -> Self {
        let mut reader = Self {
            data,
            next_byte: bit / 8,
            window: 0,
            count: 0,
        };
        reader.refill();
        reader.skip((bit % 8) as u8);
        reader
    }

    /// Brings the window to 56 bits or more.
    #[inline(always)]
    pub fn refill(&mut self) {
        self.window |= word_at(self.data, self.next_byte).wrapping_shr(self.count);
        self.next_byte += (63 - self.count as usize) >> 3;
        self.count |= 56;
    }

    #[inline(always)]
    pub fn skip(&mut self, bits: u8) {
        self.window = self.window.wrapping_shl(bits.into());
        self.count -= u32::from(bits);
    }

    /// The number of the next bit.
    #[inline(always)]
    pub fn bit(&self) -> usize {
        8 * self.next_byte - self.count as usize
    }
}
