//! Tables that give images their labels and other values.
//!
//! `formats` reads each kind of file into one [`Table`]; `columns` says what its columns mean,
//! `finder` which files a row names, `row_values` what it says of them, and `join` joins the rows
//! with the images.

mod columns;
mod finder;
mod formats;
mod headings;
mod join;
mod label_columns;
mod row_values;
mod rows;
mod values;

pub(crate) use formats::delimited::read_with_header;
pub(crate) use headings::is_known_name;
pub(crate) use join::apply;
pub(crate) use rows::{Table, TableKind, cell_text};
