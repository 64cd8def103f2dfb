//! All that is needed to reach a store, gathered without a request from its URL, the storage
//! options, the environment and the files of the clouds' own tools.
//!
//! Each cloud has a folder, whose `gather` gives that cloud's configuration and says who we are
//! to it. [`Settings::gather`] calls the right one.

mod aws;
mod azure;
mod google;
mod identity;
mod location;
mod option_keys;
mod secrets;
mod settings;
mod variables;

pub(super) use aws::{is_region, partition_endpoint};
pub(super) use identity::Identity;
pub(super) use location::{Location, object_key};
pub(super) use settings::{Provider, Settings};
pub(super) use variables::{Variables, is_true};
