//! The largest things that a dataset may hold. Writers refuse more, and readers check lengths
//! against these before they allocate.

/// All fields of one sample together.
pub const SAMPLE_BYTES: u64 = 1 << 30;
/// A sample as stored, with its headers and padding.
pub const EXTENT_BYTES: u64 = SAMPLE_BYTES + (16 << 20);
/// Fields of one sample.
pub const FIELDS: usize = 255;
/// A field's name. It leaves room for a hashed key in a tar member's 100 bytes.
pub const FIELD_NAME_BYTES: usize = 64;
/// A key, or a path below the source.
pub const KEY_BYTES: usize = 4096;
/// Classes in a dataset.
pub const CLASSES: usize = 2_000_000;
/// Keypoints of one object.
pub const KEYPOINTS: usize = 10_000;
/// Samples that one pack adds to one split.
pub const SEGMENT_SAMPLES: u64 = u32::MAX as u64;
/// `manifest.json`.
pub const MANIFEST_BYTES: u64 = 256 << 20;
/// The head of an index, which has four bytes for each page.
pub const INDEX_HEAD_BYTES: u64 = 64 << 20;
