//! Reads: resumed where they were cut, and raced by a second request where they straggle.

use std::ops::Range;
use std::pin::pin;
use std::time::Instant;

use bytes::Bytes;
use futures_util::future::{Either, select};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use http::Method;
use http::header::{CONTENT_LENGTH, CONTENT_RANGE, ETAG, LAST_MODIFIED, RANGE};
use object_store::path::Path;
use object_store::{Attribute, GetOptions, UpdateVersion};
use reqwest::Url;
use tokio::time::timeout;

use super::client::{Client, Remote, below};
use super::fault::Fault;
use super::link::Link;
use super::stragglers::LOOK_EVERY;
use super::watch::Watch;
use crate::{Error, ErrorKind, Result, buffer};

/// What to read of an object.
#[derive(Clone)]
pub(super) enum Want {
    /// A range that is not empty, unless the object is, of an object that should have this size.
    Range(Range<u64>, u64),
    /// All of an object of at most this size.
    Whole(u64),
}

#[derive(Default)]
pub(super) struct Fetched {
    pub(super) content: Vec<u8>,
    pub(super) version: Option<UpdateVersion>,
    /// The object's size, if the server has said it.
    bytes: Option<u64>,
}

struct Reply {
    /// The size of the whole object.
    bytes: Option<u64>,
    /// Where the body starts in the object, or `None` if it is all of it.
    start: Option<u64>,
    version: UpdateVersion,
    is_folder: bool,
    body: BoxStream<'static, Result<Bytes, Fault>>,
}

pub(super) async fn fetch(link: &Link, key: &Path, want: &Want) -> Result<Fetched> {
    let bytes = if let Want::Range(range, _) = want { range.end - range.start } else { 0 };
    let (started, watch) = (Instant::now(), Watch::new());
    let mut first = pin!(fetch_alone(link, key, want, &watch));
    loop {
        if let Ok(result) = timeout(LOOK_EVERY, &mut first).await {
            if result.is_ok() && watch.seen().failed_attempts == 0 {
                link.stragglers.record(bytes, started, started.elapsed());
            }
            return result;
        }
        let (silent, is_backing_off) = {
            let seen = watch.seen();
            (seen.heard.elapsed(), !seen.is_in_flight)
        };
        if !is_backing_off && link.stragglers.claim(bytes, started, started.elapsed(), silent) {
            break;
        }
    }
    let watch = Watch::new();
    match select(first, Box::pin(fetch_alone(link, key, want, &watch))).await {
        Either::Left((result, _)) | Either::Right((result @ Ok(_), _)) => result,
        Either::Right((Err(_), first)) => first.await,
    }
}

async fn fetch_alone(link: &Link, key: &Path, want: &Want, watch: &Watch) -> Result<Fetched> {
    let (mut attempts, mut fetched) = (link.attempts(watch), Fetched::default());
    loop {
        let so_far = &mut fetched;
        if attempts
            .make(|client| async move { so_far.resume(&client, key, want, watch).await })
            .await?
            .is_some()
        {
            return Ok(fetched);
        }
    }
}

impl Fetched {
    async fn resume(&mut self, client: &Client, key: &Path, want: &Want, watch: &Watch) -> Result<(), Fault> {
        let (start, end, is_whole) = match *want {
            Want::Range(Range { start, end }, bytes) => (start, Some(end), end - start == bytes),
            Want::Whole(_) => (0, self.bytes, true),
        };
        let next = start + self.content.len() as u64;
        let range = end.filter(|&end| next < end && !(is_whole && next == 0)).map(|end| next..end);
        let mut reply = match request(client, key, range.clone(), false).await {
            Ok(reply) => reply,
            Err(fault) => {
                let status = watch.seen().status;
                match status {
                    Some(200) if range.is_some() && is_whole => request(client, key, None, false).await?,
                    Some(200) if range.is_some() => return Err(ignores_ranges().into()),
                    // The range starts after the object's end, so the object is not the one expected.
                    Some(416) if is_whole => request(client, key, None, false).await?,
                    Some(416) => {
                        want.check(request(client, key, None, true).await?.bytes)?;
                        return Err(Error::data(format!("it ends before byte {next}")).into());
                    }
                    _ => return Err(fault),
                }
            }
        };
        want.check(reply.bytes)?;
        let is_same = self.version.as_ref() == Some(&reply.version) && self.bytes == reply.bytes;
        (self.version, self.bytes) = (Some(reply.version), reply.bytes);
        match reply.start {
            None if is_whole => self.content.clear(),
            None => return Err(ignores_ranges().into()),
            Some(found) if found != next => {
                return Err(Error::new(
                    ErrorKind::Storage,
                    "the server sent another range than was asked for",
                )
                .into());
            }
            Some(_) if next > start && !is_same => {
                self.content.clear();
                return Err(Fault::Passing("it changed while it was read".into()));
            }
            Some(_) => {}
        }

        let (expected, most) = match *want {
            Want::Range(Range { start, end }, _) => (Some(end - start), end - start),
            Want::Whole(most) => (self.bytes, self.bytes.unwrap_or(most)),
        };
        if self.content.capacity() == 0 {
            // A size that no reply has confirmed must not decide how much memory is taken.
            self.content = buffer::take(expected.filter(|_| self.bytes.is_some()).unwrap_or(0) as usize);
        }
        while let Some(piece) = reply.body.try_next().await? {
            let reached = (self.content.len() + piece.len()) as u64;
            if reached > most {
                return Err(
                    Error::data(format!("the server sent more than the {most} bytes expected")).into()
                );
            }
            self.content.extend_from_slice(&piece);
            watch.reach(reached);
        }
        match expected {
            Some(expected) if expected != self.content.len() as u64 && self.bytes.is_none() && is_whole => {
                Err(Error::wrong_size(expected, self.content.len() as u64).into())
            }
            Some(expected) if expected != self.content.len() as u64 => {
                Err(Fault::Passing("the reply ended early".into()))
            }
            _ => Ok(()),
        }
    }
}

