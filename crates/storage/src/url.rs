//! Tells URLs from paths. No message here repeats the location, which may hold a secret.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::sync::Arc;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode, percent_decode_str, utf8_percent_encode};
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::StorageOptions;
use crate::backend::Backend;
use crate::local::os;

const SCHEMES: [&str; 10] = [
    "s3", "s3a", "gs", "az", "abfs", "abfss", "wasb", "wasbs", "http", "https",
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
    let starts_with_drive =
        |path: &[u8]| matches!(path, [letter, b':', ..] if letter.is_ascii_alphabetic());
    if on_windows && starts_with_drive(url) && url[2..].starts_with(b"//") {
        return Ok(Some([&url[..2], &url[3..]].concat()));
    }
    let Some((_, rest)) = url
        .split_at_checked(7)
        .filter(|(start, _)| start.eq_ignore_ascii_case(b"file://"))
    else {
        return Ok(None);
    };
    let rest: Vec<u8> = percent_decode(rest).collect();
    let (host, path) = rest.split_at(
        rest.iter()
            .position(|&byte| byte == b'/')
            .unwrap_or(rest.len()),
    );
    let is_here = host.is_empty() || host.eq_ignore_ascii_case(b"localhost");
    Ok(Some(match path {
        [_, below @ ..] if is_here && on_windows && starts_with_drive(below) => below.into(),
        _ if is_here => path.into(),
        _ if on_windows && starts_with_drive(host) => rest,
        _ if on_windows => [b"//", &rest[..]].concat(),
        _ => {
            return Err(Error::usage("the file:// URL names another machine")
                .remedy("write file:///PATH with three slashes, or give the path itself"));
        }
    }))
}

/// The back end for a URL, or `None` for a path.
pub(crate) fn open(location: &OsStr, options: &StorageOptions) -> Result<Option<Opened>> {
    let text = location.to_string_lossy();
    let Some((scheme, rest)) = text.split_once(':') else {
        return Ok(None);
    };
    let scheme = scheme.to_ascii_lowercase();
    let is_known = SCHEMES.contains(&scheme.as_str());
    if scheme == "azureml" {
        return Err(Error::usage("only Azure ML can resolve an azureml location").remedy(
            "give it to the job as an input in the mode ro_mount or download and pass the path that the job \
             gets, or pass the storage's own URL, such as abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH",
        ));
    }
    match rest.strip_prefix("//") {
        Some(_) if is_known && location.to_str().is_none() => {
            Err(Error::usage("the URL is not UTF-8"))
        }
        Some(rest) if is_known => connect(&scheme, rest, options).map(Some),
        None if is_known && rest.starts_with(std::path::is_separator) => Err(Error::usage(
            format!("the location starts with {scheme}:/ where a URL has {scheme}://"),
        )
        .remedy("pass it as a string, since a path object drops the second slash")),
        _ if text.contains("://") => {
            let is_plain =
                rest.starts_with("//") && scheme.chars().all(|c| c.is_ascii_alphanumeric());
            let what = if is_plain {
                format!("{scheme}://")
            } else {
                "such".into()
            };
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
    let (folder, name) = path
        .trim_end_matches('/')
        .rsplit_once('/')
        .filter(|(folder, _)| folder.contains("://"))?;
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
    let (cloud, shown) = crate::cloud::Cloud::new(scheme, rest, options)?;
    Ok((Arc::new(cloud), shown))
}

#[cfg(not(feature = "cloud"))]
fn connect(scheme: &str, _: &str, _: &StorageOptions) -> Result<Opened> {
    Err(Error::usage(format!(
        "{scheme}:// locations are not supported by this build"
    ))
    .remedy("turn on the Cargo feature `cloud`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(url: &str, on_windows: bool) -> Option<String> {
        path_in_url(url.as_bytes(), on_windows)
            .unwrap()
            .map(|path| String::from_utf8(path).unwrap())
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
            assert!(
                open(location.as_ref(), &StorageOptions::default())
                    .unwrap()
                    .is_none()
            );
        }
    }
}
