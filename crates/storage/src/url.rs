//! Tells URLs from paths. No message here repeats the location, which may hold a secret.

use std::ffi::OsStr;
use std::sync::Arc;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::backend::Backend;
use crate::{Error, Result, StorageOptions};

const SCHEMES: [&str; 10] = ["s3", "s3a", "gs", "az", "abfs", "abfss", "wasb", "wasbs", "http", "https"];

/// A back end, and its location in a form that is safe to print.
type Opened = (Arc<dyn Backend>, String);

/// The back end for a URL, or `None` for a path.
pub(crate) fn open(location: &OsStr, options: &StorageOptions) -> Result<Option<Opened>> {
    let text = location.to_string_lossy();
    let Some((scheme, rest)) = text.split_once(':') else { return Ok(None) };
    let scheme = scheme.to_ascii_lowercase();
    let is_known = SCHEMES.contains(&scheme.as_str());
    if scheme == "azureml" {
        return Err(Error::usage("only Azure ML can resolve an azureml location").remedy(
            "give it to the job as an input in the mode ro_mount or download and pass the path that the job \
             gets, or pass the storage's own URL, such as abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH",
        ));
    }
    match rest.strip_prefix("//") {
        Some(_) if is_known && location.to_str().is_none() => Err(Error::usage("the URL is not UTF-8")),
        Some(rest) if is_known => connect(&scheme, rest, options).map(Some),
        None if is_known && rest.starts_with('/') => {
            Err(Error::usage(format!("the location starts with {scheme}:/ where a URL has {scheme}://"))
                .remedy("pass it as a string, since a path object drops the second slash"))
        }
        _ if text.contains("://") => {
            let is_plain = rest.starts_with("//") && scheme.chars().all(|c| c.is_ascii_alphanumeric());
            let what = if is_plain { format!("{scheme}://") } else { "such".into() };
            Err(Error::usage(format!("{what} locations are not supported")).remedy(
                "give the path of a folder, or a URL that starts with s3://, gs://, az://, abfss://, wasbs:// \
                 or https://",
            ))
        }
        _ => Ok(None),
    }
}

/// A URL without its last part, and that part. A query, which may be a signature, stays with the URL.
pub(crate) fn split_last(url: &str) -> Option<(String, Vec<u8>)> {
    let (path, query) = split_query(url);
    let (folder, name) =
        path.trim_end_matches('/').rsplit_once('/').filter(|(folder, _)| folder.contains("://"))?;
    let name = if is_web(url) { percent_decode_str(name).collect() } else { name.into() };
    Some((format!("{folder}{query}"), name))
}

pub(crate) fn join(url: &str, name: &str) -> String {
    let (path, query) = split_query(url);
    let name =
        if is_web(url) { utf8_percent_encode(name, NON_ALPHANUMERIC).to_string() } else { name.into() };
    format!("{}/{name}{query}", path.trim_end_matches('/'))
}

fn split_query(url: &str) -> (&str, &str) {
    url.split_at(url.find('?').unwrap_or(url.len()))
}

fn is_web(url: &str) -> bool {
    url.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("http"))
}

#[cfg(feature = "cloud")]
fn connect(scheme: &str, rest: &str, options: &StorageOptions) -> Result<Opened> {
    let (cloud, shown) = crate::cloud::Cloud::new(scheme, rest, options)?;
    Ok((Arc::new(cloud), shown))
}

#[cfg(not(feature = "cloud"))]
fn connect(scheme: &str, _: &str, _: &StorageOptions) -> Result<Opened> {
    Err(Error::usage(format!("{scheme}:// locations are not supported by this build"))
        .remedy("turn on the Cargo feature `cloud`"))
}
