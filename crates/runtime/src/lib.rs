//! What every other crate needs to run: the error type, threads, interruption, progress and
//! warnings, and state that survives a fork.
//!
//! There are two kinds of threads. A [`Pool`] waits for storage: it may have hundreds, which start
//! on demand and sleep. [`Workers`] keep the cores busy, on rayon.
//!
//! ```
//! use shardpack_runtime::{Error, ErrorExt, Pool, Result};
//!
//! let read = || -> Result<Vec<u8>> {
//!     let error = Error::data("it is cut short");
//!     Err(error.at("a.tar").remedy("copy it again"))
//! };
//! let error = Pool::new(32).spawn(read).wait().unwrap_err();
//! assert_eq!(error.cause(), "it is cut short");
//! assert_eq!(error.to_string(), "a.tar: it is cut short; copy it again");
//! ```

mod error;
pub mod fork;
pub mod interrupt;
pub mod limits;
pub mod memory;
mod pool;
mod progress;
mod size;
mod sync;
mod task;
mod text;
pub mod warning;
mod workers;

pub use error::{Error, ErrorExt, ErrorKind, Result};
pub use fork::PerProcess;
pub use pool::{Ahead, Job, Pool, ReadWatch, TimeoutCheck, parallel_map, with_helper};
pub use progress::{Progress, Unit};
pub use size::{format_size, parse_size};
pub use sync::lock;
pub use task::Task;
pub use text::{nearest, printable, to_text};
pub use workers::{Dealer, Workers};
