//! The components of an image, and the order in which a scan visits their blocks.

use std::ops::RangeInclusive;

use super::segments;
use crate::MAX_PIXELS;

const MAX_MCU_BLOCKS: usize = 10;

/// Coefficients in zigzag order.
pub(super) type Block = [i16; 64];

pub(super) struct Component<'a> {
    pub id: u8,
    /// Its blocks in an MCU, down and across.
    pub sampling: [usize; 2],
    pub quant_slot: usize,
    /// 64 steps of one or two bytes, as they stood at its first scan.
    pub quant_table: Option<&'a [u8]>,
    /// For each coefficient that a scan has given, the low bits that it lacks.
    pub lacking_bits: [Option<u8>; 64],
    /// Row by row, in whole MCUs. Empty if the file has one scan.
    pub blocks: Vec<Block>,
}

pub(super) struct Frame<'a> {
    /// The height and width.
    pub size: [usize; 2],
    pub is_progressive: bool,
    pub components: Vec<Component<'a>>,
    /// The greatest sampling on each axis.
    max_sampling: [usize; 2],
}

/// What a scan holds of its components' blocks.
pub(super) struct Band {
    pub coefficients: RangeInclusive<usize>,
    /// The low bits that it leaves out.
    pub shift: u8,
    /// Whether it adds one bit to what an earlier scan gave.
    pub is_refining: bool,
}

/// A block of an MCU.
pub(super) struct Place {
    /// Which of the scan's components it belongs to.
    pub member: usize,
    /// Its index among that component's blocks in the first MCU.
    first: usize,
    /// What that grows by from one MCU to the next, down and across.
    steps: [usize; 2],
}

impl Place {
    pub fn index(&self, [row, column]: [usize; 2]) -> usize {
        self.first + row * self.steps[0] + column * self.steps[1]
    }
}

impl Band {
    pub const WHOLE: Self = Self {
        coefficients: 0..=63,
        shift: 0,
        is_refining: false,
    };

    /// From the last three bytes of the header of a progressive scan of so many components.
    pub fn parse([first, last, approximation]: [u8; 3], components: usize) -> Option<Self> {
        let earlier_shift = approximation >> 4;
        let shift = approximation & 15;
        let is_band = match first {
            0 => last == 0,
            _ => first <= last && last < 64 && components == 1,
        };
        let follows = earlier_shift == 0 || earlier_shift == shift + 1;
        (is_band && follows && shift <= 13).then_some(Self {
            coefficients: first.into()..=last.into(),
            shift,
            is_refining: earlier_shift != 0,
        })
    }
}

impl Frame<'_> {
    pub fn parse(body: &[u8], is_progressive: bool) -> Option<Self> {
        let stated = segments::Frame::parse(body)?;
        let pixels = stated.size[0] as u64 * stated.size[1] as u64;
        if stated.precision != 8
            || !matches!(stated.count, 1 | 3 | 4)
            || stated.components.len() != 3 * usize::from(stated.count)
            || !(1..=MAX_PIXELS).contains(&pixels)
        {
            return None;
        }
        let mut components = Vec::new();
        let mut max_sampling = [1, 1];
        for &[id, factors, quant_slot] in stated.components.as_chunks().0 {
            let sampling = match [factors & 15, factors >> 4] {
                _ if stated.count == 1 => [1, 1],
                both @ [1..=4, 1..=4] => both.map(usize::from),
                _ => return None,
            };
            max_sampling = [0, 1].map(|axis| max_sampling[axis].max(sampling[axis]));
            components.push(Component {
                id,
                sampling,
                quant_slot: quant_slot.into(),
                quant_table: None,
                lacking_bits: [None; 64],
                blocks: Vec::new(),
            });
        }
        Some(Self {
            size: stated.size,
            is_progressive,
            components,
            max_sampling,
        })
    }

    /// The rows and columns of MCUs that hold several components.
    fn mcus(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.size[axis].div_ceil(8 * self.max_sampling[axis]))
    }

    /// Makes room for the coefficients that several scans add up to.
    pub fn allocate(&mut self) {
        let [rows, columns] = self.mcus();
        for component in &mut self.components {
            let [down, across] = component.sampling;
            component.blocks = vec![[0; 64]; rows * down * columns * across];
        }
    }

    /// The rows and columns of MCUs in a scan of these components, and the blocks of each.
    pub fn layout(&self, members: &[usize]) -> Option<([usize; 2], Vec<Place>)> {
        let mcus = self.mcus();
        if let &[only] = members {
            // A component that is scanned alone has MCUs of one block.
            let sampling = self.components[only].sampling;
            let blocks = |axis: usize| {
                (self.size[axis] * sampling[axis]).div_ceil(8 * self.max_sampling[axis])
            };
            let place = Place {
                member: 0,
                first: 0,
                steps: [mcus[1] * sampling[1], 1],
            };
            return Some(([blocks(0), blocks(1)], vec![place]));
        }
        let mut places = Vec::new();
        for (member, &component) in members.iter().enumerate() {
            let [down, across] = self.components[component].sampling;
            let row_blocks = mcus[1] * across;
            for number in 0..down * across {
                places.push(Place {
                    member,
                    first: number / across * row_blocks + number % across,
                    steps: [down * row_blocks, across],
                });
            }
        }
        (places.len() <= MAX_MCU_BLOCKS).then_some((mcus, places))
    }
}
