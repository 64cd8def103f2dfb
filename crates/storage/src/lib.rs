//! Blocking access to the places where datasets and their sources lie.
//!
//! A [`Store`] is a folder. Files in it are read by range and written once, front to back. Storage
//! may be slow, so this crate also holds what waiting for it takes: threads that keep many requests
//! in flight, [`interrupt`] to give up on them, [`Progress`], and state that survives a fork.
//!
//! With the feature `cloud`, a store may also lie on S3, GCS, Azure or a web server.
//!
//! ```
//! use shardpack_storage::Store;
//!
//! # let folder = tempfile::tempdir().unwrap();
//! let store = Store::new(folder.path())?;
//! store.write("a/b", b"hello")?;
//! assert_eq!(store.open("a/b", 5)?.read(1..3)?, "el");
//! # Ok::<(), shardpack_storage::Error>(())
//! ```

mod backend;
mod backoff;
mod budget;
mod buffer;
mod cache;
#[cfg(feature = "cloud")]
mod cloud;
mod cores;
mod error;
mod fork;
#[cfg(feature = "scratch")]
mod inflate;
pub mod interrupt;
mod local;
mod options;
mod parallel;
mod pool;
mod post;
mod progress;
mod replace;
#[cfg(feature = "scratch")]
mod scratch;
mod slot;
mod store;
mod stream;
mod text;
mod url;
pub mod warning;

#[doc(hidden)]
pub use backend::{Backend, Filter};
pub use backend::{Entry, EntryKind, File, Sink};
pub use backoff::Backoff;
pub use budget::max_kept_files;
pub use buffer::{check_room, gather};
pub use cache::{Cache, CachePlace};
pub use cores::{cores, on_a_core};
pub use error::{Error, ErrorKind, Result};
pub use fork::PerProcess;
pub use local::{Naming, release_memory};
pub use options::StorageOptions;
pub use parallel::parallel_map;
pub use pool::{Ahead, Job, Pool, Task};
pub use post::with_helper;
pub use progress::{Progress, Unit};
#[doc(hidden)]
pub use replace::replace_in_steps;
pub use slot::FileSlot;
pub use store::Store;
pub use stream::Stream;
pub use text::{format_size, nearest, parse_size, printable};
#[cfg(feature = "scratch")]
pub use {inflate::Deflation, scratch::Scratch};
