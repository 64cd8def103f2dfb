//! Reads: resumed where they were cut, and hedged by a second request where they lag.

use std::ops::Range;
use std::pin::pin;
use std::time::Instant;

use futures_util::TryStreamExt;
use futures_util::future::{Either, select};
use object_store::UpdateVersion;
use object_store::path::Path;
use shardpack_runtime::{Error, ErrorExt, Result};
use tokio::time::timeout;

use super::get::{self, Body, Reply};
use crate::buffer;
use crate::cloud::client::Client;
use crate::cloud::failure::AttemptError;
use crate::cloud::session::Session;
use crate::cloud::session::hedging::CHECK_INTERVAL;
use crate::cloud::session::retry::Attempts;
use crate::cloud::transport::Trace;
use crate::errors::{self, storage_error};

/// What to read of an object.
pub(crate) enum Extent {
    /// A range that is not empty, unless the object is, of an object that should have this size.
    Range {
        range: Range<u64>,
        object_bytes: u64,
    },
    /// All of an object of at most this size.
    Whole { max_bytes: u64 },
}

/// What has arrived of an extent.
#[derive(Default)]
pub(crate) struct Download {
    pub(crate) content: Vec<u8>,
    pub(super) version: Option<UpdateVersion>,
    /// The object's size, if the server has said it.
    object_bytes: Option<u64>,
}

pub(crate) async fn read(session: &Session, key: &Path, extent: &Extent) -> Result<Download> {
    let bytes = extent.known_bytes().unwrap_or(0);
    let started = Instant::now();
    let trace = Trace::new();
    let mut first = pin!(read_unhedged(session, key, extent, &trace));
    loop {
        if let Ok(result) = timeout(CHECK_INTERVAL, &mut first).await {
            if result.is_ok() && !trace.was_retried() {
                session.hedging.record(bytes, started, started.elapsed());
            }
            return result;
        }
        if let Some(silent) = trace.silence()
            && session
                .hedging
                .try_hedge(bytes, started, started.elapsed(), silent)
        {
            break;
        }
    }
    let trace = Trace::new();
    let hedge = Box::pin(read_unhedged(session, key, extent, &trace));
    match select(first, hedge).await {
        Either::Left((result, _)) => result,
        Either::Right((Ok(download), _)) => Ok(download),
        Either::Right((Err(_), first)) => first.await,
    }
}

async fn read_unhedged(
    session: &Session,
    key: &Path,
    extent: &Extent,
    trace: &Trace,
) -> Result<Download> {
    let mut attempts = Attempts::new(session, trace);
    let mut download = Download::default();
    loop {
        let so_far = &mut download;
        let attempt =
            attempts.make(|client| async move { so_far.resume(&client, key, extent, trace).await });
        if attempt.await?.is_some() {
            return Ok(download);
        }
    }
}

impl Download {
    /// Gets what is still missing.
    async fn resume(
        &mut self,
        client: &Client,
        key: &Path,
        extent: &Extent,
        trace: &Trace,
    ) -> Result<(), AttemptError> {
        let (start, end) = match extent {
            Extent::Range { range, .. } => (range.start, Some(range.end)),
            Extent::Whole { .. } => (0, self.object_bytes),
        };
        let next = start + self.content.len() as u64;
        // A body in chunks can be cut after its last byte.
        if end == Some(next) && self.object_bytes.is_some() {
            return Ok(());
        }
        let wants_all = extent.is_whole() && next == 0;
        let range = match end {
            Some(end) if next < end && !wants_all => Some(next..end),
            _ => None,
        };
        let reply = request(client, key, extent, range, next, trace).await?;
        extent.check_size(reply.object_bytes)?;

        let is_same_object = self.version.as_ref() == Some(&reply.version)
            && self.object_bytes == reply.object_bytes;
        self.version = Some(reply.version);
        self.object_bytes = reply.object_bytes;
        match reply.start {
            None if extent.is_whole() => self.content.clear(),
            None => return Err(ignores_ranges().into()),
            Some(found) if found != next => {
                let cause = "the server sent another range than was asked for";
                return Err(storage_error(cause).into());
            }
            Some(_) if next > start && !is_same_object => {
                self.content.clear();
                let cause = "it changed while it was read";
                return Err(AttemptError::Transient(cause.into()));
            }
            Some(_) => {}
        }
        self.receive(reply.body, extent, trace).await
    }

