//! The checksums and hashes that the index stores.

use twox_hash::{XxHash3_64, XxHash3_128};

/// Keeps the order for seed 0 unrelated to that of the lookup table.
const ORDER_SALT: u64 = u64::from_le_bytes(*b"shuffled");

/// The CRC-32 (IEEE) that guards samples and index pages.
#[inline]
pub fn crc32(bytes: &[u8]) -> u32 {
    crc32fast::hash(bytes)
}

/// The XXH3-128 that identifies an image or a source file by its content.
#[inline]
pub fn content_hash(bytes: &[u8]) -> u128 {
    XxHash3_128::oneshot(bytes)
}

/// The hash by which a pack orders samples. Sorting by it shuffles them in a way that does not
/// depend on which other samples there are.
pub fn order_hash(seed: u64, key: &str) -> u64 {
    XxHash3_64::oneshot_with_seed(seed ^ ORDER_SALT, key.as_bytes())
}

/// The hash by which the lookup table is sorted.
#[inline]
pub(crate) fn key_hash(key: &[u8]) -> u32 {
    (XxHash3_64::oneshot(key) >> 32) as u32
}
