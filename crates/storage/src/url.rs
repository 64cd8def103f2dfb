//! Tells URLs from paths. No message here repeats the location, which may hold a secret.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::sync::Arc;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode, percent_decode_str, utf8_percent_encode};
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::StorageOptions;
use crate::backend::Backend;
use crate::local::os;

const SCHEMES: [&str; 12] = [
    "s3", "s3a", "gs", "az", "abfs", "abfss", "wasb", "wasbs", "azureml", "hf", "http", "https",
];

/// A back end, and its location in a form that is safe to print.
type Opened = (Arc<dyn Backend>, String);

/// The location, or if it is a path that looks like a URL, that path written plainly.
pub(crate) fn plain_path(location: &OsStr) -> Result<Cow<'_, OsStr>> {
    let Some(path) = path_in_url(location.as_encoded_bytes(), cfg!(windows))? else {
        return Ok(location.into());
    };
    os::os_string(&path)
        .map(Cow::Owned)
        .ok_or_else(|| Error::usage("the path in the URL is not UTF-8"))
}

/// The path that a `file://` URL names, or that on Windows is written `C://folder`.
fn path_in_url(url: &[u8], on_windows: bool) -> Result<Option<Vec<u8>>> {
    if on_windows && starts_with_drive(url) && url[2..].starts_with(b"//") {
        return Ok(Some([&url[..2], &url[3..]].concat()));
    }
    match url.split_at_checked(b"file://".len()) {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case(b"file://") => {
            path_of_file_url(rest, on_windows).map(Some)
        }
        _ => Ok(None),
    }
}

/// `rest` is what follows `file://`.
fn path_of_file_url(rest: &[u8], on_windows: bool) -> Result<Vec<u8>> {
    let rest: Vec<u8> = percent_decode(rest).collect();
    let first_slash = rest.iter().position(|&byte| byte == b'/');
    let (host, path) = rest.split_at(first_slash.unwrap_or(rest.len()));
    if host.is_empty() || host.eq_ignore_ascii_case(b"localhost") {
        return match path {
            [_, below @ ..] if on_windows && starts_with_drive(below) => Ok(below.into()),
            _ => Ok(path.into()),
        };
    }
    if !on_windows {
        return Err(Error::usage("the file:// URL names another machine")
            .remedy("write file:///PATH with three slashes, or give the path itself"));
    }
    if starts_with_drive(host) {
        Ok(rest)
    } else {
        Ok([b"//", &rest[..]].concat())
    }
}

pub(crate) fn starts_with_drive(path: &[u8]) -> bool {
    matches!(path, [letter, b':', ..] if letter.is_ascii_alphabetic())
}

/// The back end for a URL, or `None` for a path.
pub(crate) fn open(location: &OsStr, options: &StorageOptions) -> Result<Option<Opened>> {
    let text = location.to_string_lossy();
    let Some((scheme, rest)) = text.split_once(':') else {
        return Ok(None);
    };
    let scheme = scheme.to_ascii_lowercase();
    if scheme == "azureml" && !rest.starts_with(std::path::is_separator) {
        let remedy = "pass the datastore path that `az ml data show` gives for it, or have the job \
            mount it and pass the path of the mount";
        return Err(Error::usage("an Azure ML data asset cannot be opened by name").remedy(remedy));
    }
    if SCHEMES.contains(&scheme.as_str()) {
        if let Some(rest) = rest.strip_prefix("//") {
            if location.to_str().is_none() {
                return Err(Error::usage("the URL is not UTF-8"));
            }
            return connect(&scheme, rest, options).map(Some);
        }
        if rest.starts_with(std::path::is_separator) {
            let cause = format!("the location starts with {scheme}:/ where a URL has {scheme}://");
            return Err(Error::usage(cause)
                .remedy("pass it as a string, since a path object drops the second slash"));
        }
    }
    if text.contains("://") {
        return Err(unsupported(&scheme, rest));
    }
    Ok(None)
}

