//! Walks a baseline scan, transforming the MCUs in an area and passing over the others.

use super::cursor::{Cursor, GROUP_MCUS, Group, ScanParams};
use super::header::Header;
use super::huffman::HuffmanTables;
use super::idct::Block;
use super::intervals::Intervals;
use super::reduced;
use crate::planes::{Area, Planes};

/// A group for each of two rows. Between uses, each block's coefficients are zeros.
pub(super) struct Groups(Box<[Group; 2]>);

impl Default for Groups {
    fn default() -> Self {
        Self(Box::new([[[[Block::ZERO; _]; _]; _]; _]))
    }
}

pub(super) struct Scan<'a> {
    header: &'a Header<'a>,
    params: ScanParams<'a>,
    /// The height and width that each component's blocks are decoded to.
    sides: [[usize; 2]; 3],
}

impl<'a> Scan<'a> {
    /// Prepares to read as far as the end of the MCUs `area`, at 1/`reduction` of the size.
    pub fn new(
        header: &'a Header<'a>,
        codes: [&'a HuffmanTables; 3],
        intervals: &'a mut Intervals,
        area: &Area,
        reduction: usize,
    ) -> Result<Self, &'static str> {
        let [rows, columns] = header.mcus();
        let interval_mcus = if header.restart_mcus == 0 {
            rows * columns
        } else {
            header.restart_mcus
        };
        let needed_mcus = (area[0].end - 1) * columns + area[1].end;
        intervals.load(header.scan, needed_mcus.div_ceil(interval_mcus))?;
        let [down, across] = header.components[0].blocks;
        let luma = [8 / reduction; 2];
        let chroma = if reduction == 1 {
            luma
        } else {
            header.mcu_size().map(|pixels| pixels / reduction)
        };
        let params = ScanParams {
            codes,
            intervals,
            interval_mcus,
            image_mcus: rows * columns,
            luma_blocks_across: across,
            luma_blocks: down * across,
            mcu_blocks: down * across + header.components.len() - 1,
        };
        Ok(Self {
            header,
            params,
            sides: [luma, chroma, chroma],
        })
    }

    /// Decodes the MCUs `area` to one plane for each component. `transform` is a twin of
    /// `idct::transform`.
    ///
    /// If that is the whole image, the result is the number of bytes of pixel data that no MCU
    /// used. After an error the groups must not be used again.
    #[inline(always)]
    pub fn read(
        &self,
        [rows, columns]: &Area,
        Groups(groups): &mut Groups,
        samples: &mut [Planes; 3],
        transform: impl Fn(&[Block; 2], &[i16; 64], &mut [u8], usize),
    ) -> Result<usize, &'static str> {
        let Self {
            header,
            params,
            sides,
        } = self;
        for ((plane, component), side) in samples.iter_mut().zip(&header.components).zip(sides) {
            let [down, across] = component.blocks;
            let height = rows.len() * side[0] * down;
            let width = columns.len() * side[1] * across;
            plane.reshape(1, height, width);
        }
        let row_mcus = header.mcus()[1];
        // Two rows are read together where a marker lies at or shortly before the start of each.
        let is_marked =
            row_mcus.is_multiple_of(params.interval_mcus) || 4 * params.interval_mcus <= row_mcus;
        let at_once = if is_marked { 2 } else { 1 };
        let mut cursors = [Cursor::new(params, 0); 2];
        for y in (0..rows.len()).step_by(at_once) {
            let lanes = at_once.min(rows.len() - y);
            for (lane, cursor) in cursors[..lanes].iter_mut().enumerate() {
                let first_mcu = (rows.start + y + lane) * row_mcus + columns.start;
                cursor.seek(params, first_mcu, &mut groups[0])?;
            }
            for x in (0..columns.len()).step_by(GROUP_MCUS) {
                let count = GROUP_MCUS.min(columns.len() - x);
                for slot in 0..count {
                    match lanes {
                        1 => cursors[0].read(params, &mut groups[0], slot)?,
                        _ => Cursor::read_two(&mut cursors, params, groups, slot)?,
                    }
                }
                for (lane, group) in groups[..lanes].iter_mut().enumerate() {
                    self.flush(group, count, [y + lane, x], samples, &transform);
                }
            }
        }
        Ok(cursors[0].stray_bytes() + cursors[1].stray_bytes())
    }

    /// Turns the first `count` MCUs of a group into samples at the MCU `y`, `x`, and leaves zeros
    /// in their place.
    #[inline(always)]
    fn flush(
        &self,
        group: &mut Group,
        count: usize,
        [y, x]: [usize; 2],
        samples: &mut [Planes; 3],
        transform: &impl Fn(&[Block; 2], &[i16; 64], &mut [u8], usize),
    ) {
        for (index, component) in self.header.components.iter().enumerate() {
            let plane = &mut samples[index];
            let side = self.sides[index];
            let stride = plane.stride;
            let [down, across] = component.blocks;
            for (line, blocks) in group[index][..down].iter_mut().enumerate() {
                let top = side[0] * (y * down + line);
                let left = side[1] * x * across;
                let out = &mut plane.onward_mut(0, top)[left..];
                let pairs = &mut blocks.as_chunks_mut().0[..(count * across).div_ceil(2)];
                for (at, pair) in pairs.iter_mut().enumerate() {
                    let out = &mut out[2 * side[1] * at..];
                    match side {
                        [8, 8] => transform(pair, &component.quant_table, out, stride),
                        _ => reduced::transform(pair, &component.quant_table, side, out, stride),
                    }
                    pair.iter_mut().for_each(|block| block.0[..64].fill(0));
                }
            }
        }
    }
}
