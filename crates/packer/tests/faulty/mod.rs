//! A store in memory that fails or waits on cue, and that can forget whatever was not synced.

// Each of the test programs uses a part of it.
#![allow(dead_code, unused_imports)]

mod backend;
mod replace;
mod state;
mod store;

pub use self::state::{Fault, Loss};
pub use self::store::{Faulty, Medium, Seen};
