//! The index of one segment: columns that are used in place, guarded by a checksum for each page.
//!
//! ```text
//! head   preamble | section table | CRC of each body page | padding | CRC of the head
//! body   rows | label | lookup | keys | fields | images | hashes | sources | labels | points
//! ```
//!
//! [`Builder`] collects an index and [`Layout`] writes it. [`Head`] parses its first bytes, and
//! [`Index`] reads the columns through a [`Body`], which fetches and checks pages in whatever way
//! suits the storage.

mod builder;
mod columns;
mod entry_points;
mod head;
mod layout;
mod records;
mod view;

pub use builder::{Builder, Entry};
pub use entry_points::{EntryPoints, Reload};
pub use head::{Head, PAGE_BYTES};
pub use layout::Layout;
pub use records::{Hashes, ImageRow, Original, Row, SourceFile};
pub use view::{Body, Index};

#[cfg(test)]
mod tests;