fn unsupported(scheme: &str, rest: &str) -> Error {
    let is_plain = rest.starts_with("//") && scheme.chars().all(|c| c.is_ascii_alphanumeric());
    let cause = if is_plain {
        format!("{scheme}:// locations are not supported")
    } else {
        "such locations are not supported".into()
    };
    Error::usage(cause).remedy(
        "give the path of a folder, or a URL that starts with s3://, gs://, az://, abfss://, \
         wasbs://, azureml://, hf:// or https://",
    )
}

/// A URL without its last part, and that part. A query, which may be a signature, stays with the
/// URL.
pub(crate) fn split_last(url: &str) -> Option<(String, Vec<u8>)> {
    let (path, query) = split_query(url);
    let (folder, name) = path.trim_end_matches('/').rsplit_once('/')?;
    if !folder.contains("://") {
        return None;
    }
    let name = if is_web(url) {
        percent_decode_str(name).collect()
    } else {
        name.into()
    };
    Some((format!("{folder}{query}"), name))
}

pub(crate) fn join(url: &str, name: &str) -> String {
    let (path, query) = split_query(url);
    let name = if is_web(url) {
        utf8_percent_encode(name, NON_ALPHANUMERIC).to_string()
    } else {
        name.into()
    };
    format!("{}/{name}{query}", path.trim_end_matches('/'))
}

fn split_query(url: &str) -> (&str, &str) {
    url.split_at(url.find('?').unwrap_or(url.len()))
}

fn is_web(url: &str) -> bool {
    url.get(..4)
        .is_some_and(|start| start.eq_ignore_ascii_case("http"))
}

#[cfg(feature = "cloud")]
fn connect(scheme: &str, rest: &str, options: &StorageOptions) -> Result<Opened> {
    let (cloud, shown) = crate::cloud::CloudFolder::new(scheme, rest, options)?;
    Ok((Arc::new(cloud), shown))
}

#[cfg(not(feature = "cloud"))]
fn connect(scheme: &str, _: &str, _: &StorageOptions) -> Result<Opened> {
    let cause = format!("{scheme}:// locations are not supported by this build");
    Err(Error::usage(cause).remedy("turn on the Cargo feature `cloud`"))
}

#[cfg(feature = "cloud")]
pub(crate) use crate::cloud::options_for_named;

/// This build opens no URL, so no option can go astray.
#[cfg(not(feature = "cloud"))]
pub(crate) fn options_for_named(
    _: &str,
    _: &str,
    options: &StorageOptions,
) -> Result<StorageOptions> {
    Ok(options.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(url: &str, on_windows: bool) -> Option<String> {
        let path = path_in_url(url.as_bytes(), on_windows).unwrap()?;
        Some(String::from_utf8(path).unwrap())
    }

    #[test]
    fn a_file_url_is_its_path() {
        for url in ["file:///a%20b/c", "FILE://localhost/a b/c"] {
            assert_eq!(path(url, false).unwrap(), "/a b/c");
        }
        assert_eq!(path("file:///C:/a", false).unwrap(), "/C:/a");
        assert!(path_in_url(b"file://server/a", false).is_err());
    }

    #[test]
    fn on_windows_a_file_url_may_name_a_drive_or_a_share() {
        for url in [
            "file:///C:/a",
            "file://C:/a",
            "file://localhost/C%3A/a",
            "C://a",
        ] {
            assert_eq!(path(url, true).unwrap(), "C:/a");
        }
        assert_eq!(path(r"file://C:\a\b", true).unwrap(), r"C:\a\b");
        for url in ["file://server/share/a", "file:////server/share/a"] {
            assert_eq!(path(url, true).unwrap(), "//server/share/a");
        }
    }

    #[test]
    fn drives_and_shares_are_paths_and_not_urls() {
        for location in [r"C:\a", "C:/a", "c:a", r"\\server\share\a", r"\\?\C:\a"] {
            assert_eq!(path(location, true), None);
            let opened = open(location.as_ref(), &StorageOptions::default());
            assert!(opened.unwrap().is_none());
        }
    }
}
