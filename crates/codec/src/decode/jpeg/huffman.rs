//! Decodes a block's coefficients, up to two for each look-up.
//!
//! Each look-up waits for the length of the one before, so their number sets the speed of the whole
//! decoder.

use super::bits::BitReader;
use super::idct::Block;
use crate::jpeg::code::{Code, Match};

const DC_SLOTS: usize = 1 << 9;
const AC_SLOTS: usize = 1 << 11;
/// Three entries must fit the 56 bits of one refill.
const MAX_ENTRY_BITS: u32 = 18;
/// The advance of the end-of-block symbol, greater than any that coefficients reach.
const END: u8 = 128;

/// The bits that an entry takes, values included, and the positions that it moves forward.
type Stride = [u8; 2];

/// One symbol, or two. For one, the `first_` fields repeat the others.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
struct Entry {
    /// The bits taken, values included, or 0 if the table does not resolve the symbol.
    bits: u8,
    /// The positions moved forward.
    advance: u8,
    first_bits: u8,
    first_advance: u8,
    first_value: i16,
    /// Added to the bits taken, it gives the last value. It cancels the codes and applies the sign,
    /// so only those need to lie within the index.
    bias: i16,
}

impl Entry {
    /// It seems to end the block, so that only there need it be told from the others.
    const UNRESOLVED: Self = Self {
        bits: 0,
        advance: END,
        first_bits: 0,
        first_advance: END,
        first_value: 0,
        bias: 0,
    };

    /// The entry for a code followed by the `sign` bit of its value.
    fn new(code: u32, length: u32, symbol: u8, sign: u32) -> Self {
        let size = u32::from(symbol & 15);
        let advance = if size == 0 && symbol != 0xF0 {
            END
        } else {
            (symbol >> 4) + 1
        };
        let offset = if sign == 0 { 1 - (1 << size) } else { 0 };
        let bits = (length + size) as u8;
        let bias = (offset - (code << size) as i32) as i16;
        Self {
            bits,
            advance,
            first_bits: bits,
            first_advance: advance,
            first_value: 0,
            bias,
        }
    }

    #[inline(always)]
    fn stride(&self) -> Stride {
        [self.bits, self.advance]
    }

    #[inline(always)]
    fn value(&self, window: u64) -> i16 {
        (window.wrapping_shr(self.bits.wrapping_neg().into()) as i16).wrapping_add(self.bias)
    }
}

/// The entry of one symbol, with the bits that select it.
#[derive(Clone, Copy)]
struct Single {
    key: u32,
    key_bits: u32,
    entry: Entry,
}

/// A code, looked up by as many bits as index `SLOTS`.
struct Table<const SLOTS: usize> {
    entries: [Entry; SLOTS],
    /// All that the next look-up waits for. Unlike the entries, these fit the nearest cache.
    strides: [Stride; SLOTS],
    /// The code as the file defines it, or nothing while the entries are not valid.
    definition: Vec<u8>,
    code: Code,
}

impl<const SLOTS: usize> Table<SLOTS> {
    const BITS: u32 = SLOTS.ilog2();

    fn new() -> Self {
        Self {
            entries: [Entry::UNRESOLVED; SLOTS],
            strides: [Entry::UNRESOLVED.stride(); SLOTS],
            definition: Vec::new(),
            code: Code::default(),
        }
    }

    /// Most encoders use the codes that the standard suggests, so the last image's table often
    /// serves.
    fn define(&mut self, definition: &[u8], is_ac: bool) -> Option<()> {
        if self.definition == definition {
            return Some(());
        }
        self.definition.clear();
        let (counts, mut symbols) = definition.split_at(16);
        // Each entry that fits the index, shortest code first.
        let mut singles = Vec::with_capacity(128);
        let mut code = 0;
        for (length, &count) in (1..).zip(counts) {
            for &symbol in symbols.split_off(..count.into())? {
                if code >> length != 0 || (!is_ac && symbol > 15) {
                    return None;
                }
                let sign_bits = u32::from(symbol & 15 != 0);
                if length + sign_bits <= Self::BITS {
                    singles.extend((0..=sign_bits).map(|sign| Single {
                        key: code << sign_bits | sign,
                        key_bits: length + sign_bits,
                        entry: Entry::new(code, length, symbol, sign),
                    }));
                }
                code += 1;
            }
            code <<= 1;
        }
        self.entries.fill(Entry::UNRESOLVED);
        for single in &singles {
            let Single {
                key,
                key_bits,
                entry: first,
            } = *single;
            self.put(key, key_bits, first);
            if is_ac && first.advance != END && u32::from(first.bits) < Self::BITS {
                let value_bits = u32::from(first.bits) - key_bits;
                for taken in key << value_bits..(key + 1) << value_bits {
                    self.put_pairs(taken, first, &singles);
                }
            }
        }
        for (stride, entry) in self.strides.iter_mut().zip(&self.entries) {
            *stride = entry.stride();
        }
        self.code = Code::new(definition);
        self.definition.extend_from_slice(definition);
        Some(())
    }

    /// Fills in each symbol that fits after `first`, whose code and value are the bits `taken`.
    fn put_pairs(&mut self, taken: u32, first: Entry, singles: &[Single]) {
        let free_bits = Self::BITS - u32::from(first.bits);
        for single in singles {
            let Single {
                key,
                key_bits,
                entry: second,
            } = *single;
            // A key is a code and perhaps a sign bit, so keys are in order but for one bit.
            if key_bits > free_bits + 1 {
                break;
            }
            if key_bits <= free_bits {
                let pair = Entry {
                    bits: first.bits + second.bits,
                    advance: first.advance + second.advance,
                    first_value: (taken as i16).wrapping_add(first.bias),
                    bias: second.bias.wrapping_sub((taken << second.bits) as i16),
                    ..first
                };
                let pair_key = taken << key_bits | key;
                self.put(pair_key, u32::from(first.bits) + key_bits, pair);
            }
        }
    }

