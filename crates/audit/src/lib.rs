//! Looks into datasets: checks them, summarises them, and gives their files back.
//!
//! ```no_run
//! use shardpack_audit::{Store, ValidateOptions, validate};
//!
//! let verdict = validate(&Store::new("shards")?, &ValidateOptions::default(), &())?;
//! for finding in &verdict.findings {
//!     println!("{finding}");
//! }
//! # Ok::<(), shardpack_audit::Error>(())
//! ```

#![forbid(unsafe_code)]

mod bare;
mod diff;
mod doctor;
mod export;
mod html;
mod inspect;
mod unpack;
mod validate;

pub use bare::{Opened, open_any};
pub use diff::{Change, Difference, diff};
pub use doctor::{Conclusion, Diagnosis, Holds, Limit, Measurements, Note, doctor};
#[cfg(feature = "arrow")]
pub use export::to_arrow;
pub use export::{ExportFormat, Exported, export};
pub use html::write_html;
pub use inspect::{Contents, Inspection, inspect};
pub use shardpack_storage::{Error, ErrorKind, Progress, Result, Store};
pub use unpack::{Unpacked, unpack};
pub use validate::{Finding, Severity, ValidateOptions, Verdict, validate};
