//! A place in a baseline scan, from which MCUs are read or passed over.

use super::bits::BitReader;
use super::huffman::HuffmanTables;
use super::idct::Block;
use super::intervals::{Intervals, TRUNCATED};

const DAMAGED: &str = "its pixel data is damaged";
/// MCUs decoded between transforms. Even, since blocks are transformed in pairs, and few, to stay
/// in the cache.
pub(super) const GROUP_MCUS: usize = 4;

/// The blocks of a group of MCUs: for each component, row by row.
pub(super) type Group = [[[Block; 2 * GROUP_MCUS]; 2]; 3];

/// What reading a scan takes, wherever in it.
pub(super) struct ScanParams<'a> {
    pub codes: [&'a HuffmanTables; 3],
    pub intervals: &'a Intervals,
    pub interval_mcus: usize,
    pub image_mcus: usize,
    /// The luma blocks in a row of an MCU: 1 or 2.
    pub luma_blocks_across: usize,
    pub luma_blocks: usize,
    /// The blocks in an MCU, chroma included.
    pub mcu_blocks: usize,
}

impl ScanParams<'_> {
    /// The component of an MCU's block.
    #[inline(always)]
    fn component(&self, number: usize) -> usize {
        (number + 1).saturating_sub(self.luma_blocks)
    }

    /// An MCU's block by its number, in the MCU `slot` of a group, and its component.
    #[inline(always)]
    fn block<'g>(
        &self,
        number: usize,
        group: &'g mut Group,
        slot: usize,
    ) -> (usize, &'g mut Block) {
        let across = self.luma_blocks_across;
        match self.component(number) {
            0 => {
                let row = number >> (across - 1);
                let column = slot * across + (number & (across - 1));
                (0, &mut group[0][row][column])
            }
            component => (component, &mut group[component][0][slot]),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    /// The number of the MCU that `bits` is at, and of the first after its interval.
    next_mcu: usize,
    end_mcu: usize,
    bits: BitReader<'a>,
    interval_bits: usize,
    dc: [i16; 3],
    /// Whole bytes unused in the intervals that it has read to their end and left.
    stray_bytes: usize,
}

impl<'a> Cursor<'a> {
    /// A cursor at the start of an interval.
    #[inline(always)]
    pub fn new(params: &ScanParams<'a>, interval: usize) -> Self {
        let (bits, interval_bits) = params.intervals.open(interval);
        let next_mcu = interval * params.interval_mcus;
        let end_mcu = params.image_mcus.min(next_mcu + params.interval_mcus);
        Self {
            next_mcu,
            end_mcu,
            bits,
            interval_bits,
            dc: [0; 3],
            stray_bytes: 0,
        }
    }

    /// The bytes that no MCU used, in the intervals that it has read to their end.
    #[inline(always)]
    pub fn stray_bytes(&self) -> usize {
        let unread = if self.next_mcu == self.end_mcu {
            self.interval_bits - self.bits.used()
        } else {
            0
        };
        self.stray_bytes + unread / 8
    }

    /// Restart markers allow a jump. Between them, every code has to be read to find the next.
    #[inline(always)]
    pub fn seek(
        &mut self,
        params: &ScanParams<'a>,
        mcu: usize,
        group: &mut Group,
    ) -> Result<(), &'static str> {
        self.jump_towards(params, mcu);
        self.advance::<false>(params, mcu - self.next_mcu, group, 0)
    }

    /// Reads the next MCU into a slot of a group.
    #[inline(always)]
    pub fn read(
        &mut self,
        params: &ScanParams<'a>,
        group: &mut Group,
        slot: usize,
    ) -> Result<(), &'static str> {
        self.jump_towards(params, self.next_mcu);
        self.advance::<true>(params, 1, group, slot)
    }

    /// As [`Self::read`] for each of two cursors, and faster.
    #[inline(always)]
    pub fn read_two(
        [one, other]: &mut [Self; 2],
        params: &ScanParams<'a>,
        [first, second]: &mut [Group; 2],
        slot: usize,
    ) -> Result<(), &'static str> {
        one.jump_towards(params, one.next_mcu);
        other.jump_towards(params, other.next_mcu);
        let mut bits = [one.bits, other.bits];
        for number in 0..params.mcu_blocks {
            let (component, upper) = params.block(number, first, slot);
            let (_, lower) = params.block(number, second, slot);
            let dc = [&mut one.dc[component], &mut other.dc[component]];
            match params.codes[component].read_two(&mut bits, dc, [upper, lower]) {
                Ok(()) => {}
                Err(0) => return Err(one.error_at(bits[0])),
                Err(_) => return Err(other.error_at(bits[1])),
            }
        }
        one.end_mcu_at(bits[0])?;
        other.end_mcu_at(bits[1])
    }

    /// Goes to the start of the interval that has `mcu`, unless it is in that one.
    #[inline(always)]
    fn jump_towards(&mut self, params: &ScanParams<'a>, mcu: usize) {
        if mcu >= self.end_mcu {
            *self = Self {
                stray_bytes: self.stray_bytes(),
                ..Self::new(params, mcu / params.interval_mcus)
            };
        }
    }

    #[inline(always)]
    fn advance<const KEEP: bool>(
        &mut self,
        params: &ScanParams<'a>,
        mcus: usize,
        group: &mut Group,
        slot: usize,
    ) -> Result<(), &'static str> {
        // A copy can live in registers.
        let mut bits = self.bits;
        for _ in 0..mcus {
            for number in 0..params.mcu_blocks {
                let (component, block) = if KEEP {
                    params.block(number, group, slot)
                } else {
                    (params.component(number), &mut group[0][0][0])
                };
                let codes = params.codes[component];
                let dc = &mut self.dc[component];
                if codes.read::<KEEP>(&mut bits, dc, block).is_none() {
                    return Err(self.error_at(bits));
                }
            }
            self.end_mcu_at(bits)?;
        }
        Ok(())
    }

    /// Takes `bits` as the place after one more MCU.
    #[inline(always)]
    fn end_mcu_at(&mut self, bits: BitReader<'a>) -> Result<(), &'static str> {
        if bits.used() > self.interval_bits {
            return Err(TRUNCATED);
        }
        self.bits = bits;
        self.next_mcu += 1;
        Ok(())
    }

    /// Why what stands at `bits` is not a block.
    #[inline(always)]
    fn error_at(&self, bits: BitReader) -> &'static str {
        if bits.used() + 16 > self.interval_bits {
            TRUNCATED
        } else {
            DAMAGED
        }
    }
}
