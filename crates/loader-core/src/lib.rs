//! The code behind `shardpack-loader`, and what the Python bindings need of it.
//!
//! That crate re-exports the promised types. [`hosting`] is promised to nobody: it lets a host
//! such as Python run steps of its own, and make batches of its own kind.
//!
//! A batch goes through four stages, each of which knows only the one before: `picks` says which
//! samples, `fetch` gets their bytes, `program` turns each into its cells of the columns, and
//! `batch_steps` works on the stacked ones.
//!
//! ```no_run
//! use shardpack_loader_core::hosting::LoaderExt;
//! use shardpack_loader_core::{Loader, Options, Ranks};
//! use shardpack_reader_core::Dataset;
//!
//! let loader = Loader::new(Dataset::open("shards")?, Options::new(256))?;
//! loader.set_ranks(Ranks::new(0, 8)?);
//! println!("{} batches on each rank", loader.batches_per_epoch()?);
//! # Ok::<(), shardpack_runtime::Error>(())
//! ```

#![forbid(unsafe_code)]

// What goes in and what comes out.
mod batch;
mod buffer;
mod draft;
mod entry_points;
mod extras;
mod freeing;
mod mix;
mod options;
mod state;
mod stats;

// The stages.
mod assemble;
mod batch_steps;
mod columns;
mod fetch;
mod order;
mod picks;
mod prefetch;
mod program;

// What is kept from one epoch to the next.
mod pixel_cache;
mod sample_table;

// What drives them.
pub mod hosting;
mod loader;
mod pass;
mod pipeline;
mod shared;
mod threads;

#[cfg(test)]
mod tests;

pub use batch::{Batch, ImageData, Images, Labels, MaskData, Masks, View};
pub use buffer::Buffer;
pub use loader::Loader;
pub use options::{OnError, Options, Ranks, Shuffle};
pub use pass::Batches;
pub use state::State;
pub use stats::{Bottleneck, Stats};
