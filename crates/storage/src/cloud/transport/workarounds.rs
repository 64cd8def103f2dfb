//! Successful replies that `object_store` would refuse though they are good, or take though they
//! are not.

use http::header::{CONTENT_ENCODING, ETAG, LAST_MODIFIED};
use http::{HeaderMap, HeaderValue};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Url;
use shardpack_runtime::{ErrorExt, Result};

use super::xml;
use crate::errors::storage_error;

/// Other values of `Content-Encoding`, such as `aws-chunked` and `utf-8`, are common and mean
/// nothing.
const COMPRESSIONS: [&str; 4] = ["gzip", "br", "deflate", "zstd"];

/// Makes the headers of a read into those that `object_store` insists on.
pub(super) fn repair_headers(headers: &mut HeaderMap) {
    // It fails on metadata that is not ASCII, such as the file name in a `Content-Disposition`.
    let unreadable: Vec<_> = headers
        .iter()
        .filter(|(_, value)| value.to_str().is_err())
        .map(|(name, _)| name.clone())
        .collect();
    for name in unreadable {
        headers.remove(name);
    }
    // It fails on a folder of ADLS, which is known here by the metadata of a folder's marker.
    let resource_type = headers.remove("x-ms-resource-type");
    if resource_type.is_some_and(|kind| kind == "directory") {
        headers.insert("x-ms-meta-hdi_isfolder", HeaderValue::from_static("true"));
    }
    // Emulators leave these out, and a read can do without them.
    let long_ago = HeaderValue::from_static("Thu, 01 Jan 1970 00:00:00 GMT");
    let empty_tag = HeaderValue::from_static("\"\"");
    headers.entry(LAST_MODIFIED).or_insert(long_ago);
    headers.entry(ETAG).or_insert(empty_tag);
}

/// Fails if the body, its size or its ranges are not those of the file that was uploaded.
pub(super) fn check_encoding(url: &Url, headers: &HeaderMap) -> Result<()> {
    // `x.tar.gz` is often labelled so, and then comes as it is. GCS inflates it and ignores ranges.
    let is_as_named = ["gz", "zst"].iter().any(|end| url.path().ends_with(end));
    let encoding = match headers.get(CONTENT_ENCODING) {
        Some(_) if is_as_named => None,
        sent => sent.or(headers.get("x-goog-stored-content-encoding")),
    };
    let is_used = |name: &&str| encoding.is_some_and(|found| found == name);
    let Some(name) = COMPRESSIONS.into_iter().find(is_used) else {
        return Ok(());
    };
    let cause = format!(
        "the server holds it with the Content-Encoding {name}, so it cannot be read as it was"
    );
    let remedy = "upload it again without compression, or download the files first";
    Err(storage_error(cause).remedy(remedy))
}

/// Whether the request is one whose body has to be read to know that it succeeded: a listing of S3
/// or GCS, or a step of a multipart upload.
pub(super) fn may_fail_late(url: &Url) -> bool {
    url.query_pairs()
        .any(|(name, _)| name == "list-type" || name == "uploadId")
}

/// A listing with its keys percent-encoded. `object_store` refuses a whole page for one key that it
/// does not take for a path, such as `a//b`.
pub(super) fn encode_keys(listing: &[u8]) -> Vec<u8> {
    let encode = |key: &str| utf8_percent_encode(key, NON_ALPHANUMERIC).to_string();
    xml::replace_texts(listing, &["Key", "Name", "Prefix"], encode)
}

/// A server that knows only the first version of the listing would seem to hold 1,000 objects.
pub(super) fn check_continuable(listing: &[u8]) -> Result<()> {
    if xml::text_of(listing, "IsTruncated").as_deref() != Some("true") {
        return Ok(());
    }
    let token = xml::text_of(listing, "NextContinuationToken");
    if token.is_some_and(|token| !token.is_empty()) {
        return Ok(());
    }
    let cause = "the server cuts its listing short and gives no way to go on";
    let remedy = "use a server that has ListObjectsV2, or download the files first";
    Err(storage_error(cause).remedy(remedy))
}
