//! Where AWS's services and a bucket are found.

use object_store::aws::AmazonS3ConfigKey as Key;
use reqwest::Url;
use shardpack_runtime::{Error, ErrorExt, Result, printable};

use crate::cloud::config::location::parse_endpoint;
use crate::cloud::config::variables::{Config, is_true, value_of};

const USUAL_DOMAIN: &str = "amazonaws.com";
/// The partitions that have a domain of their own, by how their regions' names begin.
const DOMAINS: [(&str, &str); 6] = [
    ("cn-", "amazonaws.com.cn"),
    ("eusc-", "amazonaws.eu"),
    ("eu-isoe-", "cloud.adc-e.uk"),
    ("us-iso-", "c2s.ic.gov"),
    ("us-isob-", "sc2s.sgov.gov"),
    ("us-isof-", "csp.hci.ic.gov"),
];

/// A region becomes part of a host name, and `object_store` panics if that makes no URL.
pub(crate) fn is_region(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    !name.is_empty() && name.chars().all(is_allowed)
}

pub(super) fn check_region(name: &str) -> Result<()> {
    if is_region(name) {
        return Ok(());
    }
    let cause = format!("{} is not the name of a region", printable(name));
    Err(Error::usage(cause).remedy("write one such as us-east-2"))
}

pub(super) fn region(config: &Config<Key>) -> &str {
    value_of(config, Key::Region).unwrap_or("us-east-1")
}

fn domain(region: &str) -> &'static str {
    let own = DOMAINS.iter().find(|(start, _)| region.starts_with(start));
    own.map_or(USUAL_DOMAIN, |(_, domain)| domain)
}

/// AWS's own URL for a service such as `sts`.
pub(super) fn service_url(service: &str, region: &str) -> String {
    format!("https://{service}.{region}.{}", domain(region))
}

/// The store, by a name that holds in all regions if it has one.
pub(crate) fn endpoint(config: &Config<Key>) -> String {
    match value_of(config, Key::Endpoint) {
        Some(endpoint) => endpoint.into(),
        None if domain(region(config)) == USUAL_DOMAIN => format!("https://s3.{USUAL_DOMAIN}"),
        None => service_url("s3", region(config)),
    }
}

/// The endpoint to give `object_store`, which knows only the usual domain. `moved_to` is the region
/// that S3 said the bucket is in.
pub(crate) fn partition_endpoint(
    config: &Config<Key>,
    bucket: &str,
    moved_to: Option<&str>,
) -> Option<String> {
    let region = moved_to.unwrap_or(region(config));
    if config.contains_key(&Key::Endpoint) || domain(region) == USUAL_DOMAIN {
        None
    } else if is_virtual(config) {
        Some(service_url(&format!("{bucket}.s3"), region))
    } else {
        Some(service_url("s3", region))
    }
}

/// Whether the endpoint leads to the bucket itself, with no folder of its name.
pub(crate) fn is_bucket_endpoint(config: &Config<Key>) -> bool {
    is_virtual(config) && config.contains_key(&Key::Endpoint)
}

fn is_virtual(config: &Config<Key>) -> bool {
    value_of(config, Key::VirtualHostedStyleRequest).is_some_and(is_true)
}

/// Puts the bucket before the endpoint's host, if the option or else the profile asks for that.
pub(super) fn choose_addressing(
    config: &mut Config<Key>,
    bucket: &str,
    style_in_profile: Option<&str>,
) -> Result<()> {
    let is_by_option = is_virtual(config);
    let is_by_profile = !config.contains_key(&Key::VirtualHostedStyleRequest)
        && style_in_profile == Some("virtual");
    if !is_by_option && !is_by_profile {
        return Ok(());
    }
    let mut url = parse_endpoint(&endpoint(config))?;
    let is_named = config.contains_key(&Key::Endpoint);
    // `object_store` asks for such an endpoint, so settings that were written for it have one.
    if is_by_option && is_named && names_bucket(&url, bucket) {
        return Ok(());
    }
    let is_virtual = put_before_host(&mut url, bucket);
    config.insert(Key::VirtualHostedStyleRequest, is_virtual.to_string());
    if is_virtual && is_named {
        config.insert(Key::Endpoint, url.as_str().trim_end_matches('/').into());
    }
    Ok(())
}

