//! Turns the blocks of an area into one plane of samples for each component, and those into pixels.

use super::colour::{self, Components};
use super::header::Layout;
use super::idct::{self, Block};
use super::reduced;
use crate::planes::{Area, Planes};

/// The samples of the MCUs that an area needs.
pub(super) struct Samples<'a> {
    layout: &'a Layout,
    /// In pixels of the reduced image.
    area: &'a Area,
    reduction: usize,
    /// The rows and columns of those MCUs.
    pub mcus: Area,
    /// The height and width that each component's blocks are decoded to.
    sides: [[usize; 2]; 3],
    planes: &'a mut [Planes; 3],
}

/// Some MCUs that lie side by side.
pub(super) struct Run<'a> {
    /// The first one's row and column in the image.
    pub corner: [usize; 2],
    pub mcus: usize,
    /// Their blocks in order, `pitch` apart. An odd count is followed by the room of one more MCU.
    pub coefficients: &'a [i16],
    pub pitch: usize,
}

impl<'a> Samples<'a> {
    /// For `area` of the image at 1/`reduction` of its size.
    pub fn new(
        layout: &'a Layout,
        area: &'a Area,
        reduction: usize,
        planes: &'a mut [Planes; 3],
    ) -> Self {
        let mcu_size = layout.mcu_size().map(|pixels| pixels / reduction);
        let factors = chroma_factors(layout, reduction);
        let mcus = [0, 1].map(|axis| {
            // Upsampling looks at the chroma of the next pixel on either side.
            let margin = factors[axis] - 1;
            let start = area[axis].start.saturating_sub(margin);
            let end = (area[axis].end + margin).min(layout.size[axis]);
            start / mcu_size[axis]..end.div_ceil(mcu_size[axis])
        });
        let luma = [8 / reduction; 2];
        let chroma = if reduction == 1 { luma } else { mcu_size };
        let sides = [luma, chroma, chroma];
        for (index, component) in layout.components.iter().enumerate() {
            let length =
                |axis: usize| mcus[axis].len() * component.blocks[axis] * sides[index][axis];
            planes[index].reshape(1, length(0), length(1));
        }
        Self {
            layout,
            area,
            reduction,
            mcus,
            sides,
            planes,
        }
    }

    pub fn write(&mut self, run: &Run) {
        #[cfg(target_arch = "x86_64")]
        if self.reduction == 1
            && let Some(avx512) = crate::avx512::Avx512::detect()
        {
            return avx512.write_samples(self, run);
        } else if let Some(avx2) = crate::avx2::Avx2::detect() {
            return avx2.write_samples(self, run);
        }
        self.write_with::<true>(run, idct::transform);
    }

    /// `transform` is a twin of [`idct::transform`]. A caller that never reduces gets a tighter
    /// loop.
    #[inline(always)]
    pub fn write_with<const MAY_REDUCE: bool>(
        &mut self,
        run: &Run,
        transform: impl Fn([&Block; 2], &[i16; 64], &mut [u8], usize),
    ) {
        let y = run.corner[0] - self.mcus[0].start;
        let x = run.corner[1] - self.mcus[1].start;
        let mcu_blocks = self.layout.mcu_blocks();
        let block = |number: usize| {
            let block = run.coefficients[number * run.pitch..].first_chunk();
            block.expect("the run has it")
        };
        let mut first_block = 0;
        for (index, component) in self.layout.components.iter().enumerate() {
            let plane = &mut self.planes[index];
            let side = if MAY_REDUCE {
                self.sides[index]
            } else {
                [8, 8]
            };
            let stride = plane.stride;
            let [down, across] = component.blocks;
            // A pair is two blocks of one MCU, or one block of each of two.
            let (to_second, to_next_pair) = match across {
                2 => (1, mcu_blocks),
                _ => (mcu_blocks, 2 * mcu_blocks),
            };
            for line in 0..down {
                let top = side[0] * (y * down + line);
                let left = side[1] * x * across;
                let out = &mut plane.onward_mut(0, top)[left..];
                for at in 0..(run.mcus * across).div_ceil(2) {
                    let first = first_block + at * to_next_pair;
                    let pair = [block(first), block(first + to_second)];
                    let out = &mut out[2 * side[1] * at..];
                    match side {
                        [8, 8] => transform(pair, &component.quant_table, out, stride),
                        _ => reduced::transform(pair, &component.quant_table, side, out, stride),
                    }
                }
                first_block += across;
            }
        }
    }

    /// Gives the area's pixels, once all MCUs have been written.
    pub fn finish(self, out: &mut Planes) {
        let Self { layout, area, .. } = self;
        let mcu_size = layout.mcu_size().map(|pixels| pixels / self.reduction);
        let origin = [0, 1].map(|axis| self.mcus[axis].start * mcu_size[axis]);
        if layout.components.len() == 1 {
            std::mem::swap(out, &mut self.planes[0]);
            let from_origin =
                |axis: usize| area[axis].start - origin[axis]..area[axis].end - origin[axis];
            return out.crop(&[from_origin(0), from_origin(1)]);
        }
        let components = Components {
            samples: self.planes,
            size: layout.size,
            origin,
            factors: chroma_factors(layout, self.reduction),
        };
        #[cfg(target_arch = "x86_64")]
        if let Some(avx512) = crate::avx512::Avx512::detect() {
            return avx512.convert_colours(&components, area, out);
        } else if let Some(avx2) = crate::avx2::Avx2::detect() {
            return avx2.convert_colours(&components, area, out);
        }
        colour::to_rgb_portably(&components, area, out);
    }
}

/// How many pixels share a chroma sample, down and across.
fn chroma_factors(layout: &Layout, reduction: usize) -> [usize; 2] {
    match reduction {
        1 => layout.components[0].blocks,
        _ => [1, 1],
    }
}
