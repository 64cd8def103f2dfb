//! What a store tells about its sign-in. No text here holds a secret.

use serde::Serialize;

/// Who a store's requests are made as.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct SignInReport {
    /// Where the credentials come from, or `None` if requests go unsigned.
    pub source: Option<String>,
    /// The sources that were asked in vain, in order.
    pub tried: Vec<TriedSource>,
}

/// A source of credentials that is not in use.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct TriedSource {
    /// Its name.
    pub source: String,
    /// What it said.
    pub answer: String,
}
