//! A Huffman code as the file defines it, decoded one symbol at a time.

#[derive(Clone, Default)]
pub(crate) struct Code {
    /// For each length, the least 16 bits that start with a longer code.
    limits: [u32; 16],
    /// For each length, what turns a code into its symbol's index.
    offsets: [u32; 16],
    symbols: Vec<u8>,
}

/// A code word that has been found.
pub(crate) struct Match {
    pub code: u32,
    pub length: u32,
    pub symbol: u8,
}

impl Code {
    /// `definition` is a count for each of 16 lengths, then the symbols.
    pub fn new(definition: &[u8]) -> Self {
        let (counts, symbols) = definition.split_at(16);
        let mut code = Self {
            symbols: symbols.to_vec(),
            ..Self::default()
        };
        let mut next_code = 0u32;
        let mut index = 0u32;
        for (at, &count) in counts.iter().enumerate() {
            code.offsets[at] = index.wrapping_sub(next_code);
            next_code += u32::from(count);
            index += u32::from(count);
            code.limits[at] = next_code << (15 - at);
            next_code <<= 1;
        }
        code
    }

    /// The code word at the top of `window`.
    #[inline(always)]
    pub fn find(&self, window: u64) -> Option<Match> {
        let top = (window >> 48) as u32;
        let is_longer = |&limit: &u32| u32::from(limit as i32 <= top as i32);
        let at: u32 = self.limits.iter().map(is_longer).sum();
        let offset = *self.offsets.get(at as usize)?;
        let code = top >> (15 - at);
        let symbol = *self.symbols.get(code.wrapping_add(offset) as usize)?;
        Some(Match {
            code,
            length: at + 1,
            symbol,
        })
    }
}
