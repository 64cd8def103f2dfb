//! Tables that decode several Huffman symbols for each look-up.
//!
//! What one look-up does is a *step*. It writes a few leading coefficients straight from the table,
//! and then one more, whose value may reach past the bits that were looked up.

use crate::jpeg::code::{Code, Match};

const INDEX_BITS: u32 = 11;
const SLOTS: usize = 1 << INDEX_BITS;
/// Three steps must fit the 56 bits of one refill.
const MAX_STEP_BITS: u32 = 18;
/// For less pixel data, with codes of its own, each step has one symbol.
const MIN_BYTES_TO_JOIN: usize = 8 << 10;
/// The coefficients that a step may write before its last.
pub(super) const LEADING: usize = 2;
/// From this place in a block on, a step takes one symbol, since the block may be full after it.
pub(super) const TAIL: usize = 64 - LEADING;
/// A block has a place for each of its 64 coefficients, and as many that a step may come to by
/// going too far.
pub(super) const BLOCK_PLACES: usize = 128;
/// The places in a run of blocks. Steps count them in so many bits, which spares checks of bounds.
pub(super) const PLACES: usize = 64 * BLOCK_PLACES;

/// A symbol that a table does not resolve seems to go farther than the end of a block does, so that
/// only there need it be told from the others. It takes no bits.
pub(super) const UNRESOLVED_ADVANCE: usize = BLOCK_PLACES + 64;

/// A table, as the slot at which it starts. Being an enum, it lets the compiler see that a slot is
/// within bounds.
///
/// A component has three: for a block's first coefficient, for most others, and for the [`TAIL`].
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u16)]
pub(super) enum Table {
    LumaDc = 0,
    LumaAc = SLOTS as _,
    LumaTail = (2 * SLOTS) as _,
    CbDc = (3 * SLOTS) as _,
    CbAc = (4 * SLOTS) as _,
    CbTail = (5 * SLOTS) as _,
    CrDc = (6 * SLOTS) as _,
    CrAc = (7 * SLOTS) as _,
    CrTail = (8 * SLOTS) as _,
    /// After the last coefficient. It ends the block, and takes no bits.
    Full = (9 * SLOTS) as _,
    /// Beyond that. It resolves nothing.
    Overrun = (10 * SLOTS) as _,
}

impl Table {
    const COUNT: usize = 11;
    const OF_COMPONENTS: [[Self; 3]; 3] = [
        [Self::LumaDc, Self::LumaAc, Self::LumaTail],
        [Self::CbDc, Self::CbAc, Self::CbTail],
        [Self::CrDc, Self::CrAc, Self::CrTail],
    ];

    /// The table for each place in a block of a component.
    pub fn for_block(component: usize) -> [Self; BLOCK_PLACES] {
        let [dc, ac, tail] = Self::OF_COMPONENTS[component];
        let mut tables = [Self::Overrun; _];
        tables[0] = dc;
        tables[1..TAIL].fill(ac);
        tables[TAIL..64].fill(tail);
        tables[64] = Self::Full;
        tables
    }
}

/// What is kept of a place after a step has been added to it.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u16)]
enum Mask {
    Place = PLACES as u16 - 1,
    /// For the end of a block, which moves a block's length on and then back to a block's start.
    Block = (PLACES - BLOCK_PLACES) as u16,
    Unresolved = 0,
}

/// The half of a step that the next look-up waits for. These alone fit the nearest cache.
#[derive(Clone, Copy)]
#[repr(C, align(2))]
struct Stride {
    bits: u8,
    advance: u8,
}

/// The other half.
#[derive(Clone, Copy)]
#[repr(C, align(8))]
struct Values {
    leading: [i16; LEADING],
    /// Added to the bits taken, it gives the last value. It cancels the codes and applies the sign,
    /// so only those need to lie within the index.
    bias: i16,
    mask: Mask,
}

/// A step, as it lies in a table.
#[derive(Clone, Copy)]
pub(super) struct Step<'a>(&'a Stride, &'a Values);

impl Step<'_> {
    #[inline(always)]
    pub fn is_resolved(self) -> bool {
        usize::from(self.0.advance) != UNRESOLVED_ADVANCE
    }

    /// The bits that it takes, values included.
    #[inline(always)]
    pub fn bits(self) -> u8 {
        self.0.bits
    }

    /// The place after its last coefficient. The end of a block reaches into the next.
    #[inline(always)]
    pub fn reach(self, place: usize) -> usize {
        place + usize::from(self.0.advance)
    }

    /// The place of the next step, or 0 if this one is not resolved.
    #[inline(always)]
    pub fn next_place(self, place: usize) -> usize {
        self.reach(place) & self.1.mask as usize
    }

    #[inline(always)]
    pub fn leading(self) -> [i16; LEADING] {
        self.1.leading
    }

    /// Its last coefficient. `window` has the coming bits, first at the top.
    #[inline(always)]
    pub fn last(self, window: u64) -> i16 {
        let taken = window.wrapping_shr(self.0.bits.wrapping_neg().into());
        (taken as i16).wrapping_add(self.1.bias)
    }
}

