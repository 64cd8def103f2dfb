//! The commands at work on the golden datasets, and on damaged copies of them.

mod diff;
mod export;
mod fixtures;
mod html;
mod unpack;
mod validate;
