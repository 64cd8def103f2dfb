//! Reads coefficients from several places in a scan at once.
//!
//! Each look-up of a Huffman code waits for the one before, which leaves most of a core idle. So up
//! to four *lanes* take turns, each with a stretch of MCUs to read. Nothing in a turn branches on
//! where a block ends, since that cannot be predicted: a lane's place says which table comes next.

use std::ops::Range;

use super::bits::{BitReader, MIN_BYTES, window_at};
use super::header::Header;
use super::huffman::{
    BLOCK_PLACES, LEADING, PLACES, Step, TAIL, Table, Tables, UNRESOLVED_ADVANCE,
};
use super::intervals::TRUNCATED;
use crate::simd::vectorized;

pub(super) const MAX_LANES: usize = 4;
/// The blocks that a lane holds. A step may reach a block further.
const LANE_BLOCKS: usize = PLACES / BLOCK_PLACES - 2;
/// A lane's coefficients start after a few that are not used, so that the place before any place is
/// within bounds.
const FIRST: usize = 32;

/// The start of an MCU, with all that it takes to read on from there.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct EntryPoint {
    pub mcu: usize,
    /// In the pixel data without its escapes and markers.
    pub bit: usize,
    /// The DC coefficient of each component's latest block.
    pub dc: [i16; 3],
}

/// What a lane has met is not a block.
pub(super) struct NoBlock {
    pub bit: usize,
}

impl NoBlock {
    /// The reason to give, where the data that the lane was to read ends at `end_bit`.
    pub fn reason(&self, end_bit: usize) -> &'static str {
        if self.bit + 16 > end_bit {
            TRUNCATED
        } else {
            "its pixel data is damaged"
        }
    }
}

#[derive(Clone, Copy)]
struct Lane {
    /// Where its stretch starts in the scan, and in its blocks.
    start: EntryPoint,
    first_block: usize,
    mcus: usize,
    bit: usize,
    /// Of the next coefficient, and after the last of the stretch.
    place: usize,
    end_place: usize,
    /// Whether more than its DC coefficients matter.
    is_kept: bool,
}

impl Lane {
    const IDLE: Self = Self {
        start: EntryPoint {
            mcu: 0,
            bit: 0,
            dc: [0; 3],
        },
        first_block: 0,
        mcus: 0,
        bit: 0,
        place: 0,
        end_place: 0,
        is_kept: false,
    };
}

#[repr(align(64))]
struct Coefficients([i16; FIRST + PLACES + 2 * BLOCK_PLACES + 32]);

pub(super) struct Lanes {
    tables: Tables,
    /// For each place in a run of MCUs.
    next_table: [Table; PLACES],
    /// For each block of an MCU, the component whose tables serve for it.
    mcu: Vec<usize>,
    lanes: [Lane; MAX_LANES],
    coefficients: [Coefficients; MAX_LANES],
}

impl Lanes {
    #[cold]
    #[inline(never)]
    pub fn boxed() -> Box<Self> {
        // A constant goes straight into memory that is there already. Anything else would need
        // 300 kB of stack.
        Box::write(
            Box::new_uninit(),
            const {
                Self {
                    tables: Tables::new(),
                    next_table: [Table::LumaDc; _],
                    mcu: Vec::new(),
                    lanes: [Lane::IDLE; _],
                    coefficients: [const { Coefficients([0; _]) }; _],
                }
            },
        )
    }

