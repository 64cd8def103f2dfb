//! The steps of discovery, in order.

use shardpack_runtime::memory::release_memory;
use shardpack_runtime::{ErrorExt, Progress, Result};
use shardpack_storage::Store;

use crate::builder::SourceBuilder;
use crate::fields::{pairs, sidecars};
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
    let field_folders = pairs::locate(&mut builder, progress)?;
    select::filter_images(&mut builder)?;
    layouts::arrange(&mut builder).map_err(|error| error.or_at(store.to_string()))?;
    sidecars::attach(&mut builder);
    labels::apply(&mut builder)?;
    pairs::attach(&mut builder, field_folders);
    labels::classes::assign_ids(&mut builder)?;
    select::filter_splits(&mut builder)?;
    holdout::apply(&mut builder, seed)?;
    labels::warnings::check(&mut builder);
    Ok(builder.build())
}