fn names_bucket(endpoint: &Url, bucket: &str) -> bool {
    let host = format!("{}.", endpoint.host_str().unwrap_or_default());
    let path = endpoint.path().trim_end_matches('/');
    host.starts_with(&format!("{bucket}.")) || path.ends_with(&format!("/{bucket}"))
}

/// Says whether it could. As with the AWS tools, the bucket stays in the path if the host is an IP
/// address, or if its name would make no host that a certificate covers.
fn put_before_host(url: &mut Url, bucket: &str) -> bool {
    let allows_dots = url.scheme() == "http";
    let fits = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-') || (c == '.' && allows_dots);
    let Some(host) = url.domain().map(|host| format!("{bucket}.{host}")) else {
        return false;
    };
    bucket.chars().all(fits) && url.set_host(Some(&host)).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(pairs: &[(Key, &str)]) -> Config<Key> {
        let owned = pairs.iter().map(|(key, value)| (*key, (*value).into()));
        owned.collect()
    }

    #[test]
    fn each_partition_has_its_domain() {
        for (region, url) in [
            ("us-gov-west-1", "https://sts.us-gov-west-1.amazonaws.com"),
            ("eu-west-1", "https://sts.eu-west-1.amazonaws.com"),
            ("cn-north-1", "https://sts.cn-north-1.amazonaws.com.cn"),
            ("eusc-de-east-1", "https://sts.eusc-de-east-1.amazonaws.eu"),
        ] {
            assert_eq!(service_url("sts", region), url);
        }
    }

    #[test]
    fn a_bucket_in_another_partition_is_followed_to_its_region() {
        let mut china = config(&[(Key::Region, "cn-north-1")]);
        let found = |config: &Config<Key>, region| partition_endpoint(config, "bkt", region);
        let first = found(&china, None).unwrap();
        assert_eq!(first, "https://s3.cn-north-1.amazonaws.com.cn");
        choose_addressing(&mut china, "bkt", Some("virtual")).unwrap();
        let moved = found(&china, Some("cn-northwest-1")).unwrap();
        assert_eq!(moved, "https://bkt.s3.cn-northwest-1.amazonaws.com.cn");

        china.insert(Key::Endpoint, "https://own.test".into());
        assert_eq!(found(&china, None), None);
        assert_eq!(found(&config(&[]), Some("eu-west-1")), None);
    }

    #[test]
    fn the_bucket_goes_before_the_host_once_and_only_where_it_can() {
        for (endpoint, bucket, expected) in [
            ("https://s3.test:9/", "b", Some("https://b.s3.test:9")),
            ("https://b.s3.test", "b", Some("https://b.s3.test")),
            ("https://s3.test/b", "b", Some("https://s3.test/b")),
            ("http://s3.test", "a.b", Some("http://a.b.s3.test")),
            ("https://s3.test", "a.b", None),
            ("https://s3.test", "Old_Name", None),
            ("http://127.0.0.1:9", "b", None),
        ] {
            let style = (Key::VirtualHostedStyleRequest, "true");
            let mut config = config(&[(Key::Endpoint, endpoint), style]);
            choose_addressing(&mut config, bucket, None).unwrap();
            assert_eq!(is_bucket_endpoint(&config), expected.is_some());
            assert_eq!(config[&Key::Endpoint], expected.unwrap_or(endpoint));
        }
    }

    #[test]
    fn a_profile_puts_the_bucket_before_a_host_of_the_same_name() {
        let mut config = config(&[(Key::Endpoint, "https://data.test")]);
        choose_addressing(&mut config, "data", Some("virtual")).unwrap();
        assert_eq!(config[&Key::Endpoint], "https://data.data.test");
    }
}
