//! The steps of discovery, in order.

use shardpack_runtime::memory::release_memory;
use shardpack_runtime::{ErrorExt, Progress, Result};
use shardpack_storage::Store;

use crate::builder::SourceBuilder;
use crate::fields::{pairs, sidecars};
use crate::leftovers::{self, Outcome};
use crate::{Listing, Options, Source, holdout, labels, layouts, select};

/// Lists a store and works out what to pack. `seed` chooses the samples that are held out.
///
/// Fails if the store is missing or holds no image, or if its layout or labels could mean two
/// things.
pub fn discover(
    store: &Store,
    options: &Options,
    seed: u64,
    threads: usize,
    progress: &dyn Progress,
) -> Result<Source> {
    options.check()?;
    let listing = Listing::of_extensions(store, &options.tidy_extensions(), threads, progress)?;
    release_memory();
    let mut builder = SourceBuilder::new(store, &listing, options, threads);
    arrange(&mut builder, seed, progress)?;
    labels::warnings::check(&mut builder);
    let try_options = |options: &Options| {
        let mut trial = SourceBuilder::new(store, &listing, options, threads);
        options.check()?;
        arrange(&mut trial, seed, &())?;
        Ok(Outcome::of(&trial))
    };
    leftovers::check(&mut builder, &try_options)?;
    let settled = builder.settle();
    Ok(settled.build(listing.images))
}

fn arrange(builder: &mut SourceBuilder<'_>, seed: u64, progress: &dyn Progress) -> Result<()> {
    let store = builder.store;
    let field_folders = pairs::locate(builder, progress)?;
    select::filter_images(builder)?;
    layouts::arrange(builder).map_err(|error| error.or_at(store.to_string()))?;
    sidecars::attach(builder);
    labels::apply(builder)?;
    pairs::attach(builder, field_folders);
    labels::classes::assign_ids(builder)?;
    select::filter_splits(builder)?;
    holdout::apply(builder, seed)
}
