//! Gives samples further files as fields: those beside their images, and those in another folder.

mod candidates;
pub(crate) mod pairs;
pub(crate) mod sidecars;
pub(crate) mod twins;
