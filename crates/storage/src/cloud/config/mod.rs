//! All that is needed to reach a store, gathered without a request from its URL, the storage
//! options, the environment and the files of the clouds' own tools.
//!
//! Each cloud has a folder, whose `gather` gives that cloud's configuration and says who we are
//! to it. [`Settings::gather`] calls the right one.

mod aws;
mod azure;
mod datastore_path;
mod google;
mod hub;
mod hub_url;
mod identity;
mod location;
mod option_keys;
mod own_provider;
mod secrets;
mod settings;
mod trust;
mod variables;
mod web;

pub(super) use aws::{is_region, partition_endpoint};
pub(super) use hub::{HubConfig, HubToken, location_on_hub};
pub(super) use identity::Identity;
pub(super) use location::{Location, object_key};
pub(super) use own_provider::use_own_provider;
pub(super) use settings::{Provider, Settings};
pub(crate) use trust::options_for_named;
pub(super) use variables::{Variables, is_true};
pub(super) use web::WebFolder;
