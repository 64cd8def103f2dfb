//! Object stores and web servers.
//!
//! `object_store` speaks the protocols and signs the requests. Above it lie our retries and
//! deadlines, and beneath it our HTTP client. Each module here uses only those below it:
//!
//! | Module | Its job |
//! |---|---|
//! | `backend` | the blocking [`crate::Backend`] |
//! | `operations` | reading, listing and uploading |
//! | `folder` | a location, with its settings and its session |
//! | `session` | retries, hedging and the limit on requests in flight |
//! | `client` | `object_store`'s client for one bucket, signed in or not |
//! | `hub` | our client for a dataset on the Hugging Face Hub |
//! | `failure` | which failures are worth another attempt |
//! | `transport` | HTTP, and a trace of what happened on the wire |
//! | `config` | URLs, options and each cloud's settings, without a request |
//! | `sign_in` | where tokens come from, and the cache that renews them |
//! | `xml` | the few elements that we read of a reply |
//! | `runtime` | the bridge from blocking callers to Tokio |
//!
//! Text that anyone else wrote passes through `Secrets::redact` before it becomes an error.

mod backend;
mod client;
mod config;
mod failure;
mod folder;
mod hub;
mod operations;
mod runtime;
mod session;
mod sign_in;
mod transport;
mod xml;

pub(crate) use config::options_for_named;
pub(crate) use folder::CloudFolder;
