//! A place in a baseline scan, from which MCUs are read or passed over.

use super::bits::Bits;
use super::huffman::Codes;
use super::idct::Block;
use super::intervals::{Intervals, SHORT};

const DAMAGED: &str = "its pixel data is damaged";
/// MCUs decoded between transforms. Even, since blocks are transformed in pairs, and few, to stay in the cache.
pub(super) const GROUP_MCUS: usize = 4;

/// The blocks of a group of MCUs: for each component, row by row.
pub(super) type Group = [[[Block; 2 * GROUP_MCUS]; 2]; 3];

/// What reading a scan takes, wherever in it.
pub(super) struct Coding<'a> {
    pub codes: [&'a Codes; 3],
    pub intervals: &'a Intervals,
    pub interval_mcus: usize,
    pub image_mcus: usize,
    /// The blocks in an MCU: of luma across, of luma, and in all.
    pub blocks: [usize; 3],
}

impl Coding<'_> {
    /// An MCU's block by its number, in the MCU `slot` of a group, and its component.
    #[inline(always)]
    fn block<'g>(
        &self,
        number: usize,
        group: &'g mut Group,
        slot: usize,
    ) -> (usize, &'g mut Block) {
        let [across, luma, _] = self.blocks;
        match (number + 1).saturating_sub(luma) {
            0 => (
                0,
                &mut group[0][number >> (across - 1)][slot * across + (number & (across - 1))],
            ),
            component => (component, &mut group[component][0][slot]),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    /// The number of the MCU that `bits` is at, and of the first after its interval.
    next_mcu: usize,
    end_mcu: usize,
    bits: Bits<'a>,
    interval_bits: usize,
    dc: [i16; 3],
    /// Whole bytes left over in the intervals that it has read to their end and left.
    stray_bytes: usize,
}

impl<'a> Cursor<'a> {
    /// A cursor at the start of an interval.
    #[inline(always)]
    pub fn new(coding: &Coding<'a>, interval: usize) -> Self {
        let ((bits, interval_bits), next_mcu) = (
            coding.intervals.open(interval),
            interval * coding.interval_mcus,
        );
        let end_mcu = coding.image_mcus.min(next_mcu + coding.interval_mcus);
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
        coding: &Coding<'a>,
        mcu: usize,
        group: &mut Group,
    ) -> Result<(), &'static str> {
        self.jump_towards(coding, mcu);
        self.advance::<false>(coding, mcu - self.next_mcu, group, 0)
    }

    /// Reads the next MCU into a slot of a group.
    #[inline(always)]
    pub fn read(
        &mut self,
        coding: &Coding<'a>,
        group: &mut Group,
        slot: usize,
    ) -> Result<(), &'static str> {
        self.jump_towards(coding, self.next_mcu);
        self.advance::<true>(coding, 1, group, slot)
    }

    /// As [`Self::read`] for each of two cursors, and faster.
    #[inline(always)]
    pub fn read_two(
        [one, other]: &mut [Self; 2],
        coding: &Coding<'a>,
        [first, second]: &mut [Group; 2],
        slot: usize,
    ) -> Result<(), &'static str> {
        one.jump_towards(coding, one.next_mcu);
        other.jump_towards(coding, other.next_mcu);
        let mut bits = [one.bits, other.bits];
        for number in 0..coding.blocks[2] {
            let ((component, upper), (_, lower)) = (
                coding.block(number, first, slot),
                coding.block(number, second, slot),
            );
            let dc = [&mut one.dc[component], &mut other.dc[component]];
            match coding.codes[component].read_two(&mut bits, dc, [upper, lower]) {
                Ok(()) => {}
                Err(0) => return Err(one.fault(bits[0])),
                Err(_) => return Err(other.fault(bits[1])),
            }
        }
        one.arrive(bits[0])?;
        other.arrive(bits[1])
    }

    /// Goes to the start of the interval that has `mcu`, unless it is in that one.
    #[inline(always)]
    fn jump_towards(&mut self, coding: &Coding<'a>, mcu: usize) {
        if mcu >= self.end_mcu {
            *self = Self {
                stray_bytes: self.stray_bytes(),
                ..Self::new(coding, mcu / coding.interval_mcus)
            };
        }
    }

    #[inline(always)]
    fn advance<const KEEP: bool>(
        &mut self,
        coding: &Coding<'a>,
        mcus: usize,
        group: &mut Group,
        slot: usize,
    ) -> Result<(), &'static str> {
        // A copy can live in registers.
        let mut bits = self.bits;
        for _ in 0..mcus {
            for number in 0..coding.blocks[2] {
                let (component, block) = match KEEP {
                    true => coding.block(number, group, slot),
                    false => (
                        (number + 1).saturating_sub(coding.blocks[1]),
                        &mut group[0][0][0],
                    ),
                };
                if coding.codes[component]
                    .read::<KEEP>(&mut bits, &mut self.dc[component], block)
                    .is_none()
                {
                    return Err(self.fault(bits));
                }
            }
            self.arrive(bits)?;
        }
        Ok(())
    }

    /// Takes `bits` as the place after one more MCU.
    #[inline(always)]
    fn arrive(&mut self, bits: Bits<'a>) -> Result<(), &'static str> {
        if bits.used() > self.interval_bits {
            return Err(SHORT);
        }
        (self.bits, self.next_mcu) = (bits, self.next_mcu + 1);
        Ok(())
    }

    /// Why what stands at `bits` is not a block.
    #[inline(always)]
    fn fault(&self, bits: Bits) -> &'static str {
        if bits.used() + 16 > self.interval_bits {
            SHORT
        } else {
            DAMAGED
        }
    }
}
