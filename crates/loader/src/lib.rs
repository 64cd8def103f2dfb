//! Training batches from a dataset, read, decoded and transformed on background threads.
//!
//! An epoch's order is a pure function of the seed, the epoch's number and the dataset. Each sample
//! comes once across the ranks, every rank gets the same number of batches, and a checkpoint is no
//! more than a position, from which any number of ranks can go on. `format-spec/order.md` specifies it.
//!
//! A batch goes through four stages, each of which knows only the one before: `picks` says which samples, `fetch`
//! gets their bytes, `program` turns each into its cells of the columns, and `batch_steps` works on the stacked ones.
//!
//! ```no_run
//! use shardpack_loader::{Dataset, Loader, Options, Transform};
//!
//! let mut options = Options::new(256);
//! options.transform = Some(vec![
//!     Transform::CenterCrop { size: [224, 224] },
//!     Transform::ColorJitter { brightness: Some([0.6, 1.4]), contrast: None, saturation: None, hue: None },
//!     Transform::ToTensor,
//! ]);
//! options.batch_transform = vec![Transform::MixUp { alpha: 0.2, num_classes: None }];
//! let loader = Loader::new(Dataset::open("shards")?, options)?;
//! for batch in loader.iter()? {
//!     println!("{:?}", batch?.images.map(|images| images.shape));
//! }
//! let checkpoint = loader.state();
//! # Ok::<(), shardpack_loader::Error>(())
//! ```

#![forbid(unsafe_code)]

mod assemble;
mod batch;
mod batch_steps;
mod columns;
mod fetch;
#[doc(hidden)]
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
pub use shardpack_augment::{Applied, AutoAugmentPolicy, Dtype, PaddingMode, Size, Transform, f16};
pub use shardpack_codec::{Interpolation, Mode};
pub use shardpack_reader::{Dataset, Error, ErrorKind, Result, Sample};
pub use state::State;
pub use stats::{Bottleneck, Stats};
