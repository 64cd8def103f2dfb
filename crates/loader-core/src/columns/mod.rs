//! The columns of a batch. Each has a cell that the program makes of one sample, and a way to
//! stack those.

pub(crate) mod fields;
pub(crate) mod images;
pub(crate) mod labels;
pub(crate) mod mask_modes;
pub(crate) mod masks;
pub(crate) mod objects;
mod target;
pub(crate) mod views;
