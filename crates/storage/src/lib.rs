//! Blocking access to the places where datasets and their sources lie.
//!
//! A [`Store`] is a folder. Files in it are read by range and written once, front to back.
//! [`StoreExt`] has the operations, and each kind of storage is a [`Backend`].
//!
//! A store lies on a disk or a mount. With the feature `cloud`, it may also lie on S3, GCS, Azure,
//! the Hugging Face Hub or a web server. A [`Cache`] keeps what was read from afar.
//!
//! ```
//! use shardpack_storage::{Store, StoreExt};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! let store = Store::new(folder.path())?;
//! store.write("a/b", b"hello")?;
//! assert_eq!(store.open("a/b", 5)?.read(1..3)?, "el");
//! # Ok::<(), shardpack_runtime::Error>(())
//! ```

mod backend;
mod backoff;
mod buffer;
mod cache;
#[cfg(feature = "cloud")]
mod cloud;
mod errors;
#[cfg(feature = "scratch")]
mod inflate;
mod local;
mod naming;
mod options;
mod path;
mod provider;
mod replace;
mod report;
#[cfg(feature = "scratch")]
mod scratch;
mod slot;
mod store;
mod stream;
mod url;

pub use backend::{Backend, Entry, EntryKind, File, Filter, Sink};
pub use backoff::Backoff;
pub use buffer::{PooledBuffer, gather};
pub use cache::{Cache, CachePlace};
pub use errors::{is_upload_conflict, parser_error};
#[cfg(feature = "scratch")]
pub use inflate::Deflation;
pub use naming::Naming;
pub use options::{StorageOptions, StorageOptionsExt};
pub use provider::{CredentialProvider, Provided, ProviderFailure};
pub use replace::replace_in_steps;
pub use report::{SignInReport, TriedSource};
#[cfg(feature = "scratch")]
pub use scratch::{Scratch, Spill};
pub use slot::FileSlot;
pub use store::{Store, StoreExt};
pub use stream::Stream;
