//! Finds bytes that no block uses, in Huffman-coded files of any kind, progressive ones included.
//!
//! Codes fall back into step soon after damage, so a scan of the wrong length is often the only
//! sign of it. The library does not report that. Only lengths matter here, so no value is decoded.

use std::ops::RangeInclusive;

use super::bits::BitReader;
use super::code::{Code, Match};
use super::header::{self, Segments, number};
use super::intervals::Intervals;
use crate::probe::jpeg::Segments as Markers;

/// Counts the unused bytes in a file that the library has decoded. Gives `None` if a scan does not
/// add up.
pub(super) fn count(bytes: &[u8]) -> Option<usize> {
    let mut markers = Markers { rest: bytes };
    let mut segments = Segments::default();
    let mut frame = None;
    let mut unused = 0;
    loop {
        match markers.next()? {
            (marker @ 0xC0..=0xC2, body) if frame.is_none() => {
                frame = Frame::new(body, marker == 0xC2)
            }
            (0xC4, body) => segments.add_codes(body)?,
            (0xDD, &[high, low]) => segments.restart_mcus = number(high, low),
            // Arithmetic and lossless files, and video frames with implied codes, are left to the
            // library.
            (0xDA, _) if frame.is_none() || segments.codes[0] == [None; 4] => return Some(0),
            (0xDA, body) => unused += frame.as_mut()?.walk_scan(body, markers.rest, &segments)?,
            (0xD9, _) => return Some(unused),
            _ => {}
        }
    }
}

struct Frame<'a> {
    size: [usize; 2],
    is_progressive: bool,
    /// Each component's id, sampling and quantiser.
    components: &'a [[u8; 3]],
    /// For each block of each component, a bit for each coefficient that earlier scans made
    /// non-zero.
    non_zero: Vec<Vec<u64>>,
}

impl<'a> Frame<'a> {
    fn new(body: &'a [u8], is_progressive: bool) -> Option<Self> {
        let header = header::Frame::parse(body)?;
        let components = header.components.as_chunks().0;
        Some(Self {
            size: header.size,
            is_progressive,
            components,
            non_zero: vec![Vec::new(); components.len()],
        })
    }

    fn blocks(&self, component: usize) -> [usize; 2] {
        let sampling = usize::from(self.components[component][1]);
        [sampling & 15, sampling >> 4]
    }

    /// The MCUs in a scan. A component that is scanned alone gives its sampling, and others `[1,
    /// 1]`.
    fn count_mcus(&self, sampling: [usize; 2]) -> Option<usize> {
        let mut mcus = 1;
        for (axis, blocks) in sampling.into_iter().enumerate() {
            let components = 0..self.components.len();
            let max_blocks = components.map(|other| self.blocks(other)[axis]).max()?;
            mcus *= (self.size[axis] * blocks).div_ceil(8 * max_blocks.max(1));
        }
        Some(mcus)
    }

    /// Counts the unused bytes of one scan.
    fn walk_scan(&mut self, header: &[u8], data: &[u8], segments: &Segments) -> Option<usize> {
        let &[_, ref scanned @ .., first, last, approximation] = header else {
            return None;
        };
        let band = if self.is_progressive {
            first..=last.min(63)
        } else {
            0..=63
        };
        let is_refining = self.is_progressive && approximation >> 4 != 0;
        // The blocks of one MCU. A component that is scanned alone has MCUs of one block.
        let mut mcu = Vec::new();
        let mut mcu_blocks = [1, 1];
        let mut component = 0;
        for &[id, slots] in scanned.as_chunks().0 {
            component = self.components.iter().position(|stated| stated[0] == id)?;
            let code = |class: usize, slot: u8| match segments.codes[class].get(usize::from(slot)) {
                Some(Some(definition)) => Code::new(definition),
                _ => Code::default(),
            };
            let codes = [code(0, slots >> 4), code(1, slots & 15)];
            let mut count = 1;
            if scanned.len() == 2 {
                mcu_blocks = self.blocks(component);
            } else {
                count = self.blocks(component).iter().product();
            }
            mcu.extend(std::iter::repeat_n(codes, count));
        }
        let mcus = self.count_mcus(mcu_blocks)?;
        let non_zero = self.non_zero.get_mut(component)?;
        non_zero.resize(mcus.max(non_zero.len()), 0);

        let interval_mcus = if segments.restart_mcus == 0 {
            mcus.max(1)
        } else {
            segments.restart_mcus
        };
        let mut intervals = Intervals::default();
        let mut unused = 0;
        intervals.load(data, mcus.div_ceil(interval_mcus)).ok()?;
        for (index, interval) in non_zero[..mcus].chunks_mut(interval_mcus).enumerate() {
            let (bits, length) = intervals.open(index);
            let mut walker = Walker {
                bits,
                eob_run: 0,
                is_progressive: self.is_progressive,
                is_refining,
            };
            for non_zero in interval {
                for codes in &mcu {
                    walker.block(codes, band.clone(), non_zero)?;
                }
            }
            unused += length.checked_sub(walker.bits.used())? / 8;
        }
        Some(unused)
    }
}

struct Walker<'a> {
    bits: BitReader<'a>,
    /// The end-of-band run: the coming blocks that gain no coefficient.
    eob_run: u64,
    is_progressive: bool,
    is_refining: bool,
}

impl Walker<'_> {
    fn take(&mut self, count: u8) -> u64 {
        self.bits.refill();
        let value = self.bits.window >> 1 >> (63 - count);
        self.bits.skip(count);
        value
    }

    /// The high and low halves of the next symbol, whose value bits are passed over.
    fn symbol(&mut self, code: &Code) -> Option<(u8, u8)> {
        self.bits.refill();
        let Match { length, symbol, .. } = code.find(self.bits.window)?;
        self.bits.skip(length as u8 + (symbol & 15));
        Some((symbol >> 4, symbol & 15))
    }

    fn block(
        &mut self,
        [dc, ac]: &[Code; 2],
        band: RangeInclusive<u8>,
        non_zero: &mut u64,
    ) -> Option<()> {
        let (mut position, last) = band.into_inner();
        if position == 0 {
            if self.is_refining {
                self.take(1);
            } else {
                self.symbol(dc)?;
            }
            position = 1;
        }
        while position <= last {
            // The zeros before the next coefficient. If there is none, more than a block holds.
            let mut zeros = 64;
            let mut size = 0;
            if self.eob_run > 0 {
                self.eob_run -= 1;
            } else {
                (zeros, size) = self.symbol(ac)?;
                if size == 0 && zeros < 15 {
                    if self.is_progressive {
                        self.eob_run = (1 << zeros) + self.take(zeros) - 1;
                    }
                    zeros = 64;
                }
            }
            // A refining scan does not count known coefficients in a run, and has a bit for each.
            while self.is_refining && position <= last {
                if *non_zero >> position & 1 == 1 {
                    self.take(1);
                } else if zeros == 0 {
                    break;
                } else {
                    zeros -= 1;
                }
                position += 1;
            }
            position += zeros;
            if size > 0 && position <= last {
                *non_zero |= 1 << position;
            }
            position += 1;
        }
        Some(())
    }
}
