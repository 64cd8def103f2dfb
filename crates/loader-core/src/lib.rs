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

mod assemble;
mod batch;
mod batch_steps;
mod columns;
mod fetch;
pub mod hosting;
mod loader;
mod options;
mod order;
mod pass;
mod picks;
mod prefetch;
mod program;
mod state;
mod stats;
mod steps;
mod threads;

pub use batch::{Batch, Buffer, ImageData, Images, Labels, View};
pub use columns::masks::{MaskData, Masks};
pub use loader::Loader;
pub use options::{OnError, Options, Ranks, Shuffle};
pub use pass::Batches;
pub use state::State;
pub use stats::{Bottleneck, Stats};
