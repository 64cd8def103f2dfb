//! Discards the parts of uploads whose program died, which S3 keeps and bills until someone does.
//!
//! Azure drops uncommitted blocks by itself after a week. `object_store` cannot list uploads, so the
//! request is made here.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use http::Method;
use object_store::aws::AwsAuthorizer;
use object_store::client::{HttpRequest, HttpRequestBody, HttpService};
use object_store::path::Path;
use object_store::signer::Signer;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};

use super::client::{Client, Remote};
use super::fault::Fault;
use super::link::Link;
use super::refusal::element;
use super::upload;
use super::watch::Watch;

const KEYS_AT_ONCE: usize = 32;

pub(super) async fn abort_all(link: &Link, keys: Vec<Path>) -> Result<()> {
    let aborted = stream::iter(keys)
        .map(Ok)
        .try_for_each_concurrent(KEYS_AT_ONCE, |key| async move { abort(link, &key).await });
    match aborted.await {
        // Listing uploads is a permission of its own, and some stores that speak S3 lack the request.
        Err(error) if error.kind() != ErrorKind::Interrupted => {
            shardpack_runtime::warning::report(&format!(
                "unfinished uploads of an earlier run may remain ({}); a lifecycle rule can remove them",
                error.message()
            ));
            Ok(())
        }
        aborted => aborted,
    }
}

async fn abort(link: &Link, key: &Path) -> Result<()> {
    for id in &link
        .persist(
            &Watch::new(),
            |client| async move { list(&client, key).await },
        )
        .await?
    {
        upload::abort(link, key, id).await?;
    }
    Ok(())
}

/// The ids of one key's uploads. MinIO lists those of no shorter prefix.
async fn list(client: &Client, key: &Path) -> Result<Vec<String>, Fault> {
    let (Remote::S3(store), true) = (&client.remote, client.is_signed) else {
        return Ok(Vec::new());
    };
    // A signed URL shows the bucket's address and the region, which the store does not give out otherwise.
    let mut url = store
        .signed_url(Method::GET, &Path::default(), Duration::from_secs(60))
        .await?;
    let signed = |wanted| {
        url.query_pairs()
            .find(|(name, _)| name == wanted)
            .map(|(_, value)| value.into_owned())
    };
    let (scope, payer) = (
        signed("X-Amz-Credential").unwrap_or_default(),
        signed("x-amz-request-payer"),
    );
    url.set_query(Some(&format!(
        "prefix={}&uploads=",
        utf8_percent_encode(key.as_ref(), NON_ALPHANUMERIC)
    )));
    let mut request = HttpRequest::new(HttpRequestBody::empty());
    *request.uri_mut() = url.as_str().parse().map_err(Error::usage)?;
    let credential = store.credentials().get_credential().await?;
    AwsAuthorizer::new(
        &credential,
        "s3",
        scope.rsplit('/').nth(2).unwrap_or_default(),
    )
    .with_request_payer(payer.is_some())
    .try_authorize(&mut request, None)?;
    let response = client.transport.call(request).await?;
    if !response.status().is_success() {
        return Err(Fault::Noted);
    }
    let body = response.into_body().bytes().await?;
    let is_ours = |upload: &&str| {
        element(upload, "Key")
            .zip(key.filename())
            .is_some_and(|(found, name)| found.ends_with(name))
    };
    Ok(String::from_utf8_lossy(&body)
        .split("<Upload>")
        .skip(1)
        .filter(is_ours)
        .filter_map(|upload| element(upload, "UploadId").map(String::from))
        .collect())
}
