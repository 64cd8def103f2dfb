//! The settings of a folder on a web server.

use reqwest::Url;

use super::identity::Identity;
use super::variables::Variables;

#[derive(Clone)]
pub(crate) struct WebFolder {
    /// Its query, user and password go with every request.
    pub(crate) url: Url,
    pub(crate) bearer_token: Option<String>,
}

pub(super) fn gather(url: &Url, options: &Variables) -> (WebFolder, Identity) {
    let mut bearer_token = options.get("bearer_token").map(String::from);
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
