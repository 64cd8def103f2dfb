//! Markers, most of them followed by a length and a body.

pub(crate) const END_OF_IMAGE: u8 = 0xD9;
pub(crate) const START_OF_SCAN: u8 = 0xDA;

/// The definitions of four DC codes and four AC codes: a count for each of 16 lengths, then the
/// symbols.
pub(crate) type CodeSlots<'a> = [[Option<&'a [u8]>; 4]; 2];

/// Yields each marker with its body, and passes over whatever lies between: pixel data, fill or
/// stray bytes.
///
/// Bodies are never searched, so the markers of an embedded thumbnail do not show.
pub(crate) struct Segments<'a> {
    pub rest: &'a [u8],
}

impl<'a> Iterator for Segments<'a> {
    type Item = (u8, &'a [u8]);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.rest {
                // A fill byte, or an escaped 0xFF in pixel data.
                [0xFF, 0xFF | 0x00, ..] => self.rest = &self.rest[1..],
                [0xFF, marker @ (0x01 | 0xD0..=END_OF_IMAGE), rest @ ..] => {
                    self.rest = rest;
                    return Some((*marker, &[]));
                }
                [0xFF, marker, high, low, rest @ ..] => {
                    // The length counts its own two bytes.
                    let body_bytes = u16::from_be_bytes([*high, *low]).saturating_sub(2);
                    let (body, rest) = rest.split_at_checked(body_bytes.into())?;
                    self.rest = rest;
                    return Some((*marker, body));
                }
                [] | [0xFF, ..] => return None,
                _ => self.rest = &self.rest[memchr::memchr(0xFF, self.rest)?..],
            }
        }
    }
}

/// Puts the codes that a segment defines into their slots.
#[inline]
pub(crate) fn add_codes<'a>(slots: &mut CodeSlots<'a>, mut body: &'a [u8]) -> Option<()> {
    while let Some(&slot) = body.split_off_first() {
        let counts = body.get(..16)?;
        let symbols: usize = counts.iter().copied().map(usize::from).sum();
        let definition = body.split_off(..16 + symbols)?;
        let of_class = slots.get_mut(usize::from(slot >> 4))?;
        *of_class.get_mut(usize::from(slot & 15))? = Some(definition);
    }
    Some(())
}

/// The body of a start-of-frame segment.
pub(crate) struct Frame<'a> {
    /// The bits in a sample.
    pub precision: u8,
    /// The height and width.
    pub size: [usize; 2],
    /// The number of components that it states.
    pub count: u8,
    /// Three bytes for each: its id, its sampling and its quantisation table.
    pub components: &'a [u8],
}

impl<'a> Frame<'a> {
    pub fn parse(body: &'a [u8]) -> Option<Self> {
        let (fixed, components) = body.split_first_chunk::<6>()?;
        Some(Self {
            precision: fixed[0],
            size: [number(fixed[1], fixed[2]), number(fixed[3], fixed[4])],
            count: fixed[5],
            components,
        })
    }
}

pub(crate) fn number(high: u8, low: u8) -> usize {
    u16::from_be_bytes([high, low]).into()
}
