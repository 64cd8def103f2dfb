//! Reads what one scan of a progressive file adds to a block. Each function gives `None` for bits
//! that libjpeg would warn of, or read in a way of its own.

use crate::decode::jpeg::bits::BitReader;
use crate::decode::jpeg::idct::Block;
use crate::jpeg::code::Code;

const INDEX_BITS: u32 = 9;
/// No coefficient of an 8-bit image has more bits, so none that is read overflows.
const MAX_VALUE_BITS: u8 = 12;

/// What a scan has of each block.
#[derive(Clone, Copy)]
pub(super) struct Band {
    /// Its coefficients, in zigzag order.
    first: u32,
    last: u32,
    /// The low bits that it leaves out.
    pub shift: u8,
    /// Whether it adds one bit to what an earlier scan has given.
    pub is_refining: bool,
}

impl Band {
    pub fn parse(first: u8, last: u8, approximation: u8) -> Option<Self> {
        let (earlier_shift, shift) = (approximation >> 4, approximation & 15);
        let is_refining = earlier_shift != 0;
        let has_span = first <= last && last < 64 && (first > 0 || last == 0);
        let has_bits = shift < MAX_VALUE_BITS && (!is_refining || earlier_shift == shift + 1);
        (has_span && has_bits).then_some(Self {
            first: first.into(),
            last: last.into(),
            shift,
            is_refining,
        })
    }
}

/// A Huffman code, looked up one symbol at a time.
pub(super) struct SymbolTable {
    /// A code's length and its symbol. The length is 0 where the index is too short.
    short: [[u8; 2]; 1 << INDEX_BITS],
    code: Code,
}

impl Default for SymbolTable {
    fn default() -> Self {
        Self {
            short: [[0; 2]; _],
            code: Code::default(),
        }
    }
}

impl SymbolTable {
    /// `definition` is a count for each of 16 lengths, then the symbols.
    pub fn new(definition: &[u8]) -> Option<Self> {
        let (counts, mut symbols) = definition.split_at(16);
        let mut short = [[0; 2]; _];
        let mut code = 0usize;
        for (length, &count) in (1..).zip(counts) {
            for &symbol in symbols.split_off(..count.into())? {
                if code >> length != 0 {
                    return None;
                }
                if let Some(spare_bits) = INDEX_BITS.checked_sub(length) {
                    short[code << spare_bits..][..1 << spare_bits].fill([length as u8, symbol]);
                }
                code += 1;
            }
            code <<= 1;
        }
        let code = Code::new(definition);
        Some(Self { short, code })
    }
}

pub(super) struct BandReader<'a> {
    bits: BitReader<'a>,
    band: Band,
    /// The last DC coefficient of each component.
    dc: [i16; 3],
    /// The end-of-band run: the coming blocks that gain no coefficient.
    eob_run: u32,
}

impl<'a> BandReader<'a> {
    pub fn new(data: &'a [u8], band: Band) -> Self {
        Self {
            bits: BitReader::new(data, 0),
            band,
            dc: [0; 3],
            eob_run: 0,
        }
    }

    /// The number of the next bit.
    pub fn bit(&self) -> usize {
        self.bits.bit()
    }

    /// `nonzero` has a bit for each of the block's AC coefficients that is not zero. The block
    /// itself is `None` if it is not wanted.
    #[inline(always)]
    pub fn read(
        &mut self,
        component: usize,
        code: &SymbolTable,
        nonzero: &mut u64,
        block: Option<&mut Block>,
    ) -> Option<()> {
        match (self.band.first, self.band.is_refining) {
            (0, _) => self.read_dc(component, code, block),
            (_, false) => self.read_ac(code, nonzero, block),
            (_, true) => self.refine_ac(code, nonzero, block),
        }
    }

    #[inline(always)]
    pub fn read_dc(
        &mut self,
        component: usize,
        code: &SymbolTable,
        block: Option<&mut Block>,
    ) -> Option<()> {
        let high_bits = if self.band.is_refining {
            self.bits.refill();
            self.take(1) as i16
        } else {
            let (0, size) = self.symbol(code)? else {
                return None;
            };
            self.dc[component] = self.dc[component].wrapping_add(self.value(size));
            self.dc[component]
        };
        if let Some(block) = block {
            block[0] |= high_bits << self.band.shift;
        }
        Some(())
    }

