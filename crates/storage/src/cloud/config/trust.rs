//! Which of the user's options go to a location that somebody else has named, as in a manifest.
//!
//! The URL of a bucket, a datastore or a dataset on the hub cannot choose a host: requests go to
//! the cloud's own domain or to the configured endpoint. So only a web server has to be trusted.

use std::mem::discriminant;

use reqwest::Url;
use shardpack_runtime::Result;

use super::hub::location_on_hub;
use super::location::{Location, Service};
use super::secrets::is_secret;
use super::variables::Variables;
use crate::StorageOptions;

/// The keys by which the user names a server.
const ENDPOINT_KEYS: [&str; 2] = ["endpoint", "endpoint_url"];

/// The options for the URL `named`, which was read at `home`.
pub(crate) fn options_for_named(
    named: &str,
    home: &str,
    options: &StorageOptions,
) -> Result<StorageOptions> {
    let mut allowed = options.clone();
    let home = service_of(home);
    match service_of(named) {
        Some(Service::Web(url)) => {
            let variables = Variables::of_options(options)?;
            if !is_trusted(&url, home.as_ref(), &variables) {
                allowed.retain(|key| !is_secret(&key.to_ascii_lowercase()));
            }
        }
        Some(cloud) => {
            // A provider serves one cloud, and has already served that of the manifest.
            let is_another_cloud = |home: Service| {
                let is_bucket = !matches!(home, Service::Web(_) | Service::Hub(_));
                is_bucket && discriminant(&home) != discriminant(&cloud)
            };
            if home.is_some_and(is_another_cloud) {
                allowed.provider = None;
            }
        }
        None => {}
    }
    Ok(allowed)
}

/// `None` for a path, and for a URL that cannot be opened.
fn service_of(location: &str) -> Option<Service> {
    let (scheme, rest) = location.split_once("://")?;
    let location = Location::parse(&scheme.to_ascii_lowercase(), rest).ok()?;
    let on_hub = location_on_hub(&location, &Variables::of_process());
    Some(on_hub.unwrap_or(location).service)
}

/// Another port may be another user's server, and plain HTTP can be overheard, so those count too.
fn is_trusted(url: &Url, home: Option<&Service>, options: &Variables) -> bool {
    if let Some(Service::Web(home)) = home
        && home.origin() == url.origin()
    {
        return true;
    }
    let endpoint = options.first(&ENDPOINT_KEYS).map(Url::parse);
    matches!(endpoint, Some(Ok(endpoint)) if endpoint.origin() == url.origin())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gets_token(named: &str, home: &str) -> bool {
        let options = [("Bearer_Token", "t"), ("endpoint", "https://own.test/a")];
        let allowed = options_for_named(named, home, &options.into_iter().collect()).unwrap();
        assert!(allowed.by_key().contains_key("endpoint"));
        allowed.by_key().contains_key("Bearer_Token")
    }

    #[test]
    fn a_token_goes_to_the_manifests_server_the_endpoint_and_the_clouds() {
        for named in [
            "https://home.test/b",
            "HTTPS://HOME.test:443/b",
            "https://own.test/b",
            "https://acct.blob.core.windows.net/box/b",
            "gs://bkt/b",
        ] {
            assert!(gets_token(named, "https://home.test/a"), "{named}");
        }
    }

    #[test]
    fn a_server_that_only_looks_like_one_of_those_gets_none() {
        for named in [
            "http://home.test/b",
            "https://home.test:8443/b",
            "https://home.test.other.test/b",
            "https://below.home.test/b",
            "https://home.test@other.test/b",
            r"https://other.test\@home.test/b",
            "https://other.test#@home.test/b",
            "http://own.test/b",
            "http://acct.blob.core.windows.net/box/b",
            "https://acct.blob.core.windows.net.other.test/box/b",
        ] {
            assert!(!gets_token(named, "https://home.test/a"), "{named}");
        }
        for home in ["/data/index", "s3://home.test/a"] {
            assert!(!gets_token("https://home.test/b", home), "{home}");
        }
    }
}