/// A step that is in no table.
#[derive(Clone, Copy)]
pub(super) struct OwnedStep(Stride, Values);

impl OwnedStep {
    const UNRESOLVED: Self = Self::without_bits(UNRESOLVED_ADVANCE, Mask::Unresolved);

    const fn without_bits(advance: usize, mask: Mask) -> Self {
        let stride = Stride {
            bits: 0,
            advance: advance as u8,
        };
        let values = Values {
            leading: [0; _],
            bias: 0,
            mask,
        };
        Self(stride, values)
    }

    /// The step for a code followed by the `sign` bit of its value.
    #[inline(always)]
    fn new(found: &Match, sign: u32, is_dc: bool) -> Self {
        let size = u32::from(found.symbol & 15);
        let (advance, mask) = if !is_dc && size == 0 && found.symbol != 0xF0 {
            (BLOCK_PLACES as u8, Mask::Block)
        } else {
            ((found.symbol >> 4) + 1, Mask::Place)
        };
        let offset = if sign == 0 { 1 - (1 << size) } else { 0 };
        let values = Values {
            leading: [0; _],
            bias: (offset - (found.code << size) as i32) as i16,
            mask,
        };
        let bits = (found.length + size) as u8;
        Self(Stride { bits, advance }, values)
    }

    /// This step, joined to the symbols before it.
    fn after(self, before: &Prefix) -> Self {
        let Self(stride, values) = self;
        let advance = match values.mask {
            Mask::Place => stride.advance + before.advance,
            _ => stride.advance,
        };
        let earlier_bits = (before.taken << stride.bits) as i16;
        let values = Values {
            leading: before.leading,
            bias: values.bias.wrapping_sub(earlier_bits),
            mask: values.mask,
        };
        let bits = stride.bits + before.bits as u8;
        Self(Stride { bits, advance }, values)
    }

    #[inline(always)]
    pub fn as_step(&self) -> Step<'_> {
        Step(&self.0, &self.1)
    }
}

/// The step of one symbol, with the bits that select it: its code, and any sign.
struct Symbol {
    key: u32,
    key_bits: u32,
    code_bits: u32,
    step: OwnedStep,
}

/// The whole symbols that a step starts with.
#[derive(Default)]
struct Prefix {
    taken: u32,
    bits: u32,
    advance: u8,
    leading: [i16; LEADING],
}

/// The tables of an image's components.
pub(super) struct Tables {
    strides: [Stride; Table::COUNT * SLOTS],
    values: [Values; Table::COUNT * SLOTS],
    components: [Option<Component>; 3],
}

/// What a component's tables were made from.
struct Component {
    /// Its DC and AC codes as the file defines them.
    definitions: [Vec<u8>; 2],
    codes: [Code; 2],
    /// Whether they have come twice in a row, and got the best tables.
    is_reused: bool,
}

impl Tables {
    pub const fn new() -> Self {
        let mut strides = [OwnedStep::UNRESOLVED.0; _];
        let mut values = [OwnedStep::UNRESOLVED.1; _];
        let mut slot = Table::Full as usize;
        while slot < Table::Full as usize + SLOTS {
            OwnedStep(strides[slot], values[slot]) =
                OwnedStep::without_bits(BLOCK_PLACES, Mask::Block);
            slot += 1;
        }
        Self {
            strides,
            values,
            components: [const { None }; 3],
        }
    }

    /// Takes a component's DC and AC codes, for so many bytes of pixel data. Gives `None` if either
    /// is not a prefix code.
    pub fn define(&mut self, component: usize, codes: [&[u8]; 2], bytes: usize) -> Option<()> {
        // Most encoders use the codes that the standard suggests, so the last image's often serve.
        let known = self.components[component].as_ref();
        let same = known.filter(|known| known.definitions == codes);
        if same.is_some_and(|same| same.is_reused) {
            return Some(());
        }
        let is_reused = same.is_some();
        let dc_symbols = short_symbols(codes[0], true)?;
        let ac_symbols = short_symbols(codes[1], false)?;
        // Steps of several symbols take time to work out, which only enough blocks pay back.
        let later = |is_worth_it: bool| if is_worth_it { &ac_symbols[..] } else { &[] };
        let [dc, ac, tail] = Table::OF_COMPONENTS[component];
        self.rebuild(dc, &dc_symbols, later(is_reused));
        self.rebuild(
            ac,
            &ac_symbols,
            later(is_reused || bytes >= MIN_BYTES_TO_JOIN),
        );
        self.rebuild(tail, &ac_symbols, &[]);
        self.components[component] = Some(Component {
            definitions: codes.map(<[u8]>::to_vec),
            codes: codes.map(Code::new),
            is_reused,
        });
        Some(())
    }

