//! Writes. An object appears whole or not at all.
//!
//! A conditional write whose reply was lost fails when it is sent again, on the object that it made
//! itself. So a conflict after a failed attempt is settled by looking at what the object holds.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use object_store::PutMode;
use object_store::multipart::PartId;
use object_store::path::Path;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};

use super::fetch::{Want, fetch};
use super::get;
use super::link::Link;
use super::runtime::{self, Pending};
use super::transport::AMENDMENT;
use super::watch::Watch;
use crate::{Sink, buffer, errors};
use shardpack_runtime::fork;

/// All parts but the last have this size, since some stores take no others.
const PART_BYTES: usize = 8 << 20;
const MAX_PARTS: usize = 10_000;
const PARTS_IN_FLIGHT: usize = 4;
/// How long dropping a sink waits for the store to discard its parts.
const ABORT_WAIT: Duration = Duration::from_secs(2);

async fn put(link: &Link, key: &Path, content: Bytes, mode: PutMode) -> Result<()> {
    let (watch, content, mode) = (Watch::new(), &content, &mode);
    let result = link.persist(&watch, |client| async move {
        Ok(client
            .bucket()?
            .put_opts(key, content.clone().into(), mode.clone().into())
            .await
            .map(drop)?)
    });
    match result.await {
        Err(error) if error.kind() == ErrorKind::AlreadyExists && watch.seen().failed_attempts > 0 => {
            if ends_with(link, key, content.len() as u64, content).await? {
                Ok(())
            } else {
                Err(error)
            }
        }
        Err(error) if watch.seen().status == Some(501) => Err(error.remedy(
            "this store lacks conditional writes: write to a folder, and upload that with the store's own tool",
        )),
        result => result,
    }
}

/// Whether the object has this size and these last bytes.
async fn ends_with(link: &Link, key: &Path, bytes: u64, tail: &[u8]) -> Result<bool> {
    match fetch(
        link,
        key,
        &Want::Range(bytes - tail.len() as u64..bytes, bytes),
    )
    .await
    {
        Err(error) if matches!(error.kind(), ErrorKind::Data | ErrorKind::NotFound) => Ok(false),
        found => Ok(found?.content == tail),
    }
}

pub(super) async fn replace(
    link: &Link,
    key: &Path,
    expected: Option<Vec<u8>>,
    content: Bytes,
) -> Result<()> {
    let is_overtaken = |error: &Error| {
        matches!(
            error.kind(),
            ErrorKind::AlreadyExists | ErrorKind::NotFound | ErrorKind::Data
        )
    };
    let Some(expected) = expected else {
        return put(link, key, content, PutMode::Create)
            .await
            .map_err(|error| match error.kind() {
                ErrorKind::AlreadyExists => errors::changed_meanwhile(),
                _ => error,
            });
    };
    let result = async {
        let found = fetch(link, key, &Want::Whole(expected.len() as u64)).await?;
        let version = found
            .version
            .filter(|_| found.content == expected)
            .ok_or_else(errors::changed_meanwhile)?;
        put(link, key, content, PutMode::Update(version)).await
    };
    result.await.map_err(|error| {
        if is_overtaken(&error) {
            errors::changed_meanwhile()
        } else {
            error
        }
    })
}

pub(super) async fn check_absent(link: &Link, key: &Path) -> Result<()> {
    match get::size(link, key).await {
        Ok(_) => Err(Error::new(ErrorKind::AlreadyExists, "it exists already")),
        // Credentials that may only write cannot look, and the write itself will tell.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Denied) => Ok(()),
        Err(error) => Err(error),
    }
}

/// Discards the parts of an upload, if the store still has them.
pub(super) async fn abort(link: &Link, key: &Path, id: &String) -> Result<()> {
    let watch = Watch::new();
    let aborted = link
        .persist(&watch, |client| async move {
            Ok(client.bucket()?.abort_multipart(key, id).await?)
        })
        .await;
    if watch.seen().status == Some(404) {
        Ok(())
    } else {
        aborted
    }
}

struct Target {
    link: Arc<Link>,
    key: Path,
    mode: PutMode,
}

pub(super) struct Upload {
    target: Arc<Target>,
    name: String,
    epoch: u64,
    /// What has not been sent. A full part waits here until more follows, so the last is never empty.
    buffer: Vec<u8>,
    /// Set while the store holds an unfinished upload in parts.
    id: Option<String>,
    sending: VecDeque<Pending<PartId>>,
    sent: Vec<PartId>,
    /// After a failure a part is missing, so the object must never be completed.
    failure: Option<Error>,
}

impl Upload {
    pub(super) fn new(link: Arc<Link>, key: Path, mode: PutMode, name: String) -> Self {
        let (buffer, id, sending, sent, failure) = Default::default();
        Self {
            target: Arc::new(Target { link, key, mode }),
            name,
            epoch: fork::epoch(),
            buffer,
            id,
            sending,
            sent,
            failure,
        }
    }

