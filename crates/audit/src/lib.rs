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

mod doctor;
mod inspect;
mod unpack;
mod validate;

pub use doctor::{Conclusion, Diagnosis, Holds, Limit, Measurements, Note, doctor};
pub use inspect::{Contents, Inspection, inspect};
pub use shardpack_storage::{Error, ErrorKind, Progress, Result, Store};
pub use unpack::{Unpacked, unpack};
pub use validate::{Finding, Severity, ValidateOptions, Verdict, validate};
