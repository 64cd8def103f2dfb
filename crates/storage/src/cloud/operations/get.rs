//! One request for an object or its size, in the same form from a bucket and from a web server.

use std::ops::Range;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use http::Method;
use http::header::{CONTENT_LENGTH, CONTENT_RANGE, ETAG, LAST_MODIFIED};
use object_store::client::HttpResponse;
use object_store::path::Path;
use object_store::{Attribute, GetOptions, UpdateVersion};
use shardpack_runtime::Result;

use crate::cloud::client::{Client, Remote, url_below};
use crate::cloud::failure::AttemptError;
use crate::cloud::folder::CloudFolder;
use crate::cloud::session::Session;
use crate::cloud::session::retry::retry;
use crate::cloud::transport::Trace;
use crate::errors::storage_error;

pub(super) type Body = BoxStream<'static, Result<Bytes, AttemptError>>;

pub(super) struct Reply {
    /// The size of the whole object.
    pub(super) object_bytes: Option<u64>,
    /// Where the body starts in the object, or `None` if it is all of it.
    pub(super) start: Option<u64>,
    pub(super) version: UpdateVersion,
    is_folder: bool,
    pub(super) body: Body,
}

/// As [`size`], for a caller that blocks.
pub(crate) fn file_size(folder: &CloudFolder, path: &[u8]) -> Result<Option<u64>> {
    let key = folder.key(path)?;
    folder.run(|session| async move { size(&session, &key).await })
}

/// An object's size, or `None` if the object stands for a folder.
pub(super) async fn size(session: &Session, key: &Path) -> Result<Option<u64>> {
    let trace = Trace::new();
    let ask = |method: Method, range: Option<Range<u64>>| {
        retry(session, &trace, move |client| {
            let method = method.clone();
            let range = range.clone();
            async move { request(&client, method, key, range).await }
        })
    };
    let mut reply = ask(Method::HEAD, None).await;
    // A signed URL allows only GET, and a CDN may tell the size only with a range.
    let needs_get = match &reply {
        Ok(reply) => reply.object_bytes.is_none(),
        Err(_) => matches!(trace.status(), Some(403 | 405 | 501)),
    };
    if needs_get && session.settings.is_web() {
        reply = ask(Method::GET, Some(0..1)).await;
    }
    // An empty file has no first byte. A GET gives the headers that a HEAD would, and its body is
    // left unread.
    if matches!(trace.status(), Some(405 | 416 | 501)) {
        reply = ask(Method::GET, None).await;
    }
    let reply = reply?;
    let Some(bytes) = reply.object_bytes else {
        return Err(storage_error("the server does not say its size"));
    };
    Ok((!reply.is_folder).then_some(bytes))
}

pub(super) async fn get(
    client: &Client,
    key: &Path,
    range: Option<Range<u64>>,
) -> Result<Reply, AttemptError> {
    request(client, Method::GET, key, range).await
}

pub(super) async fn head(client: &Client, key: &Path) -> Result<Reply, AttemptError> {
    request(client, Method::HEAD, key, None).await
}

async fn request(
    client: &Client,
    method: Method,
    key: &Path,
    range: Option<Range<u64>>,
) -> Result<Reply, AttemptError> {
    match &client.remote {
        // `object_store`'s HTTP client would refuse a reply without a length, which many servers
        // send.
        Remote::Web(folder) => {
            let url = url_below(&folder.url, key);
            let token = folder.bearer_token.as_deref();
            let request = client.transport.read_request(method, url, range, token)?;
            web_reply(client.transport.send(request).await?)
        }
        Remote::Hub(hub) => web_reply(hub.request(method, key, range).await?),
        _ => request_from_bucket(client, method, key, range).await,
    }
}

async fn request_from_bucket(
    client: &Client,
    method: Method,
    key: &Path,
    range: Option<Range<u64>>,
) -> Result<Reply, AttemptError> {
    let start = range.as_ref().map(|range| range.start);
    let options = GetOptions {
        range: range.map(Into::into),
        head: method == Method::HEAD,
        ..GetOptions::default()
    };
    let found = client.bucket()?.get_opts(key, options).await?;
    let folder_mark = Attribute::Metadata("hdi_isfolder".into());
    Ok(Reply {
        object_bytes: Some(found.meta.size),
        start,
        version: UpdateVersion {
            e_tag: found.meta.e_tag.clone(),
            version: found.meta.version.clone(),
        },
        is_folder: found.attributes.get(&folder_mark).is_some(),
        body: found.into_stream().map_err(AttemptError::from).boxed(),
    })
}

fn web_reply(response: HttpResponse) -> Result<Reply, AttemptError> {
    let (head, body) = response.into_parts();
    let header = |name| head.headers.get(name)?.to_str().ok();
    let (start, object_bytes) = match head.status.as_u16() {
        206 => {
            let (start, object_bytes) = header(CONTENT_RANGE)
                .and_then(parse_content_range)
                .ok_or_else(|| storage_error("the server sent a part without saying which"))?;
            (Some(start), object_bytes)
        }
        200..300 => {
            let length = header(CONTENT_LENGTH).and_then(|text| text.parse().ok());
            (None, length)
        }
        _ => return Err(AttemptError::Traced),
    };
    let version = UpdateVersion {
        e_tag: header(ETAG).or(header(LAST_MODIFIED)).map(String::from),
        version: None,
    };
    Ok(Reply {
        object_bytes,
        start,
        version,
        is_folder: false,
        body: body.bytes_stream().map_err(AttemptError::from).boxed(),
    })
}

/// The start and the object's size in `bytes 5-9/100`. The size may be given as `*`.
fn parse_content_range(text: &str) -> Option<(u64, Option<u64>)> {
    let (range, object_bytes) = text.strip_prefix("bytes ")?.split_once('/')?;
    let (start, _last) = range.split_once('-')?;
    Some((start.parse().ok()?, object_bytes.parse().ok()))
}
