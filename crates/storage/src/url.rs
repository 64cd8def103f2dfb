//! Tells URLs from paths. No message here repeats the location, which may hold a secret.

use std::ffi::OsStr;
use std::sync::Arc;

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
