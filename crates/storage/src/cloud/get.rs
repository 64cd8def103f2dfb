//! One request for an object or its size, in the same form from a bucket and from a web server.

use std::ops::Range;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use http::Method;
use http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, ETAG, LAST_MODIFIED, RANGE};
use object_store::path::Path;
use object_store::{Attribute, GetOptions, UpdateVersion};
use reqwest::Url;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};

use super::client::{Client, Remote, below};
use super::fault::Fault;
use super::link::Link;
use super::settings::Provider;
use super::watch::Watch;

pub(super) struct Reply {
    /// The size of the whole object.
    pub(super) bytes: Option<u64>,
    /// Where the body starts in the object, or `None` if it is all of it.
    pub(super) start: Option<u64>,
    pub(super) version: UpdateVersion,
    is_folder: bool,
    pub(super) body: BoxStream<'static, Result<Bytes, Fault>>,
}

/// An object's size, or `None` if the object stands for a folder.
pub(super) async fn size(link: &Link, key: &Path) -> Result<Option<u64>> {
    let watch = Watch::new();
    let ask = |range: Option<Range<u64>>, head| {
        link.persist(&watch, move |client| {
            let range = range.clone();
            async move { request(&client, key, range, head).await }
        })
    };
    let status = || watch.seen().status;
    let mut reply = ask(None, true).await;
    // A signed URL allows only GET, and a CDN may tell the size only with a range.
    let is_web = matches!(link.settings.provider, Provider::Web(_));
    if is_web
        && reply
            .as_ref()
            .map_or(matches!(status(), Some(403 | 405 | 501)), |reply| {
                reply.bytes.is_none()
            })
    {
        reply = ask(Some(0..1), false).await;
    }
    // An empty file has no first byte. A GET gives the headers that a HEAD would, and its body is left unread.
    if matches!(status(), Some(405 | 416 | 501)) {
        reply = ask(None, false).await;
    }
    let reply = reply?;
    let bytes = reply
        .bytes
        .ok_or_else(|| Error::new(ErrorKind::Storage, "the server does not say its size"))?;
    Ok((!reply.is_folder).then_some(bytes))
}

pub(super) async fn request(
    client: &Client,
    key: &Path,
    range: Option<Range<u64>>,
    head: bool,
) -> Result<Reply, Fault> {
    if let Remote::Web(folder) = &client.remote {
        return request_from_web(client, below(folder, key), range, head).await;
    }
    let start = range.as_ref().map(|range| range.start);
    let options = GetOptions {
        range: range.map(Into::into),
        head,
        ..GetOptions::default()
    };
    let found = client.bucket()?.get_opts(key, options).await?;
    Ok(Reply {
        bytes: Some(found.meta.size),
        start,
        version: UpdateVersion {
            e_tag: found.meta.e_tag.clone(),
            version: found.meta.version.clone(),
        },
        is_folder: found
            .attributes
            .get(&Attribute::Metadata("hdi_isfolder".into()))
            .is_some(),
        body: found.into_stream().map_err(Fault::from).boxed(),
    })
}

/// `object_store`'s HTTP client would refuse a reply without a length, which many servers send.
async fn request_from_web(
    client: &Client,
    url: Url,
    range: Option<Range<u64>>,
    head: bool,
) -> Result<Reply, Fault> {
    let mut request = client
        .transport
        .client
        .request(if head { Method::HEAD } else { Method::GET }, url);
    // Without this a server is free to compress.
    request = request.header(ACCEPT_ENCODING, "identity");
    if let Some(range) = range {
        request = request.header(RANGE, format!("bytes={}-{}", range.start, range.end - 1));
    }
    let (head, body) = client
        .transport
        .send(request.build().map_err(|_| Fault::Noted)?)
        .await?
        .into_parts();
    let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
    let (start, bytes) = match head.status.as_u16() {
        206 => {
            let parts =
                header(CONTENT_RANGE).and_then(|text| text.strip_prefix("bytes ")?.split_once('/'));
            let parsed = parts.and_then(|(range, bytes)| {
                Some((range.split_once('-')?.0.parse().ok()?, bytes.parse().ok()))
            });
            let (start, bytes) = parsed.ok_or_else(|| {
                Error::new(
                    ErrorKind::Storage,
                    "the server sent a part without saying which",
                )
            })?;
            (Some(start), bytes)
        }
        200..300 => (
            None,
            header(CONTENT_LENGTH).and_then(|text| text.parse().ok()),
        ),
        _ => return Err(Fault::Noted),
    };
    let version = UpdateVersion {
        e_tag: header(ETAG).or(header(LAST_MODIFIED)).map(String::from),
        version: None,
    };
    Ok(Reply {
        bytes,
        start,
        version,
        is_folder: false,
        body: body.bytes_stream().map_err(Fault::from).boxed(),
    })
}
