//! The settings of a folder on a web server.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use reqwest::Url;

use super::identity::Identity;
use super::variables::Variables;

/// How Google's access tokens begin.
const GOOGLE_PREFIX: &str = "ya29.";
/// What the claims of a JSON Web Token for a cloud's storage name.
const CLOUD_AUDIENCES: [&str; 4] = [
    "storage.azure.com",
    ".core.windows.net",
    // Azure Storage's id in Entra.
    "e406a681-f3d4-42a8-90b6-c2b029497af1",
    "googleapis.com",
];

#[derive(Clone)]
pub(crate) struct WebFolder {
    /// Its query, user and password go with every request.
    pub(crate) url: Url,
    pub(crate) bearer_token: Option<String>,
}

pub(super) fn gather(url: &Url, options: &Variables) -> (WebFolder, Identity) {
    let mut bearer_token = bearer_token(options).map(String::from);
    if options.is_on("skip_signature") {
        bearer_token = None;
    }
    let has_secret = bearer_token.is_some() || url.query().is_some() || !url.username().is_empty();
    let identity = if has_secret {
        Identity::Configured
    } else {
        Identity::Anonymous
    };
    let url = url.clone();
    (WebFolder { url, bearer_token }, identity)
}

/// The option `bearer_token`, unless it is a cloud's. One set of options serves both ends of a
/// copy, and a token for the bucket at one end must not reach the server at the other.
pub(super) fn bearer_token(options: &Variables) -> Option<&str> {
    let token = options.get("bearer_token")?;
    let claims = token.split('.').nth(1).unwrap_or_default();
    let claims = BASE64.decode(claims).unwrap_or_default();
    let claims = String::from_utf8_lossy(&claims);
    let is_for_a_cloud = token.starts_with(GOOGLE_PREFIX)
        || CLOUD_AUDIENCES.iter().any(|name| claims.contains(name));
    (!is_for_a_cloud).then_some(token)
}