    fn put(&mut self, key: u32, key_bits: u32, entry: Entry) {
        if u32::from(entry.bits) <= MAX_ENTRY_BITS {
            let free_bits = Self::BITS - key_bits;
            self.entries[(key as usize) << free_bits..][..1 << free_bits].fill(entry);
        }
    }

    #[inline(always)]
    fn look_up(&self, window: u64) -> (&Stride, &Entry) {
        let slot = (window >> (64 - Self::BITS)) as usize;
        (&self.strides[slot], &self.entries[slot])
    }

    /// Finds a symbol that the entries leave out.
    #[cold]
    fn search(&self, window: u64) -> Option<Entry> {
        let Match {
            code,
            length,
            symbol,
        } = self.code.find(window)?;
        let sign = (window << length >> 63) as u32;
        Some(Entry::new(code, length, symbol, sign))
    }
}

/// The DC and AC codes of a component.
pub(super) struct HuffmanTables {
    dc: Table<DC_SLOTS>,
    ac: Table<AC_SLOTS>,
}

impl Default for HuffmanTables {
    fn default() -> Self {
        Self {
            dc: Table::new(),
            ac: Table::new(),
        }
    }
}

impl HuffmanTables {
    /// Gives `None` if either is not a prefix code.
    pub fn define(&mut self, [dc, ac]: [&[u8]; 2]) -> Option<()> {
        self.dc.define(dc, false)?;
        self.ac.define(ac, true)
    }

    /// Reads a block into `block`, which must be zeros, or without `KEEP` passes over it. `dc`
    /// carries from block to block. Gives `None` if the bits are not a block.
    #[inline(always)]
    pub fn read<const KEEP: bool>(
        &self,
        bits: &mut BitReader,
        dc: &mut i16,
        block: &mut Block,
    ) -> Option<()> {
        self.read_dc::<KEEP>(bits, dc, block)?;
        self.read_ac::<KEEP>(bits, 0, block)
    }

    /// Reads a block from each of two places, in turns, since the look-ups of one do not wait for
    /// those of the other. The error says which of the two is not a block.
    #[inline(always)]
    pub fn read_two(
        &self,
        [one, other]: &mut [BitReader; 2],
        [first_dc, second_dc]: [&mut i16; 2],
        [first, second]: [&mut Block; 2],
    ) -> Result<(), usize> {
        self.read_dc::<true>(one, first_dc, first).ok_or(0usize)?;
        self.read_dc::<true>(other, second_dc, second)
            .ok_or(1usize)?;
        let (mut here, mut there) = (0, 0);
        'both: loop {
            one.refill();
            other.refill();
            for _ in 0..3 {
                let (stride, entry) = self.ac.look_up(one.window);
                if !take::<true>(stride, entry, one, &mut here, first) {
                    break 'both;
                }
                let (stride, entry) = self.ac.look_up(other.window);
                if !take::<true>(stride, entry, other, &mut there, second) {
                    break 'both;
                }
            }
        }
        self.read_ac::<true>(one, here, first).ok_or(0usize)?;
        self.read_ac::<true>(other, there, second).ok_or(1)
    }

    #[inline(always)]
    fn read_dc<const KEEP: bool>(
        &self,
        bits: &mut BitReader,
        dc: &mut i16,
        block: &mut Block,
    ) -> Option<()> {
        bits.refill();
        let mut entry = *self.dc.look_up(bits.window).1;
        if entry.bits == 0 {
            entry = self.dc.search(bits.window)?;
        }
        *dc = dc.wrapping_add(entry.value(bits.window));
        bits.skip(entry.bits);
        if KEEP {
            block.0[0] = *dc;
        }
        Some(())
    }

    /// Reads the rest of a block, after the coefficient at `position`.
    #[inline(always)]
    fn read_ac<const KEEP: bool>(
        &self,
        bits: &mut BitReader,
        mut position: usize,
        block: &mut Block,
    ) -> Option<()> {
        loop {
            let mut entry = 'usual: loop {
                bits.refill();
                for _ in 0..3 {
                    let (stride, entry) = self.ac.look_up(bits.window);
                    if !take::<KEEP>(stride, entry, bits, &mut position, block) {
                        break 'usual *entry;
                    }
                }
            };
            if entry.bits == 0 {
                bits.refill();
                entry = self.ac.search(bits.window)?;
                if take::<KEEP>(&entry.stride(), &entry, bits, &mut position, block) {
                    continue;
                }
            }
            // If the first symbol fills the block, what looked like a second is the start of the
            // next block.
            let first = position + usize::from(entry.first_advance);
            let last = position + usize::from(entry.advance);
            let (taken, end) = std::hint::select_unpredictable(
                first >= 63,
                (entry.first_bits, first),
                (entry.bits, last),
            );
            bits.skip(taken);
            let overruns = (64..END.into()).contains(&end);
            return if overruns { None } else { Some(()) };
        }
    }
}

/// Stores an entry's symbols, and moves past them unless they reach the end of the block. Says
/// whether it did.
#[inline(always)]
fn take<const KEEP: bool>(
    stride: &Stride,
    entry: &Entry,
    bits: &mut BitReader,
    position: &mut usize,
    block: &mut Block,
) -> bool {
    let taken = stride[0];
    let last = *position + usize::from(stride[1]);
    if KEEP {
        let first = *position + usize::from(entry.first_advance);
        let last_value = entry.value(bits.window);
        block.0[first] = entry.first_value;
        block.0[last] = last_value;
    }
    if last < 63 {
        bits.skip(taken);
        *position = last;
    }
    last < 63
}
