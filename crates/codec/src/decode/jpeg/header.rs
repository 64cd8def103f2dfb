//! The headers of the JPEGs that are decoded here: 8 bits, Huffman codes, and grey or YCbCr with
//! common subsampling. Each function gives `None` for any other kind, and for anything odd.

use crate::jpeg::segments::{CodeSlots, END_OF_IMAGE, Frame, START_OF_SCAN, add_codes, number};

#[derive(Clone, Copy)]
pub(super) struct Component {
    pub id: u8,
    /// Its blocks in an MCU, down and across.
    pub blocks: [usize; 2],
    /// The quantisation table, in zigzag order.
    pub quant_table: [i16; 64],
}

/// How an image is cut into blocks.
pub(super) struct Layout {
    /// The height and width.
    pub size: [usize; 2],
    /// The rows and columns of MCUs.
    pub mcus: [usize; 2],
    /// One, or three of which only the first has several blocks in an MCU.
    pub components: Vec<Component>,
}

impl Layout {
    /// The height and width of an MCU in pixels.
    pub fn mcu_size(&self) -> [usize; 2] {
        self.components[0].blocks.map(|blocks| 8 * blocks)
    }

    /// The blocks in an MCU.
    #[inline]
    pub fn mcu_blocks(&self) -> usize {
        let [down, across] = self.components[0].blocks;
        down * across + self.components.len() - 1
    }
}

/// The headers of a baseline file, which has one scan.
pub(super) struct Header<'a> {
    pub layout: Layout,
    /// Each component's DC and AC codes: a count for each of 16 lengths, then the symbols.
    pub codes: [[&'a [u8]; 2]; 3],
    /// The MCUs between restart markers, or 0 if there are none.
    pub restart_mcus: usize,
    /// The rest of the file, from the start of the pixel data.
    pub scan: &'a [u8],
}

impl<'a> Header<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut segments = Segments::new(bytes)?;
        let Next::Scan(&[count, ref scanned @ .., 0, 63, 0]) = segments.next_scan()? else {
            return None;
        };
        let layout = segments.layout().filter(|_| !segments.is_progressive)?;
        if usize::from(count) != layout.components.len() || scanned.len() != 2 * usize::from(count)
        {
            return None;
        }
        let mut codes = [[&[][..]; 2]; 3];
        for (index, &[id, slots]) in scanned.as_chunks().0.iter().enumerate() {
            if id != layout.components[index].id {
                return None;
            }
            codes[index] = [segments.dc_code(slots)?, segments.ac_code(slots)?];
        }
        Some(Self {
            layout,
            codes,
            restart_mcus: segments.restart_mcus,
            scan: segments.rest,
        })
    }

    /// The MCUs in an interval, which without restart markers are all of them.
    #[inline]
    pub fn interval_mcus(&self) -> usize {
        match self.restart_mcus {
            0 => self.layout.mcus[0] * self.layout.mcus[1],
            mcus => mcus,
        }
    }
}

/// The segments met so far.
#[derive(Default)]
pub(super) struct Segments<'a> {
    /// What follows them.
    pub rest: &'a [u8],
    pub is_progressive: bool,
    pub restart_mcus: usize,
    frame: Option<&'a [u8]>,
    quant_tables: [Option<&'a [u8]>; 4],
    codes: CodeSlots<'a>,
    has_scan: bool,
}

pub(super) enum Next<'a> {
    /// With its header.
    Scan(&'a [u8]),
    End,
}

impl<'a> Segments<'a> {
    pub fn new(file: &'a [u8]) -> Option<Self> {
        Some(Self {
            rest: file.get(2..)?,
            ..Self::default()
        })
    }

    /// Reads up to the next pixel data. The caller then moves `rest` past that.
    pub fn next_scan(&mut self) -> Option<Next<'a>> {
        while !self.rest.starts_with(&[0xFF, END_OF_IMAGE]) {
            let (&[0xFF, marker, high, low], after) = self.rest.split_first_chunk()? else {
                return None;
            };
            let body;
            (body, self.rest) = after.split_at_checked(number(high, low).checked_sub(2)?)?;
            match (marker, body) {
                (0xC0..=0xC2, _) if self.frame.is_none() => {
                    self.frame = Some(body);
                    self.is_progressive = marker == 0xC2;
                }
                (0xC4, _) => add_codes(&mut self.codes, body)?,
                (0xDB, _) if !self.has_scan => self.add_quant_tables(body)?,
                (0xDD, &[high, low]) => self.restart_mcus = number(high, low),
                (START_OF_SCAN, _) => {
                    self.has_scan = true;
                    return Some(Next::Scan(body));
                }
                // Adobe's segment can say that three components are not YCbCr.
                (0xEE, _) if body.starts_with(b"Adobe") && body.get(11) != Some(&1) => return None,
                (0xE0..=0xEF | 0xFE, _) => {}
                _ => return None,
            }
        }
        Some(Next::End)
    }

    /// A table of 16 bits sets a high bit of the slot, which puts it out of range.
    fn add_quant_tables(&mut self, mut body: &'a [u8]) -> Option<()> {
        while let Some(&slot) = body.split_off_first() {
            *self.quant_tables.get_mut(usize::from(slot))? = Some(body.split_off(..64)?);
        }
        Some(())
    }

    /// `slots` is a component's byte in a scan's header.
    pub fn dc_code(&self, slots: u8) -> Option<&'a [u8]> {
        *self.codes[0].get(usize::from(slots >> 4))?
    }

    pub fn ac_code(&self, slots: u8) -> Option<&'a [u8]> {
        *self.codes[1].get(usize::from(slots & 15))?
    }

    pub fn layout(&self) -> Option<Layout> {
        let Frame {
            precision: 8,
            size,
            count: count @ (1 | 3),
            components: stated,
        } = Frame::parse(self.frame?)?
        else {
            return None;
        };
        if stated.len() != 3 * usize::from(count) || stated[0] == b'R' {
            return None;
        }
        let mut components = Vec::with_capacity(3);
        for &[id, sampling, quant_slot] in stated.as_chunks().0 {
            let blocks = match sampling {
                _ if count == 1 => [1, 1],
                0x11 => [1, 1],
                // libjpeg upsamples the narrowest images in another way.
                0x12 | 0x21 | 0x22 if components.is_empty() && size[1] > 4 => {
                    [sampling & 15, sampling >> 4]
                }
                _ => return None,
            };
            let steps = (*self.quant_tables.get(usize::from(quant_slot))?)?;
            let quant_table = std::array::from_fn(|position| steps[position].into());
            components.push(Component {
                id,
                blocks: blocks.map(usize::from),
                quant_table,
            });
        }
        let mcus = [0, 1].map(|axis| size[axis].div_ceil(8 * components[0].blocks[axis]));
        Some(Layout {
            size,
            mcus,
            components,
        })
    }
}
