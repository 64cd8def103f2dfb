//! Finds the samples, labels and splits in a user's tree of files.
//!
//! ```text
//! list and choose files → a layout drafts the samples → labels → more fields → classes → holdout → keys
//! ```
//!
//! Nothing is left out in silence: each file ends up in a [`Sample`] or in [`Source::skipped`].
//! Images are not opened here.
//!
//! This crate serves the other shardpack crates. Programs want `shardpack_packer::pack`.

#![forbid(unsafe_code)]

mod archive;
mod choose;
mod class_ids;
mod class_list;
mod classes;
mod cls;
mod draft;
mod file_kinds;
mod finish;
mod holdout;
mod inputs;
mod keys;
mod labels;
mod layouts;
mod listing;
mod matcher;
mod oddities;
mod options;
mod pairs;
mod paths;
mod relabel;
mod sample;
mod samples;
mod sidecars;
mod sketch;
mod skip;
mod source;
mod table;
#[cfg(test)]
mod tests;
mod text;

pub use archive::open_tree;
pub use listing::Listing;
pub use options::{Options, OptionsExt};
pub use paths::examples;
pub use relabel::{PackedSample, relabel};
pub use sample::{MadeField, Role, Sample, SourceFile};
pub use samples::Samples;
use shardpack_runtime::memory::release_memory;
use shardpack_runtime::{ErrorExt, Progress, Result};
use shardpack_storage::Store;

use crate::draft::Draft;
pub use skip::{Skip, SkipKind};
pub use source::{Input, Source, Split, Warning, new_warning};

/// Lists a store and works out what to pack. `seed` chooses the samples that are held out.
///
/// Fails if the store is missing or holds no image, or if its layout or labels could mean two things.
pub fn discover(
    store: &Store,
    options: &Options,
    seed: u64,
    threads: usize,
    progress: &dyn Progress,
) -> Result<Source> {
    options.check()?;
    let listing = Listing::of_extensions(store, &options.ext, threads, progress)?;
    release_memory();
    let mut draft = Draft::new(store, &listing, options, threads);
    let paired = pairs::locate(&mut draft, progress)?;
    choose::apply(&mut draft)?;
    layouts::arrange(&mut draft).map_err(|error| error.or_at(store.to_string()))?;
    sidecars::attach(&mut draft);
    labels::apply(&mut draft)?;
    pairs::attach(&mut draft, paired);
    classes::settle(&mut draft)?;
    choose::keep_split(&mut draft)?;
    holdout::apply(&mut draft, seed)?;
    oddities::warn(&mut draft);
    Ok(finish::into_source(draft))
}

/// The lines of a text file that are not blank, each with its number, however the file was saved.
pub fn text_lines(bytes: &[u8]) -> Vec<(usize, String)> {
    text::lines(&text::decode(bytes))
        .map(|(number, line)| (number, line.into()))
        .collect()
}
