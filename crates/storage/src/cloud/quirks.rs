//! Successful replies that `object_store` would refuse though they are good, or take though they are not.

use http::header::{CONTENT_ENCODING, ETAG, LAST_MODIFIED};
use http::{HeaderMap, HeaderValue};
use reqwest::Url;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};

use super::refusal::element;

/// Makes the headers of a read into those that `object_store` insists on.
pub(super) fn mend(headers: &mut HeaderMap) {
    // It fails on metadata that is not ASCII, such as the file name in a `Content-Disposition`.
    let unreadable = headers.iter().filter(|(_, value)| value.to_str().is_err());
    for name in unreadable.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
        headers.remove(name);
    }
    // It fails on a folder of ADLS, which is known here by the metadata of a folder's marker.
    if headers
        .remove("x-ms-resource-type")
        .is_some_and(|kind| kind == "directory")
    {
        headers.insert("x-ms-meta-hdi_isfolder", HeaderValue::from_static("true"));
    }
    // Emulators leave these out, and a read can do without them.
    for (name, value) in [
        (LAST_MODIFIED, "Thu, 01 Jan 1970 00:00:00 GMT"),
        (ETAG, "\"\""),
    ] {
        headers
            .entry(name)
            .or_insert(HeaderValue::from_static(value));
    }
}

/// Fails if the body, its size or its ranges are not those of the file that was uploaded.
pub(super) fn check_encoding(url: &Url, headers: &HeaderMap) -> Result<()> {
    // `x.tar.gz` is often labelled so, and then comes as it is. GCS inflates it and ignores ranges.
    let is_as_named = ["gz", "zst"].iter().any(|end| url.path().ends_with(end));
    let encoding = match headers.get(CONTENT_ENCODING) {
        Some(_) if is_as_named => None,
        sent => sent.or(headers.get("x-goog-stored-content-encoding")),
    };
    // Other values, such as `aws-chunked` and `utf-8`, are common and mean nothing.
    match ["gzip", "br", "deflate", "zstd"].iter().find(|name| encoding.is_some_and(|found| found == *name)) {
        Some(name) => Err(Error::new(
            ErrorKind::Storage,
            format!("the server holds it with the Content-Encoding {name}, so it cannot be read as it was"),
        )
        .remedy("upload it again without compression, or download the files first")),
        None => Ok(()),
    }
}

/// Whether the request is one whose body has to be read to know that it succeeded: a listing of S3 or
/// GCS, or a step of an upload in parts.
pub(super) fn may_fail_late(url: &Url) -> bool {
    url.query_pairs()
        .any(|(name, _)| name == "list-type" || name == "uploadId")
}

/// A server that knows only the first version of the listing would seem to hold 1,000 objects.
pub(super) fn check_continuable(listing: &str) -> Result<()> {
    let has_token =
        element(listing, "NextContinuationToken").is_some_and(|token| !token.is_empty());
    if element(listing, "IsTruncated") == Some("true") && !has_token {
        return Err(Error::new(
            ErrorKind::Storage,
            "the server cuts its listing short and gives no way to go on",
        )
        .remedy("use a server that has ListObjectsV2, or download the files first"));
    }
    Ok(())
}