    #[inline(always)]
    fn read_ac(
        &mut self,
        code: &SymbolTable,
        nonzero: &mut u64,
        mut block: Option<&mut Block>,
    ) -> Option<()> {
        if self.eob_run > 0 {
            self.eob_run -= 1;
            return Some(());
        }
        let Band {
            first, last, shift, ..
        } = self.band;
        let mut position = first;
        while position <= last {
            let (zeros, size) = self.symbol(code)?;
            if size == 0 && zeros < 15 {
                self.eob_run = (1 << zeros) + self.take(zeros) - 1;
                break;
            }
            position += u32::from(zeros);
            if position > last || size + shift > MAX_VALUE_BITS {
                return None;
            }
            let value = self.value(size) << shift;
            *nonzero |= u64::from(size > 0) << position;
            if let Some(block) = &mut block {
                block[position as usize % 64] = value;
            }
            position += 1;
        }
        Some(())
    }

    /// A symbol passes some zeros and makes the next one nonzero. A bit follows for each nonzero
    /// coefficient on the way. Those bits are gathered first, and added afterwards.
    #[inline(always)]
    fn refine_ac(
        &mut self,
        code: &SymbolTable,
        nonzero: &mut u64,
        mut block: Option<&mut Block>,
    ) -> Option<()> {
        let Band {
            first, last, shift, ..
        } = self.band;
        let band = (u64::MAX << first) & (u64::MAX >> (63 - last));
        let known = *nonzero & band;
        let mut ahead = band;
        let mut corrections = 0;
        while self.eob_run == 0 && ahead != 0 {
            let (zeros, size) = self.symbol(code)?;
            if size == 0 && zeros < 15 {
                self.eob_run = (1 << zeros) + self.take(zeros);
                break;
            }
            let candidates = without_lowest(ahead & !known, zeros);
            if candidates == 0 || size > 1 {
                return None;
            }
            let position = candidates.trailing_zeros();
            let value = self.value(size) << shift;
            *nonzero |= u64::from(size) << position;
            if let Some(block) = &mut block {
                block[position as usize % 64] = value;
            }
            let passed = ahead & (candidates ^ (candidates - 1));
            corrections = self.append(corrections, (passed & known).count_ones());
            ahead ^= passed;
        }
        if self.eob_run > 0 {
            self.eob_run -= 1;
            self.bits.refill();
            corrections = self.append(corrections, (ahead & known).count_ones());
        }
        if let Some(block) = block {
            correct(block, known, corrections, shift);
        }
        Some(())
    }

    /// The high and low halves of the next symbol. At least 40 bits are left to take after it.
    #[inline(always)]
    fn symbol(&mut self, table: &SymbolTable) -> Option<(u8, u8)> {
        self.bits.refill();
        let [mut length, mut symbol] =
            table.short[(self.bits.window >> (64 - INDEX_BITS)) as usize];
        if length == 0 {
            let found = table.code.find(self.bits.window)?;
            (length, symbol) = (found.length as u8, found.symbol);
        }
        self.bits.skip(length);
        Some((symbol >> 4, symbol & 15))
    }

    /// At most 32 bits.
    #[inline(always)]
    fn take(&mut self, count: u8) -> u32 {
        let taken = self.bits.window >> 1 >> (63 - count);
        self.bits.skip(count);
        taken as u32
    }

    /// A signed value of so many bits.
    #[inline(always)]
    fn value(&mut self, size: u8) -> i16 {
        let is_negative = self.bits.window >> 63 == 0;
        let offset = i32::from(is_negative) * (1 - (1 << size));
        (self.take(size) as i32 + offset) as i16
    }

    /// Puts up to 63 more bits below `gathered`.
    #[inline(always)]
    fn append(&mut self, mut gathered: u64, mut count: u32) -> u64 {
        if count > 32 {
            gathered = gathered << 32 | u64::from(self.take(32));
            count -= 32;
            self.bits.refill();
        }
        gathered << count | u64::from(self.take(count as u8))
    }
}

/// Clears the lowest `count` bits that are set. The usual few take no branch.
#[inline(always)]
fn without_lowest(mut bits: u64, count: u8) -> u64 {
    for cleared in 0..3 {
        bits &= bits.wrapping_sub(u64::from(cleared < count));
    }
    for _ in 3..count {
        bits &= bits.wrapping_sub(1);
    }
    bits
}

/// Moves each of the `known` coefficients away from zero by its bit. The last one's is the lowest
/// of `corrections`.
#[inline(always)]
fn correct(block: &mut Block, mut known: u64, corrections: u64, shift: u8) {
    let mut coming = corrections.wrapping_shl(64 - known.count_ones());
    while known != 0 {
        let coefficient = &mut block[known.trailing_zeros() as usize % 64];
        let change = ((coming >> 63) as i16) << shift;
        let sign = *coefficient >> 15;
        *coefficient += (change ^ sign) - sign;
        coming <<= 1;
        known &= known - 1;
    }
}