impl Want {
    fn check(&self, found: Option<u64>) -> Result<()> {
        match (self, found) {
            (&Self::Range(_, bytes), Some(found)) if found != bytes => Err(Error::wrong_size(bytes, found)),
            (&Self::Whole(most), Some(found)) if found > most => Err(Error::too_large(found, most)),
            _ => Ok(()),
        }
    }
}

fn ignores_ranges() -> Error {
    Error::new(ErrorKind::Storage, "the server ignores range requests, so parts of a file cannot be read")
        .remedy("use a server that supports them, or download the files first")
}

/// An object's size, or `None` if the object stands for a folder.
pub(super) async fn size(link: &Link, key: &Path) -> Result<Option<u64>> {
    let watch = Watch::new();
    let ask =
        |head| link.persist(&watch, move |client| async move { request(&client, key, None, head).await });
    let mut reply = ask(true).await;
    // A server without HEAD gives the same headers to a GET, whose body is then left unread.
    if matches!(watch.seen().status, Some(405 | 501)) {
        reply = ask(false).await;
    }
    let reply = reply?;
    let bytes =
        reply.bytes.ok_or_else(|| Error::new(ErrorKind::Storage, "the server does not say its size"))?;
    Ok((!reply.is_folder).then_some(bytes))
}

async fn request(client: &Client, key: &Path, range: Option<Range<u64>>, head: bool) -> Result<Reply, Fault> {
    if let Remote::Web(folder) = &client.remote {
        return request_from_web(client, below(folder, key), range, head).await;
    }
    let start = range.as_ref().map(|range| range.start);
    let options = GetOptions { range: range.map(Into::into), head, ..GetOptions::default() };
    let found = client.bucket()?.get_opts(key, options).await?;
    Ok(Reply {
        bytes: Some(found.meta.size),
        start,
        version: UpdateVersion { e_tag: found.meta.e_tag.clone(), version: found.meta.version.clone() },
        is_folder: found.attributes.get(&Attribute::Metadata("hdi_isfolder".into())).is_some(),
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
    let mut request = client.transport.client.request(if head { Method::HEAD } else { Method::GET }, url);
    if let Some(range) = range {
        request = request.header(RANGE, format!("bytes={}-{}", range.start, range.end - 1));
    }
    let (head, body) = client.transport.send(request.build().map_err(|_| Fault::Noted)?).await?.into_parts();
    let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
    let (start, bytes) = match head.status.as_u16() {
        206 => {
            let parts = header(CONTENT_RANGE).and_then(|text| text.strip_prefix("bytes ")?.split_once('/'));
            let parsed = parts.and_then(|(range, bytes)| {
                Some((range.split_once('-')?.0.parse().ok()?, bytes.parse().ok()))
            });
            let (start, bytes) = parsed.ok_or_else(|| {
                Error::new(ErrorKind::Storage, "the server sent a part without saying which")
            })?;
            (Some(start), bytes)
        }
        200..300 => (None, header(CONTENT_LENGTH).and_then(|text| text.parse().ok())),
        _ => return Err(Fault::Noted),
    };
    let version =
        UpdateVersion { e_tag: header(ETAG).or(header(LAST_MODIFIED)).map(String::from), version: None };
    Ok(Reply {
        bytes,
        start,
        version,
        is_folder: false,
        body: body.bytes_stream().map_err(Fault::from).boxed(),
    })
}