    /// Appends a body, and fails unless that completes the extent.
    async fn receive(
        &mut self,
        mut body: Body,
        extent: &Extent,
        trace: &Trace,
    ) -> Result<(), AttemptError> {
        let expected = extent.known_bytes().or(self.object_bytes);
        let max_bytes = expected.unwrap_or(extent.max_bytes());
        // A size that no reply has confirmed must not decide how much memory is taken.
        if self.content.capacity() == 0 && self.object_bytes.is_some() {
            self.content = buffer::take(max_bytes as usize);
        }
        while let Some(piece) = body.try_next().await? {
            let reached = (self.content.len() + piece.len()) as u64;
            if reached > max_bytes {
                let cause = format!("the server sent more than the {max_bytes} bytes expected");
                return Err(Error::data(cause).into());
            }
            self.content.extend_from_slice(&piece);
            trace.note_progress(reached);
        }
        let received = self.content.len() as u64;
        match expected {
            None => Ok(()),
            Some(expected) if expected == received => Ok(()),
            // The server has not said the size, so the end of its body does.
            Some(expected) if self.object_bytes.is_none() && extent.is_whole() => {
                Err(errors::wrong_size(expected, received).into())
            }
            Some(_) => Err(AttemptError::Transient("the reply ended early".into())),
        }
    }
}

/// Asks for the bytes from `next` on. If the server does not serve that range, it asks for the
/// whole object where that will do, and otherwise says why not.
async fn request(
    client: &Client,
    key: &Path,
    extent: &Extent,
    range: Option<Range<u64>>,
    next: u64,
    trace: &Trace,
) -> Result<Reply, AttemptError> {
    let is_ranged = range.is_some();
    let error = match get::get(client, key, range).await {
        Ok(reply) => return Ok(reply),
        Err(error) => error,
    };
    match trace.status() {
        Some(200) if is_ranged && extent.is_whole() => get::get(client, key, None).await,
        Some(200) if is_ranged => Err(ignores_ranges().into()),
        // The range starts after the object's end, so the object is not the one expected.
        Some(416) if extent.is_whole() => get::get(client, key, None).await,
        Some(416) => {
            extent.check_size(get::head(client, key).await?.object_bytes)?;
            Err(Error::data(format!("it ends before byte {next}")).into())
        }
        _ => Err(error),
    }
}

impl Extent {
    pub(crate) fn range(range: Range<u64>, object_bytes: u64) -> Self {
        Self::Range {
            range,
            object_bytes,
        }
    }

    fn is_whole(&self) -> bool {
        match self {
            Self::Range { object_bytes, .. } => self.known_bytes() == Some(*object_bytes),
            Self::Whole { .. } => true,
        }
    }

    /// Its size, if that is known before the server answers.
    fn known_bytes(&self) -> Option<u64> {
        match self {
            Self::Range { range, .. } => Some(range.end - range.start),
            Self::Whole { .. } => None,
        }
    }

    fn max_bytes(&self) -> u64 {
        match self {
            Self::Range { range, .. } => range.end - range.start,
            Self::Whole { max_bytes } => *max_bytes,
        }
    }

    /// Fails if the object's size, as the server gives it, does not fit.
    fn check_size(&self, found: Option<u64>) -> Result<()> {
        let Some(found) = found else {
            return Ok(());
        };
        match *self {
            Self::Range { object_bytes, .. } if found != object_bytes => {
                Err(errors::wrong_size(object_bytes, found))
            }
            Self::Whole { max_bytes } if found > max_bytes => {
                Err(errors::too_large(found, max_bytes))
            }
            _ => Ok(()),
        }
    }
}

fn ignores_ranges() -> Error {
    storage_error("the server ignores range requests, so parts of a file cannot be read")
        .remedy("use a server that supports them, or download the files first")
}
