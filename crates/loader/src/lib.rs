//! Training batches from a dataset, read, decoded and transformed on background threads.
//!
//! An epoch's order is a pure function of the seed, the epoch's number and the dataset. Each sample
//! comes once across the ranks, every rank gets the same number of batches, and a checkpoint is no
//! more than a position, from which any number of ranks can go on. `format-spec/order.md` specifies
//! it.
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

pub use shardpack_augment::{Applied, AutoAugmentPolicy, Dtype, PaddingMode, Size, Transform, f16};
pub use shardpack_codec::{Interpolation, Mode};
pub use shardpack_loader_core::{
    Batch, Batches, Bottleneck, Buffer, ImageData, Images, Labels, Loader, MaskData, Masks,
    OnError, Options, Ranks, Shuffle, State, Stats, View,
};
pub use shardpack_reader::{Dataset, Error, ErrorKind, Result, Sample};