    /// Makes a table of the steps that start with one of `symbols`, and go on with `later` ones.
    fn rebuild(&mut self, table: Table, symbols: &[Symbol], later: &[Symbol]) {
        // Codes shorter than the index leave no gap between them.
        let shorter = symbols
            .iter()
            .filter(|symbol| symbol.code_bits < INDEX_BITS);
        let covered: usize = shorter.map(|symbol| SLOTS >> symbol.key_bits).sum();
        self.put(
            table as usize + covered,
            SLOTS - covered,
            OwnedStep::UNRESOLVED,
        );
        self.fill(table, &Prefix::default(), symbols, later);
    }

    /// Fills the slots that start with `before` and one of `symbols`, and then those in which some
    /// of `later` follow.
    fn fill(&mut self, table: Table, before: &Prefix, symbols: &[Symbol], later: &[Symbol]) {
        let free_bits = INDEX_BITS - before.bits;
        let shortest_later = later.first().map_or(INDEX_BITS, |symbol| symbol.key_bits);
        for symbol in symbols {
            let Some(spare_bits) = free_bits.checked_sub(symbol.key_bits) else {
                break;
            };
            let step = symbol.step.after(before);
            let OwnedStep(stride, values) = step;
            let bits = u32::from(stride.bits);
            let key = before.taken << symbol.key_bits | symbol.key;
            let first_slot = table as usize + ((key as usize) << spare_bits);
            if bits <= MAX_STEP_BITS {
                self.put(first_slot, 1 << spare_bits, step);
            } else if before.bits == 0 {
                self.put(first_slot, 1 << spare_bits, OwnedStep::UNRESOLVED);
            }

            if stride.advance as usize > LEADING || bits + shortest_later > INDEX_BITS {
                continue;
            }
            let value_bits = u32::from(symbol.step.0.bits) - symbol.key_bits;
            for taken in key << value_bits..(key + 1) << value_bits {
                let mut leading = before.leading;
                leading[stride.advance as usize - 1] = (taken as i16).wrapping_add(values.bias);
                let prefix = Prefix {
                    taken,
                    bits,
                    advance: stride.advance,
                    leading,
                };
                self.fill(table, &prefix, later, later);
            }
        }
    }

    #[inline]
    fn put(&mut self, first_slot: usize, slots: usize, step: OwnedStep) {
        self.strides[first_slot..][..slots].fill(step.0);
        self.values[first_slot..][..slots].fill(step.1);
    }

    /// The step at the top of `window`.
    #[inline(always)]
    pub fn look_up(&self, table: Table, window: u64) -> Step<'_> {
        let slot = table as usize + (window >> (64 - INDEX_BITS)) as usize;
        Step(&self.strides[slot], &self.values[slot])
    }

    /// As [`Self::look_up`], and a little sooner for many steps in one table.
    #[inline(always)]
    pub fn steps<'a>(&'a self, table: Table) -> impl Fn(u64) -> Step<'a> {
        let strides = &self.strides[table as usize..][..SLOTS];
        let values = &self.values[table as usize..][..SLOTS];
        move |window| {
            let slot = (window >> (64 - INDEX_BITS)) as usize;
            Step(&strides[slot], &values[slot])
        }
    }

    /// Finds a symbol that a table leaves out.
    #[inline(always)]
    pub fn search(&self, table: Table, window: u64) -> Option<OwnedStep> {
        let number = table as usize / SLOTS;
        let is_dc = number.is_multiple_of(3);
        let component = self.components.get(number / 3)?.as_ref()?;
        let found = component.codes[usize::from(!is_dc)].find(window)?;
        let sign = (window << found.length >> 63) as u32;
        Some(OwnedStep::new(&found, sign, is_dc))
    }
}

/// The symbols whose keys fit a table's index, shortest key first. `definition` is a count for each
/// of 16 lengths, then the symbols.
fn short_symbols(definition: &[u8], is_dc: bool) -> Option<Vec<Symbol>> {
    let (counts, mut rest) = definition.split_at(16);
    let mut symbols = Vec::with_capacity(128);
    let mut code = 0;
    for (length, &count) in (1..).zip(counts) {
        for &symbol in rest.split_off(..count.into())? {
            if code >> length != 0 || (is_dc && symbol > 15) {
                return None;
            }
            let found = Match {
                code,
                length,
                symbol,
            };
            let sign_bits = u32::from(symbol & 15 != 0);
            if length + sign_bits <= INDEX_BITS {
                for sign in 0..=sign_bits {
                    symbols.push(Symbol {
                        key: code << sign_bits | sign,
                        key_bits: length + sign_bits,
                        code_bits: length,
                        step: OwnedStep::new(&found, sign, is_dc),
                    });
                }
            }
            code += 1;
        }
        code <<= 1;
    }
    symbols.sort_by_key(|symbol| symbol.key_bits);
    Some(symbols)
}
