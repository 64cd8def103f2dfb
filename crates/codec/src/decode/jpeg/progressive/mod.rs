//! Decodes an area of a regular progressive file: one with no restart markers, whose scans give
//! each bit of each coefficient once, in order.
//!
//! Each scan is read only as far as the area's last row. Of the blocks outside the area, it keeps
//! only which coefficients are not zero, since a later scan has a bit for each of those.

mod bands;

use self::bands::{Band, BandReader, SymbolTable};
use super::header::{Layout, Next, Segments};
use super::idct::Block;
use super::intervals::Intervals;
use super::samples::{Run, Samples};
use crate::jpeg::MAX_SCANS;
use crate::planes::{Area, Planes, release_if_large};

/// The buffers that are reused.
#[derive(Default)]
pub(super) struct Progressive {
    /// The area's, MCU after MCU.
    blocks: Vec<Block>,
    /// For each component, and each of its blocks down to the area's end.
    nonzero: [Vec<u64>; 3],
}

/// The header of a scan.
struct Scan {
    /// The position of each of its components in the image, and its code if the scan uses one.
    members: Vec<(usize, SymbolTable)>,
    band: Band,
}

/// For each component and coefficient, how many of its low bits are still to come, once it has any.
type Lacking = [[Option<u8>; 64]; 3];

impl Progressive {
    /// Gives `None` if the file is of another kind, or if it meets damage.
    pub fn read(
        &mut self,
        bytes: &[u8],
        area: &Area,
        intervals: &mut Intervals,
        planes: &mut [Planes; 3],
        out: &mut Planes,
    ) -> Option<()> {
        let mut segments = Segments::new(bytes)?;
        let mut next = segments.next_scan()?;
        let layout = segments.layout().filter(|_| segments.is_progressive)?;
        let mut samples = Samples::new(&layout, area, 1, planes);
        let mcus = samples.mcus.clone();
        self.clear(&layout, &mcus);

        let mut lacking = [[None; 64]; 3];
        let mut scans = 0;
        while let Next::Scan(header) = next {
            scans += 1;
            if scans > MAX_SCANS || segments.restart_mcus != 0 {
                return None;
            }
            let scan = Scan::parse(header, &segments, &layout, &mut lacking)?;
            segments.rest = intervals.load(segments.rest, 1).ok()?;
            self.read_scan(&scan, &layout, &mcus, intervals)?;
            next = segments.next_scan()?;
        }
        // libjpeg smooths the blocks of a file that lacks some bits.
        let lacking = lacking[..layout.components.len()].as_flattened();
        if lacking.iter().any(|&bits| bits != Some(0)) {
            return None;
        }

        let row_blocks = mcus[1].len() * layout.mcu_blocks();
        for (at, row) in mcus[0].clone().enumerate() {
            samples.write(&Run {
                corner: [row, mcus[1].start],
                mcus: mcus[1].len(),
                coefficients: self.blocks[at * row_blocks..].as_flattened(),
                pitch: 64,
            });
        }
        samples.finish(out);
        Some(())
    }

    fn clear(&mut self, layout: &Layout, [rows, columns]: &Area) {
        let blocks = (rows.len() * columns.len() + 1) * layout.mcu_blocks();
        self.blocks.clear();
        self.blocks.resize(blocks, [0; 64]);
        for (nonzero, component) in self.nonzero.iter_mut().zip(&layout.components) {
            let [down, across] = component.blocks;
            nonzero.clear();
            nonzero.resize(rows.end * down * layout.mcus[1] * across, 0);
        }
    }

    fn read_scan(
        &mut self,
        scan: &Scan,
        layout: &Layout,
        area: &Area,
        intervals: &Intervals,
    ) -> Option<()> {
        let mut reader = BandReader::new(intervals.data(), scan.band);
        let mut blocks = Blocks {
            layout,
            area,
            blocks: &mut self.blocks,
        };
        let nonzero = &mut self.nonzero;
        crate::simd::vectorized(
            #[inline(always)]
            || match &scan.members[..] {
                [(index, code)] => blocks.read_one(*index, code, &mut nonzero[*index], &mut reader),
                members => blocks.read_interleaved(members, &mut reader),
            },
        )?;
        (reader.bit() <= intervals.bits(0).end).then_some(())
    }

