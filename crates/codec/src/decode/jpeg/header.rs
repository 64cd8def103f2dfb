//! The headers of a baseline JPEG: 8 bits, Huffman codes, one scan, and grey or YCbCr with common
//! subsampling.

use super::idct::ZIGZAG;
use crate::jpeg::segments::{CodeSlots, Frame, add_codes, number};

#[derive(Clone, Copy)]
pub(super) struct Component<'a> {
    /// Its blocks in an MCU, down and across.
    pub blocks: [usize; 2],
    /// The quantisation table, row by row.
    pub quant_table: [i16; 64],
    /// The DC and AC codes: a count for each of 16 lengths, then the symbols.
    pub codes: [&'a [u8]; 2],
}

pub(super) struct Header<'a> {
    /// The height and width.
    pub size: [usize; 2],
    mcus: [usize; 2],
    /// One, or three of which only the first has several blocks in an MCU.
    pub components: Vec<Component<'a>>,
    /// The MCUs between restart markers, or 0 if there are none.
    pub restart_mcus: usize,
    /// The rest of the file, from the start of the pixel data.
    pub scan: &'a [u8],
}

/// The segments met so far.
#[derive(Default)]
struct Segments<'a> {
    frame: Option<&'a [u8]>,
    quant_tables: [Option<&'a [u8]>; 4],
    codes: CodeSlots<'a>,
    restart_mcus: usize,
}

impl<'a> Header<'a> {
    /// Gives `None` for any other kind of JPEG, and for anything odd.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut segments = Segments::default();
        let mut rest = bytes.get(2..)?;
        loop {
            let (&[0xFF, marker, high, low], after) = rest.split_first_chunk()? else {
                return None;
            };
            let (body, after) = after.split_at_checked(number(high, low).checked_sub(2)?)?;
            rest = after;
            match (marker, body) {
                (0xC0 | 0xC1, _) if segments.frame.is_none() => segments.frame = Some(body),
                (0xC4, _) => add_codes(&mut segments.codes, body)?,
                (0xDB, _) => segments.add_quant_tables(body)?,
                (0xDD, &[high, low]) => segments.restart_mcus = number(high, low),
                (0xDA, _) => return segments.finish(body, rest),
                // Adobe's segment can say that three components are not YCbCr.
                (0xEE, _) if body.starts_with(b"Adobe") && body.get(11) != Some(&1) => return None,
                (0xE0..=0xEF | 0xFE, _) => {}
                _ => return None,
            }
        }
    }

    /// The height and width of an MCU in pixels.
    pub fn mcu_size(&self) -> [usize; 2] {
        self.components[0].blocks.map(|blocks| 8 * blocks)
    }

    /// The rows and columns of MCUs.
    #[inline]
    pub fn mcus(&self) -> [usize; 2] {
        self.mcus
    }

    /// The MCUs in an interval, which without restart markers are all of them.
    #[inline]
    pub fn interval_mcus(&self) -> usize {
        match self.restart_mcus {
            0 => self.mcus[0] * self.mcus[1],
            mcus => mcus,
        }
    }
}

impl<'a> Segments<'a> {
    /// A table of 16 bits sets a high bit of the slot, which puts it out of range.
    fn add_quant_tables(&mut self, mut body: &'a [u8]) -> Option<()> {
        while let Some(&slot) = body.split_off_first() {
            *self.quant_tables.get_mut(usize::from(slot))? = Some(body.split_off(..64)?);
        }
        Some(())
    }

    fn finish(&self, scan_header: &[u8], scan: &'a [u8]) -> Option<Header<'a>> {
        let Frame {
            precision: 8,
            size,
            count: count @ (1 | 3),
            components: stated,
        } = Frame::parse(self.frame?)?
        else {
            return None;
        };
        let &[scan_count, ref scanned @ .., 0, 63, 0] = scan_header else {
            return None;
        };
        let lengths = [3, 2].map(|bytes| bytes * usize::from(count));
        if scan_count != count || [stated.len(), scanned.len()] != lengths || stated[0] == b'R' {
            return None;
        }
        let mut components = Vec::with_capacity(3);
        let pairs = std::iter::zip(stated.as_chunks().0, scanned.as_chunks().0);
        for (&[id, sampling, quant_slot], &[scan_id, slots]) in pairs {
            let blocks = match sampling {
                _ if id != scan_id => return None,
                _ if count == 1 => [1, 1],
                0x11 => [1, 1],
                // libjpeg upsamples the narrowest images in another way.
                0x12 | 0x21 | 0x22 if components.is_empty() && size[1] > 4 => {
                    [sampling & 15, sampling >> 4]
                }
                _ => return None,
            };
            let in_zigzag_order = (*self.quant_tables.get(usize::from(quant_slot))?)?;
            let mut quant_table = [0; 64];
            for (&step, &place) in in_zigzag_order.iter().zip(&ZIGZAG) {
                quant_table[usize::from(place)] = step.into();
            }
            let code = |class: usize, slot: u8| *self.codes[class].get(usize::from(slot))?;
            let codes = [code(0, slots >> 4)?, code(1, slots & 15)?];
            components.push(Component {
                blocks: blocks.map(usize::from),
                quant_table,
                codes,
            });
        }
        let mcus = [0, 1].map(|axis| size[axis].div_ceil(8 * components[0].blocks[axis]));
        Some(Header {
            size,
            mcus,
            components,
            restart_mcus: self.restart_mcus,
            scan,
        })
    }
}
