//! Aborts unfinished multipart uploads, whose parts S3 keeps and bills until someone does.
//!
//! Azure drops uncommitted blocks by itself after a week. `object_store` cannot list uploads, so
//! the request is made here.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use http::Method;
use object_store::aws::{AmazonS3, AwsAuthorizer};
use object_store::client::{HttpRequest, HttpRequestBody, HttpService};
use object_store::path::Path;
use object_store::signer::Signer;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Url;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result, warning};

use crate::cloud::client::{Client, Remote};
use crate::cloud::failure::AttemptError;
use crate::cloud::session::Session;
use crate::cloud::session::retry::retry;
use crate::cloud::transport::Trace;
use crate::cloud::xml;

const KEYS_AT_ONCE: usize = 32;

/// Aborts whatever uploads of these keys dead programs have left.
pub(crate) async fn abort_all(session: &Session, keys: Vec<Path>) -> Result<()> {
    let abort_key = |key| async move { abort_uploads_of(session, &key).await };
    let keys = stream::iter(keys).map(Ok);
    match keys.try_for_each_concurrent(KEYS_AT_ONCE, abort_key).await {
        // Listing uploads is a permission of its own, and some stores that speak S3 lack the
        // request.
        Err(error) if error.kind() != ErrorKind::Interrupted => {
            let reason = error.message();
            warning::report(&format!(
                "unfinished uploads of an earlier run may remain ({reason}); a lifecycle rule can \
                 remove them"
            ));
            Ok(())
        }
        aborted => aborted,
    }
}

async fn abort_uploads_of(session: &Session, key: &Path) -> Result<()> {
    let trace = Trace::new();
    let listed = retry(
        session,
        &trace,
        |client| async move { list(&client, key).await },
    );
    for id in &listed.await? {
        abort(session, key, id).await?;
    }
    Ok(())
}

/// Discards the parts of an upload, if the store still has them.
pub(super) async fn abort(session: &Session, key: &Path, id: &String) -> Result<()> {
    let trace = Trace::new();
    let aborted = retry(session, &trace, |client| async move {
        Ok(client.bucket()?.abort_multipart(key, id).await?)
    })
    .await;
    if trace.status() == Some(404) {
        return Ok(());
    }
    aborted
}

/// The ids of one key's uploads. MinIO lists those of no shorter prefix.
async fn list(client: &Client, key: &Path) -> Result<Vec<String>, AttemptError> {
    let store = match &client.remote {
        Remote::S3(store) if client.is_signed => store,
        _ => return Ok(Vec::new()),
    };
    let request = list_request(store, key).await?;
    let response = client.transport.call(request).await?;
    if !response.status().is_success() {
        return Err(AttemptError::Traced);
    }
    let listing = response.into_body().bytes().await?;
    match key.filename() {
        Some(name) => Ok(upload_ids(&listing, name)),
        None => Ok(Vec::new()),
    }
}

/// A signed `ListMultipartUploads`.
async fn list_request(store: &AmazonS3, key: &Path) -> Result<HttpRequest, AttemptError> {
    // A signed URL shows the bucket's address and the region, which the store does not give out
    // otherwise.
    let bucket = Path::default();
    let lifetime = Duration::from_secs(60);
    let mut url = store.signed_url(Method::GET, &bucket, lifetime).await?;
    let requester_pays = query_value(&url, "x-amz-request-payer").is_some();
    // It has the form KEY/DATE/REGION/s3/aws4_request.
    let scope = query_value(&url, "X-Amz-Credential").unwrap_or_default();
    let region = scope.rsplit('/').nth(2).unwrap_or_default();

    let prefix = utf8_percent_encode(key.as_ref(), NON_ALPHANUMERIC).to_string();
    url.set_query(Some(&format!("prefix={prefix}&uploads=")));
    let mut request = HttpRequest::new(HttpRequestBody::empty());
    *request.uri_mut() = url.as_str().parse().map_err(Error::usage)?;
    let credential = store.credentials().get_credential().await?;
    AwsAuthorizer::new(&credential, "s3", region)
        .with_request_payer(requester_pays)
        .try_authorize(&mut request, None)?;
    Ok(request)
}

fn query_value(url: &Url, wanted: &str) -> Option<String> {
    let (_, value) = url.query_pairs().find(|(name, _)| name == wanted)?;
    Some(value.into_owned())
}

#[derive(Default)]
struct ListedUpload {
    key: Option<String>,
    id: Option<String>,
}

/// The ids of those uploads in a listing whose keys end in `name`.
fn upload_ids(listing: &[u8], name: &str) -> Vec<String> {
    let mut uploads: Vec<ListedUpload> = Vec::new();
    let mut scanner = xml::Scanner::new(listing);
    while let Some(tag) = scanner.next_tag() {
        match (tag.name().as_ref(), uploads.last_mut()) {
            (b"Upload", _) => uploads.push(ListedUpload::default()),
            (b"Key", Some(upload)) => upload.key = scanner.text(),
            (b"UploadId", Some(upload)) => upload.id = scanner.text(),
            _ => {}
        }
    }
    uploads.retain(|upload| upload.key.as_ref().is_some_and(|key| key.ends_with(name)));
    uploads.into_iter().filter_map(|upload| upload.id).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_ids_of_the_named_file_are_taken() {
        let listing = b"<ListMultipartUploadsResult><KeyMarker/><UploadIdMarker>0</UploadIdMarker>\
            <Upload><Key>d/a&amp;b.tar</Key><UploadId>1&amp;</UploadId></Upload>\
            <Upload><Key>d/a&amp;b.tar.idx</Key><UploadId>2</UploadId></Upload>\
            <Upload><UploadId>3</UploadId><Owner><ID>x</ID></Owner><Key>a&#38;b.tar</Key></Upload>\
            <Upload><Key>d/a&amp;b.tar</Key><UploadId>4";
        assert_eq!(upload_ids(listing, "a&b.tar"), ["1&", "3"]);
    }
}
