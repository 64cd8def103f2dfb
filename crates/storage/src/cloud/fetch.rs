//! Reads: resumed where they were cut, and raced by a second request where they straggle.

use std::ops::Range;
use std::pin::pin;
use std::time::Instant;

use futures_util::TryStreamExt;
use futures_util::future::{Either, select};
use object_store::UpdateVersion;
use object_store::path::Path;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};
use tokio::time::timeout;

use super::client::Client;
use super::fault::Fault;
use super::get::request;
use super::link::Link;
use super::stragglers::LOOK_EVERY;
use super::watch::Watch;
use crate::{buffer, errors};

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

pub(super) async fn fetch(link: &Link, key: &Path, want: &Want) -> Result<Fetched> {
    let bytes = if let Want::Range(range, _) = want {
        range.end - range.start
    } else {
        0
    };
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
        if !is_backing_off
            && link
                .stragglers
                .claim(bytes, started, started.elapsed(), silent)
        {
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
    async fn resume(
        &mut self,
        client: &Client,
        key: &Path,
        want: &Want,
        watch: &Watch,
    ) -> Result<(), Fault> {
        let (start, end, is_whole) = match *want {
            Want::Range(Range { start, end }, bytes) => (start, Some(end), end - start == bytes),
            Want::Whole(_) => (0, self.bytes, true),
        };
        let next = start + self.content.len() as u64;
        // A body in chunks can be cut after its last byte.
        if end == Some(next) && self.bytes.is_some() {
            return Ok(());
        }
        let range = end
            .filter(|&end| next < end && !(is_whole && next == 0))
            .map(|end| next..end);
        let mut reply = match request(client, key, range.clone(), false).await {
            Ok(reply) => reply,
            Err(fault) => {
                let status = watch.seen().status;
                match status {
                    Some(200) if range.is_some() && is_whole => {
                        request(client, key, None, false).await?
                    }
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
            self.content =
                buffer::take(expected.filter(|_| self.bytes.is_some()).unwrap_or(0) as usize);
        }
        while let Some(piece) = reply.body.try_next().await? {
            let reached = (self.content.len() + piece.len()) as u64;
            if reached > most {
                return Err(Error::data(format!(
                    "the server sent more than the {most} bytes expected"
                ))
                .into());
            }
            self.content.extend_from_slice(&piece);
            watch.reach(reached);
        }
        match expected {
            Some(expected)
                if expected != self.content.len() as u64 && self.bytes.is_none() && is_whole =>
            {
                Err(errors::wrong_size(expected, self.content.len() as u64).into())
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
            (&Self::Range(_, bytes), Some(found)) if found != bytes => {
                Err(errors::wrong_size(bytes, found))
            }
            (&Self::Whole(most), Some(found)) if found > most => {
                Err(errors::too_large(found, most))
            }
            _ => Ok(()),
        }
    }
}

fn ignores_ranges() -> Error {
    Error::new(
        ErrorKind::Storage,
        "the server ignores range requests, so parts of a file cannot be read",
    )
    .remedy("use a server that supports them, or download the files first")
}
