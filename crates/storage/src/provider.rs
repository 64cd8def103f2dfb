//! Credentials that the calling program supplies.

use std::any::Any;
use std::collections::BTreeMap;
use std::panic::RefUnwindSafe;
use std::time::SystemTime;

/// Gives an object store its credentials, in place of all other sources.
pub trait CredentialProvider: Any + Send + Sync + RefUnwindSafe {
    /// Is called for the first request and before each expiry, on a thread where it may block.
    fn provide(&self) -> Result<Provided, ProviderFailure>;
}

/// What a [`CredentialProvider`] gives.
pub struct Provided {
    /// The secrets, by `obstore`'s names: `access_key_id`, `secret_access_key` and perhaps `token`
    /// for S3; `token` for GCS; and `token`, `sas_token` or `access_key` for Azure.
    pub fields: BTreeMap<String, String>,
    /// When they stop working, if ever.
    pub expires: Option<SystemTime>,
}

/// Why a [`CredentialProvider`] gave nothing.
#[derive(Debug)]
pub enum ProviderFailure {
    /// Another call may succeed.
    Failed(String),
    /// Another call would be of no use.
    Unusable(String),
}