    /// Takes an image's codes and the blocks of its MCUs.
    pub fn prepare(&mut self, header: &Header) -> Result<(), &'static str> {
        let components = &header.layout.components;
        let mut mcu = Vec::with_capacity(6);
        for (index, component) in components.iter().enumerate() {
            // Cb and Cr nearly always have the same codes. Shared tables leave room in the cache.
            let shares_tables = index == 2 && header.codes[2] == header.codes[1];
            let owner = index - usize::from(shares_tables);
            if !shares_tables {
                let defined = self
                    .tables
                    .define(index, header.codes[index], header.scan.len());
                defined.ok_or("a Huffman table is not valid")?;
            }
            let [down, across] = component.blocks;
            mcu.extend(std::iter::repeat_n(owner, down * across));
        }
        if self.mcu != mcu {
            let blocks = self.next_table.as_chunks_mut().0;
            for (block, &owner) in blocks.iter_mut().zip(mcu.iter().cycle()) {
                *block = Table::for_block(owner);
            }
            self.mcu = mcu;
        }
        Ok(())
    }

    /// The MCUs that a lane holds. Even, since blocks are transformed in pairs.
    #[inline(always)]
    pub fn capacity(&self) -> usize {
        LANE_BLOCKS / self.mcu.len() / 2 * 2
    }

    /// A lane's blocks, MCU after MCU.
    pub fn coefficients(&self, lane: usize) -> &[i16] {
        &self.coefficients[lane].0[FIRST..]
    }

    /// Gives a lane a stretch of MCUs to read, which go after the `held` MCUs that it has. Unless
    /// they are kept, their blocks mean nothing afterwards.
    #[inline(always)]
    pub fn start(
        &mut self,
        lane: usize,
        start: EntryPoint,
        mcus: usize,
        held: usize,
        is_kept: bool,
    ) {
        let blocks = held * self.mcu.len()..(held + mcus) * self.mcu.len();
        if is_kept {
            let (places, _) = self.coefficients[lane].0[FIRST..].as_chunks_mut::<BLOCK_PLACES>();
            vectorized(
                #[inline(always)]
                || {
                    for block in &mut places[blocks.clone()] {
                        block[..64].fill(0);
                    }
                },
            );
        }
        self.lanes[lane] = Lane {
            start,
            first_block: blocks.start,
            mcus,
            bit: start.bit,
            place: BLOCK_PLACES * blocks.start,
            end_place: BLOCK_PLACES * blocks.end,
            is_kept,
        };
    }

    /// Moves the lane `from`, with its blocks, over one that is no longer needed.
    pub fn replace(&mut self, lane: usize, from: usize) {
        if let Ok([to, source]) = self.coefficients.get_disjoint_mut([lane, from]) {
            let used = ..FIRST + self.lanes[from].end_place;
            to.0[used].copy_from_slice(&source.0[used]);
            self.lanes[lane] = self.lanes[from];
        }
    }

    /// Reads with the first `count` lanes until one of them is at the end of its stretch. Gives
    /// that lane, and where it has come to. It must be started again or replaced before the next
    /// call.
    pub fn read(&mut self, data: &[u8], count: usize) -> (usize, Result<EntryPoint, NoBlock>) {
        // There are no vectors here, but the instructions on bits that came with them help.
        vectorized(
            #[inline(always)]
            || self.read_until_stop(data, count),
        )
    }

    #[inline(always)]
    fn read_until_stop(
        &mut self,
        data: &[u8],
        count: usize,
    ) -> (usize, Result<EntryPoint, NoBlock>) {
        assert!(data.len() >= MIN_BYTES);
        loop {
            let is_alone = count == 1 && self.lanes[0].place.is_multiple_of(BLOCK_PLACES);
            let lane = match count {
                1 => 0,
                2 => self.take_turns::<2>(data),
                3 => self.take_turns::<3>(data),
                _ => self.take_turns::<MAX_LANES>(data),
            };
            let is_sound = match (is_alone, self.lanes[lane].is_kept) {
                (true, true) => self.read_alone::<true>(data),
                (true, false) => self.read_alone::<false>(data),
                (false, _) => self.take_any_step(lane, data).is_some(),
            };
            if !is_sound {
                let bit = self.lanes[lane].bit;
                return (lane, Err(NoBlock { bit }));
            }
            if self.lanes[lane].place == self.lanes[lane].end_place {
                return (lane, Ok(self.finish(lane)));
            }
        }
    }

    /// Takes steps until a lane meets one that is not in the tables, or that ends its stretch.
    /// Gives that lane.
    #[inline(always)]
    fn take_turns<const COUNT: usize>(&mut self, data: &[u8]) -> usize {
        // These live in registers.
        let mut windows = [1; COUNT];
        let mut places = [0; COUNT];
        let mut last_places = [0; COUNT];
        for lane in 0..COUNT {
            places[lane] = self.lanes[lane].place % PLACES;
            last_places[lane] = self.lanes[lane].end_place - 1;
        }
        let stopped = 'turns: loop {
            for (lane, window) in windows.iter_mut().enumerate() {
                // The lowest bit of a window is set, and shows later how many have been taken.
                self.lanes[lane].bit += u64::trailing_zeros(*window) as usize;
                *window = window_at(data, self.lanes[lane].bit) | 1;
            }
            for _ in 0..3 {
                for lane in 0..COUNT {
                    let (window, place) = (windows[lane], places[lane]);
                    let step = self.tables.look_up(self.next_table[place], window);
                    let next = step.next_place(place);
                    // A step that is not resolved goes to place 0, so one comparison finds both.
                    if next.wrapping_sub(1) >= last_places[lane] {
                        break 'turns lane;
                    }
                    places[lane] = next;
                    windows[lane] = window.wrapping_shl(step.bits().into());
                    write(&mut self.coefficients[lane].0, step, window, place..next);
                }
            }
        };
        for lane in 0..COUNT {
            self.lanes[lane].bit += windows[lane].trailing_zeros() as usize;
            self.lanes[lane].place = places[lane];
        }
        stopped
    }

    /// Gives `None` if the bits are not part of a block.
    #[inline(always)]
    fn take_any_step(&mut self, lane: usize, data: &[u8]) -> Option<()> {
        let Lane { bit, place, .. } = self.lanes[lane];
        let window = window_at(data, bit);
        let table = self.next_table[place];
        let mut step = self.tables.look_up(table, window);
        let found;
        if !step.is_resolved() {
            found = self.tables.search(table, window)?;
            step = found.as_step();
        }
        let next = step.next_place(place);
        write(&mut self.coefficients[lane].0, step, window, place..next);
        self.lanes[lane].bit += usize::from(step.bits());
        self.lanes[lane].place = next;
        Some(())
    }

    /// Reads whole blocks with the first lane, and says whether they are sound. With nothing else
    /// to do meanwhile, it is quicker to branch at a block's end than to wait for each next table.
    #[inline(always)]
    fn read_alone<const KEEP: bool>(&mut self, data: &[u8]) -> bool {
        let Lane {
            bit,
            place,
            end_place,
            ..
        } = self.lanes[0];
        let mut bits = BitReader::new(data, bit);
        let mut block = place / BLOCK_PLACES;
        while block < end_place / BLOCK_PLACES
            && self.read_block::<KEEP>(&mut bits, block).is_some()
        {
            block += 1;
        }
        self.lanes[0].bit = bits.bit();
        self.lanes[0].place = block * BLOCK_PLACES;
        self.lanes[0].place == end_place
    }

    #[inline(always)]
    fn read_block<const KEEP: bool>(&mut self, bits: &mut BitReader, block: usize) -> Option<()> {
        let start = block * BLOCK_PLACES % PLACES;
        let next_table = &self.next_table[start..][..BLOCK_PLACES];
        let out = &mut self.coefficients[0].0[start..][..FIRST + 3 * BLOCK_PLACES];
        let usual_steps = self.tables.steps(next_table[1]);
        let mut place = 0;
        loop {
            bits.refill();
            let table = next_table[place];
            let mut step = self.tables.look_up(table, bits.window);
            let found;
            if !step.is_resolved() {
                found = self.tables.search(table, bits.window)?;
                step = found.as_step();
            }
            write(out, step, bits.window, place..step.reach(place));
            bits.skip(step.bits());
            place = step.reach(place);
            if place < TAIL {
                'usual: loop {
                    bits.refill();
                    for _ in 0..3 {
                        let step = usual_steps(bits.window);
                        let next = step.reach(place);
                        if KEEP {
                            write(out, step, bits.window, place..next);
                        }
                        bits.skip(step.bits());
                        place = next;
                        if place >= TAIL {
                            break 'usual;
                        }
                    }
                }
            }
            if place >= UNRESOLVED_ADVANCE {
                place -= UNRESOLVED_ADVANCE;
            } else if place >= BLOCK_PLACES || place == 64 {
                return Some(());
            }
        }
    }

    /// Sums up the DC coefficients of a stretch, which the file has as differences.
    #[inline(always)]
    fn finish(&mut self, lane: usize) -> EntryPoint {
        let Lane {
            start,
            first_block,
            mcus,
            bit,
            ..
        } = self.lanes[lane];
        let mut dc = start.dc;
        let (blocks, _) = self.coefficients[lane].0[FIRST..].as_chunks_mut::<BLOCK_PLACES>();
        let blocks = &mut blocks[first_block..][..mcus * self.mcu.len()];
        let add = |block: &mut [i16; BLOCK_PLACES], dc: &mut i16| {
            *dc = dc.wrapping_add(block[0]);
            block[0] = *dc;
        };
        let [luma_dc, cb_dc, cr_dc] = &mut dc;
        for mcu in blocks.chunks_exact_mut(self.mcu.len()) {
            let mut luma = mcu;
            if let [before @ .., cb, cr] = luma {
                add(cb, cb_dc);
                add(cr, cr_dc);
                luma = before;
            }
            for block in luma {
                add(block, luma_dc);
            }
        }
        EntryPoint {
            mcu: start.mcu + mcus,
            bit,
            dc,
        }
    }
}

/// Writes what a step over these places has.
#[inline(always)]
fn write(coefficients: &mut [i16], step: Step, window: u64, places: Range<usize>) {
    coefficients[FIRST + places.start..][..LEADING].copy_from_slice(&step.leading());
    coefficients[FIRST + places.end - 1] = step.last(window);
}
