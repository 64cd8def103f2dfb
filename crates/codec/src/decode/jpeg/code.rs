//! A Huffman code as the file defines it, decoded one symbol at a time.

#[derive(Clone, Default)]
pub(super) struct Code {
    /// For each length, the least 16 bits that start with a longer code.
    limits: [u32; 16],
    /// For each length, what turns a code into its symbol's index.
    offsets: [u32; 16],
    symbols: Vec<u8>,
}

impl Code {
    /// `definition` is a count for each of 16 lengths, then the symbols.
    pub fn new(definition: &[u8]) -> Self {
        let (counts, symbols) = definition.split_at(16);
        let mut code = Self {
            symbols: symbols.to_vec(),
            ..Self::default()
        };
        let (mut least, mut index) = (0u32, 0u32);
        for (at, &count) in counts.iter().enumerate() {
            code.offsets[at] = index.wrapping_sub(least);
            (least, index) = (least + u32::from(count), index + u32::from(count));
            code.limits[at] = least << (15 - at);
            least <<= 1;
        }
        code
    }

    /// The code at the top of `window`, its length and its symbol.
    #[inline]
    pub fn find(&self, window: u64) -> Option<(u32, u32, u8)> {
        let top = (window >> 48) as u32;
        let at: u32 = self
            .limits
            .iter()
            .map(|&limit| u32::from(limit as i32 <= top as i32))
            .sum();
        let offset = *self.offsets.get(at as usize)?;
        let code = top >> (15 - at);
        Some((
            code,
            at + 1,
            *self.symbols.get(code.wrapping_add(offset) as usize)?,
        ))
    }
}