    pub fn release_if_large(&mut self) {
        release_if_large(&mut self.blocks);
        self.nonzero.iter_mut().for_each(release_if_large);
    }
}

/// The blocks of an area of MCUs.
struct Blocks<'a> {
    layout: &'a Layout,
    area: &'a Area,
    blocks: &'a mut [Block],
}

impl Blocks<'_> {
    /// A component's block by its row and column, if that is in the area.
    #[inline(always)]
    fn get(&mut self, component: usize, y: usize, x: usize) -> Option<&mut Block> {
        let [rows, columns] = self.area;
        let [down, across] = self.layout.components[component].blocks;
        // Each is 1 or 2.
        let (mcu_y, mcu_x) = (y >> (down - 1), x >> (across - 1));
        if mcu_y < rows.start || !columns.contains(&mcu_x) {
            return None;
        }
        let mcu = (mcu_y - rows.start) * columns.len() + mcu_x - columns.start;
        let mcu_blocks = self.layout.mcu_blocks();
        let in_mcu = match component {
            0 => (y & (down - 1)) * across + (x & (across - 1)),
            _ => mcu_blocks - 3 + component,
        };
        Some(&mut self.blocks[mcu * mcu_blocks + in_mcu])
    }

    /// A scan of one component goes row by row, and leaves out the blocks that only fill an MCU.
    #[inline(always)]
    fn read_one(
        &mut self,
        component: usize,
        code: &SymbolTable,
        nonzero: &mut [u64],
        reader: &mut BandReader,
    ) -> Option<()> {
        let in_mcu = self.layout.components[component].blocks;
        let mcu_size = self.layout.mcu_size();
        let [rows, columns] =
            [0, 1].map(|axis| (self.layout.size[axis] * in_mcu[axis]).div_ceil(mcu_size[axis]));
        for y in 0..rows.min(self.area[0].end * in_mcu[0]) {
            for (x, nonzero) in nonzero[y * columns..][..columns].iter_mut().enumerate() {
                reader.read(component, code, nonzero, self.get(component, y, x))?;
            }
        }
        Some(())
    }

    /// A scan of several has only DC coefficients, and goes MCU by MCU.
    #[inline(always)]
    fn read_interleaved(
        &mut self,
        members: &[(usize, SymbolTable)],
        reader: &mut BandReader,
    ) -> Option<()> {
        for mcu_y in 0..self.area[0].end {
            for mcu_x in 0..self.layout.mcus[1] {
                for (component, code) in members {
                    let [down, across] = self.layout.components[*component].blocks;
                    for at in 0..down * across {
                        let y = mcu_y * down + (at >> (across - 1));
                        let x = mcu_x * across + (at & (across - 1));
                        reader.read_dc(*component, code, self.get(*component, y, x))?;
                    }
                }
            }
        }
        Some(())
    }
}

impl Scan {
    fn parse(
        header: &[u8],
        segments: &Segments,
        layout: &Layout,
        lacking: &mut Lacking,
    ) -> Option<Self> {
        let &[count @ 1..=3, ref stated @ .., first, last, approximation] = header else {
            return None;
        };
        let band = Band::parse(first, last, approximation)?;
        if stated.len() != 2 * usize::from(count) || (first > 0 && count > 1) {
            return None;
        }
        let mut members: Vec<(usize, SymbolTable)> = Vec::new();
        for &[id, slots] in stated.as_chunks().0 {
            // Components that share an id leave one of them lacking.
            let index = layout.components.iter().position(|it| it.id == id)?;
            let is_in_order = members.last().is_none_or(|&(last, _)| last < index);
            let follows_dc = first == 0 || lacking[index][0].is_some();
            let lacking = &mut lacking[index][first.into()..=last.into()];
            let expected = band.is_refining.then_some(band.shift + 1);
            if !is_in_order || !follows_dc || lacking.iter().any(|&bits| bits != expected) {
                return None;
            }
            lacking.fill(Some(band.shift));
            let code = match (first, band.is_refining) {
                (0, true) => SymbolTable::default(),
                (0, false) => SymbolTable::new(segments.dc_code(slots)?)?,
                _ => SymbolTable::new(segments.ac_code(slots)?)?,
            };
            members.push((index, code));
        }
        Some(Self { members, band })
    }
}