    fn guarded(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.epoch != fork::epoch() {
            return Err(Error::usage(
                "it was created before a fork, so this process cannot write it",
            )
            .at(&self.name));
        }
        if self.failure.is_none() {
            self.failure = step(self).err().map(|error| error.at(&self.name));
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Starts sending the buffer as the next part, and returns that part.
    fn send_part(&mut self) -> Result<Bytes> {
        let id = match &self.id {
            Some(id) => id.clone(),
            None => {
                let target = Arc::clone(&self.target);
                self.id
                    .insert(runtime::start(async move { target.begin().await })?.wait()?)
                    .clone()
            }
        };
        self.settle(PARTS_IN_FLIGHT - 1)?;
        let number = self.sent.len() + self.sending.len();
        if number == MAX_PARTS {
            return Err(Error::usage(
                "it is larger than the 78 GiB that can be uploaded as one object",
            )
            .remedy("choose a smaller shard size"));
        }
        let part = buffer::share(mem::take(&mut self.buffer));
        let (target, content) = (Arc::clone(&self.target), part.clone());
        self.sending.push_back(runtime::start(async move {
            target.put_part(&id, number, &content).await
        })?);
        Ok(part)
    }

    fn settle(&mut self, most_in_flight: usize) -> Result<()> {
        while self.sending.len() > most_in_flight
            && let Some(oldest) = self.sending.pop_front()
        {
            self.sent.push(oldest.wait()?);
        }
        Ok(())
    }

    fn complete(&mut self) -> Result<()> {
        let target = Arc::clone(&self.target);
        let Some(id) = self.id.clone() else {
            let content = mem::take(&mut self.buffer).into();
            return runtime::start(async move {
                put(&target.link, &target.key, content, target.mode.clone()).await
            })?
            .wait();
        };
        let last = self.send_part()?;
        self.settle(0)?;
        let parts = mem::take(&mut self.sent);
        runtime::start(async move { target.complete(&id, &parts, &last).await })?.wait()?;
        self.id = None;
        Ok(())
    }
}

impl Target {
    fn must_be_new(&self) -> bool {
        self.mode == PutMode::Create
    }

    async fn begin(&self) -> Result<String> {
        if self.must_be_new() {
            check_absent(&self.link, &self.key).await?;
        }
        self.link
            .persist(&Watch::new(), |client| async move {
                Ok(client.bucket()?.create_multipart(&self.key).await?)
            })
            .await
    }

    async fn put_part(&self, id: &String, number: usize, content: &Bytes) -> Result<PartId> {
        self.link
            .persist(&Watch::new(), |client| async move {
                Ok(client
                    .bucket()?
                    .put_part(&self.key, id, number, content.clone().into())
                    .await?)
            })
            .await
    }

    async fn complete(&self, id: &String, parts: &[PartId], last: &[u8]) -> Result<()> {
        let watch = Watch::new();
        let completing = |is_conditional| {
            self.link.persist(&watch, move |client| async move {
                let amendment = if is_conditional {
                    client.only_if_absent().await?
                } else {
                    Arc::new(|_: &mut _| ())
                };
                let request = client
                    .bucket()?
                    .complete_multipart(&self.key, id, parts.to_vec());
                Ok(AMENDMENT.scope(amendment, request).await.map(drop)?)
            })
        };
        let mut result = completing(self.must_be_new()).await;
        // Some stores that speak S3 do not implement the condition here.
        if watch.seen().status == Some(501) {
            result = completing(false).await;
        }
        // Once an object is complete its parts are gone, so the refusal need not be that it exists.
        let (is_refused, is_repeated) = {
            let seen = watch.seen();
            (
                result.is_err() && matches!(seen.status, Some(200..500)),
                seen.failed_attempts > 0,
            )
        };
        let bytes = ((parts.len() - 1) * PART_BYTES + last.len()) as u64;
        if is_refused && is_repeated && ends_with(&self.link, &self.key, bytes, last).await? {
            return Ok(());
        }
        if is_refused && self.must_be_new() {
            check_absent(&self.link, &self.key).await?;
        }
        result
    }
}

impl Sink for Upload {
    fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        self.guarded(|upload| {
            while !bytes.is_empty() {
                if upload.buffer.len() == PART_BYTES {
                    upload.send_part()?;
                    upload.buffer = buffer::take(PART_BYTES);
                }
                let (now, later) =
                    bytes.split_at(bytes.len().min(PART_BYTES - upload.buffer.len()));
                upload.buffer.extend_from_slice(now);
                bytes = later;
            }
            Ok(())
        })
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.guarded(Self::complete)
    }
}

/// Parts that are neither completed nor aborted go on being billed.
impl Drop for Upload {
    fn drop(&mut self) {
        self.sending.clear();
        let target = Arc::clone(&self.target);
        if self.epoch != fork::epoch() {
            // The upload and its connections are the parent's.
            mem::forget(target);
        } else if let Some(id) = self.id.take()
            && let Ok(aborting) =
                runtime::start(async move { abort(&target.link, &target.key, &id).await })
        {
            aborting.linger(ABORT_WAIT);
        }
    }
}
