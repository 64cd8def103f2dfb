//! Looks into datasets: checks them, summarises them, and gives their files back.
//!
//! It serves the `shardpack` command and the Python package, and its Rust API may change in any
//! release.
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

mod class_filter;
mod content;
mod diff;
mod doctor;
mod export;
mod finding;
mod html;
mod inspect;
mod object_counts;
mod open;
mod out_file;
mod spread;
mod unpack;
mod validate;

pub use class_filter::ClassFilter;
pub use diff::{Change, Difference, diff};
pub use doctor::{
    Bottleneck, Conclusion, Diagnosis, LocationKind, MeasurementWarning, Measurements, doctor,
};
#[cfg(feature = "arrow")]
pub use export::to_arrow;
pub use export::{ExportFormat, ExportOptions, Exported, export};
pub use finding::{Finding, OtherSample, Severity};
pub use html::{gallery_html, write_html};
pub use inspect::{Contents, Inspection, inspect};
pub use object_counts::ObjectCounts;
pub use open::{OpenedDataset, open_any};
pub use shardpack_runtime::{Error, ErrorKind, Progress, Result};
pub use shardpack_storage::Store;
pub use unpack::{EntryContent, FileTree, TreeEntry, TreeOptions, UnpackOptions, Unpacked, unpack};
pub use validate::{NotRestored, ValidateOptions, Verdict, validate};
