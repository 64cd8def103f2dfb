//! Integers at an offset in a slice, or `None` where the slice ends too soon.

/// A byte order.
#[derive(Clone, Copy)]
pub(super) enum ByteOrder {
    Little,
    Big,
}

impl ByteOrder {
    /// An unsigned integer of `width` bytes, at most 8.
    #[inline]
    pub(super) fn uint(self, bytes: &[u8], at: usize, width: usize) -> Option<u64> {
        let digits = bytes.get(at..)?.get(..width)?.iter();
        let push = |value: u64, &digit: &u8| (value << 8) | u64::from(digit);
        Some(match self {
            Self::Little => digits.rfold(0, push),
            Self::Big => digits.fold(0, push),
        })
    }

    #[inline]
    pub(super) fn u16(self, bytes: &[u8], at: usize) -> Option<u16> {
        self.uint(bytes, at, 2).map(|value| value as u16)
    }

    #[inline]
    pub(super) fn u32(self, bytes: &[u8], at: usize) -> Option<u32> {
        self.uint(bytes, at, 4).map(|value| value as u32)
    }
}
