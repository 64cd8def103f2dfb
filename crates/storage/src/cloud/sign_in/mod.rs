//! Signing in: the places that tokens come from, and the one cache that keeps them fresh.
//!
//! A [`Source`] makes one attempt to get a token. Each cloud has a folder of them, and `config`
//! lines up those that the settings name in a [`Chain`]. All retries, early renewal and waiting
//! happen in the [`TokenCache`], so they are the same for every cloud.

pub(super) mod aws;
pub(super) mod azure;
mod cache;
mod chain;
mod command;
pub(super) mod google;
mod http;
mod provider;
mod signer;
mod source;

pub(super) use self::cache::{NoToken, TokenCache};
pub(super) use self::chain::{Answer, Chain, Grant};
pub(super) use self::http::Http;
pub(super) use self::provider::ProviderSource;
pub(super) use self::signer::Signer;
pub(super) use self::source::Source;
