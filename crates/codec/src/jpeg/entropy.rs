//! Reads blocks from the data between two markers, whatever that holds.
//!
//! As in libjpeg, zeros follow the end of the data, bits that are no code stand for the symbol 0,
//! and a coefficient past the end of a block takes the place of its last.

use super::code::Code;
use super::frame::{Band, Block};

/// libjpeg has taken so many bits when it finds that they are no code.
const BAD_CODE_BITS: u32 = 17;

pub(super) struct BlockReader<'a> {
    /// What has not been loaded yet, with its escapes.
    rest: &'a [u8],
    /// The coming bits, first at the top.
    window: u64,
    window_bits: u32,
    /// The zeros that have been loaded past the end of the data.
    padding_bits: u32,
    /// The last DC coefficient of each of the scan's components.
    dc: [i16; 4],
    /// The end-of-band run: the coming blocks that gain no coefficient.
    eob_run: u32,
    pub has_bad_code: bool,
}

impl<'a> BlockReader<'a> {
    pub fn new(data: &'a [u8]) -> Self {
        Self {
            rest: data,
            window: 0,
            window_bits: 0,
            padding_bits: 0,
            dc: [0; 4],
            eob_run: 0,
            has_bad_code: false,
        }
    }

    /// Whether it has taken more bits than there are.
    pub fn is_exhausted(&self) -> bool {
        self.padding_bits > self.window_bits
    }

    /// What the zeros past the end come to is no further fault.
    #[cold]
    fn note_bad_code(&mut self) {
        self.has_bad_code |= !self.is_exhausted();
    }

    /// The whole bytes that no block has used.
    pub fn unused_bytes(&mut self) -> usize {
        let loaded = self.window_bits.saturating_sub(self.padding_bits) as usize / 8;
        loaded + std::iter::from_fn(|| self.next_byte()).count()
    }

    #[inline]
    fn next_byte(&mut self) -> Option<u8> {
        let byte = *self.rest.split_off_first()?;
        if byte == 0xFF {
            // Any fill bytes, and the zero that makes it data.
            while *self.rest.split_off_first()? == 0xFF {}
        }
        Some(byte)
    }

    /// Makes sure of 32 bits.
    #[inline]
    fn refill(&mut self) {
        if self.window_bits >= 32 {
            return;
        }
        while self.window_bits <= 56 {
            match self.next_byte() {
                Some(byte) => self.window |= u64::from(byte) << (56 - self.window_bits),
                None => self.padding_bits += 8,
            }
            self.window_bits += 8;
        }
    }

    #[inline]
    fn skip(&mut self, count: u32) {
        self.window <<= count;
        self.window_bits -= count;
    }

    #[inline]
    fn take(&mut self, count: u8) -> u32 {
        self.refill();
        let bits = self.window >> 1 >> (63 - count);
        self.skip(count.into());
        bits as u32
    }

    /// A signed value of so many bits.
    #[inline]
    fn value(&mut self, size: u8) -> i16 {
        let bits = self.take(size) as i32;
        let is_negative = bits < (1 << size) >> 1;
        let offset = if is_negative { 1 - (1 << size) } else { 0 };
        (bits + offset) as i16
    }

    /// The high and low halves of the next symbol.
    #[inline]
    fn symbol(&mut self, code: &Code) -> (u8, u8) {
        self.refill();
        let Some(found) = code.find(self.window) else {
            self.skip(BAD_CODE_BITS);
            self.note_bad_code();
            return (0, 0);
        };
        self.skip(found.length);
        (found.symbol >> 4, found.symbol & 15)
    }

    /// Adds a band to a block of the scan's component `member`.
    pub fn read(&mut self, member: usize, [dc, ac]: &[Code; 2], band: &Band, block: &mut Block) {
        let first = *band.coefficients.start();
        if first == 0 && band.is_refining {
            block[0] |= (self.take(1) as i16) << band.shift;
        } else if first == 0 {
            let (_, size) = self.symbol(dc);
            let difference = self.value(size);
            self.dc[member] = self.dc[member].wrapping_add(difference);
            block[0] = self.dc[member] << band.shift;
        }
        if band.is_refining && first > 0 {
            self.refine_ac(ac, band, block);
        } else {
            self.read_ac(ac, band, block);
        }
    }

    fn read_ac(&mut self, code: &Code, band: &Band, block: &mut Block) {
        if self.eob_run > 0 {
            self.eob_run -= 1;
            return;
        }
        let first = *band.coefficients.start();
        let last = *band.coefficients.end();
        let mut position = first.max(1);
        while position <= last {
            let (zeros, size) = self.symbol(code);
            if size == 0 && zeros < 15 {
                // Only the bands of a progressive file, which have no DC, end in runs.
                if first > 0 {
                    self.eob_run = (1 << zeros) + self.take(zeros) - 1;
                }
                return;
            }
            position += usize::from(zeros);
            if position > last {
                self.note_bad_code();
            }
            if size > 0 {
                block[position.min(63)] = self.value(size) << band.shift;
            }
            position += 1;
        }
    }

    fn refine_ac(&mut self, code: &Code, band: &Band, block: &mut Block) {
        let last = *band.coefficients.end();
        let unit = 1 << band.shift;
        let mut position = *band.coefficients.start();
        while self.eob_run == 0 && position <= last {
            let (zeros, size) = self.symbol(code);
            if size == 0 && zeros < 15 {
                self.eob_run = (1 << zeros) + self.take(zeros);
                break;
            }
            if size > 1 {
                self.note_bad_code();
            }
            let value = if size > 0 { self.value(1) * unit } else { 0 };
            position += self.refine_known(&mut block[position..=last], zeros, unit);
            if value != 0 {
                block[position.min(63)] = value;
            }
            position += 1;
        }
        if self.eob_run > 0 {
            self.refine_known(&mut block[position..=last], u8::MAX, unit);
            self.eob_run -= 1;
        }
    }

    /// Passes so many zeros, and takes a bit for each other coefficient on the way. Gives the
    /// position of the next zero, or else the end.
    #[inline]
    fn refine_known(&mut self, coefficients: &mut [i16], mut zeros: u8, unit: i16) -> usize {
        for (position, coefficient) in coefficients.iter_mut().enumerate() {
            if *coefficient != 0 {
                if self.take(1) == 1 && *coefficient & unit == 0 {
                    *coefficient = coefficient.wrapping_add(coefficient.signum() * unit);
                }
            } else if zeros == 0 {
                return position;
            } else {
                zeros -= 1;
            }
        }
        coefficients.len()
    }
}
