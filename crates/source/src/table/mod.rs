//! Tables that give images their labels and other values.
//!
//! `formats` reads each kind of file into one [`Table`]; `columns` says what its columns mean,
//! `finder` which files a row names, `row_values` what it says of them, and `join` joins the rows
//! with the images, to which `outcome` then gives their values.
//! A row's objects are in columns (`box_columns`) or in one cell (`annotations`).

mod annotations;
mod box_columns;
mod columns;
mod corrections;
mod finder;
mod formats;
mod headings;
mod join;
mod label_columns;
mod numbers;
mod outcome;
mod row_values;
mod rows;
mod run_lengths;
mod values;

pub(crate) use columns::NO_PATHS;
pub use corrections::{Correction, corrections};
pub(crate) use formats::delimited::read_with_header;
pub(crate) use headings::is_known_name;
pub(crate) use join::{TableFile, apply};
pub(crate) use rows::{Table, TableKind, cell_text};
