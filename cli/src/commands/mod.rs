//! One module for each command: its arguments, one call, and how to print the result.

pub(crate) mod cat;
mod choice;
pub(crate) mod completions;
pub(crate) mod convert;
pub(crate) mod copy;
mod dataset_args;
pub(crate) mod diff;
pub(crate) mod doctor;
pub(crate) mod edit;
pub(crate) mod export;
pub(crate) mod index;
pub(crate) mod inspect;
pub(crate) mod ls;
pub(crate) mod mount;
pub(crate) mod pack;
mod pack_options;
mod pack_report;
mod tree_args;
pub(crate) mod unpack;
pub(crate) mod validate;
