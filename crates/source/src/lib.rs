//! Finds the samples, labels and splits in a user's tree of files.
//!
//! ```text
//! list the tree → a layout picks images, splits and classes → keys → fields → labels
//! ```
//!
//! Nothing is left out in silence: each file ends up in a [`Sample`] or in [`Source::skipped`].
//! Images are not opened here.

#![forbid(unsafe_code)]

mod cls;
mod folders;
mod keys;
mod listing;
mod model;
mod sidecars;

use shardpack_storage::{Error, Progress, Result, Store};

pub use listing::Listing;
pub use model::{Options, Role, Sample, Skip, SkipKind, Source, SourceFile, Split, Warning};

/// Lists a store and works out what to pack.
///
/// Fails if the store is missing or holds no image, or if its layout could mean two things.
pub fn discover(store: &Store, options: &Options, threads: usize, progress: &dyn Progress) -> Result<Source> {
    let mut tree = Listing::new(store, threads, progress)?;
    let at_source = |error: Error| error.at(store.to_string());
    tree.require_images().map_err(at_source)?;
    let mut source = folders::arrange(&mut tree, options).map_err(at_source)?;
    sidecars::attach(&mut tree, &mut source, options);
    source.skipped.extend(tree.into_skipped());
    cls::apply(store, &mut source, threads)?;
    if let Some(only) = &options.split {
        source.splits.retain(|split| split.name == *only);
    }
    for split in &mut source.splits {
        keys::make_unique(&mut split.samples, &mut source.skipped);
    }
    source.skipped.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(source)
}
