//! Finds the samples, labels and splits in a user's tree of files.
//!
//! ```text
//! list → select → a layout makes the samples → labels → more fields → classes → holdout → leftovers
//! ```
//!
//! [`discover`] runs these steps in turn on one builder. Nothing is left out in silence: each file
//! ends up in a [`Sample`] or in [`Source::skipped`]. What looks like annotation and goes
//! unused gets a warning. Images are not opened here.
//!
//! This crate serves the other shardpack crates. Programs want `shardpack_packer::pack`.
//!
//! ```
//! use shardpack_source::{Options, discover};
//! use shardpack_storage::Store;
//!
//! let tree = tempfile::tempdir()?;
//! for class in ["cat", "dog"] {
//!     std::fs::create_dir(tree.path().join(class))?;
//!     std::fs::write(tree.path().join(class).join("1.jpg"), "")?;
//! }
//! let source = discover(&Store::new(tree.path())?, &Options::default(), 0, 1, &())?;
//! assert_eq!(source.classes, ["cat", "dog"]);
//! assert_eq!(source.splits[0].samples.get(1).key, "dog/1");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod archive;
mod builder;
mod discover;
mod encoding;
mod fields;
mod file_kinds;
mod finder;
mod holdout;
mod labels;
mod layouts;
mod leftovers;
mod listing;
mod matcher;
mod options;
mod paths;
mod sample;
mod samples;
mod select;
mod skip;
mod source;
mod table;
#[cfg(test)]
mod tests;
mod text;

pub use archive::open_tree;
pub use discover::discover;
pub use encoding::text_lines;
pub use labels::relabel::{PackedSample, relabel};
pub use listing::Listing;
pub use options::{Options, OptionsExt};
pub use paths::examples;
pub use sample::{FieldName, MadeField, Role, Sample, SourceFile};
pub use samples::Samples;
pub use skip::{Skip, SkipKind};
pub use source::{Input, Source, Split, Warning, new_warning};
pub use table::{Correction, corrections};
