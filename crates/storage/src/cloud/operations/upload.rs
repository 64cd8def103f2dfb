//! A new object, which appears whole or not at all. A large one is a multipart upload.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use object_store::PutMode;
use object_store::multipart::PartId;
use object_store::path::Path;
use shardpack_runtime::{Error, ErrorExt, Result, fork};

use super::put::{check_absent, ends_with, put};
use super::unfinished_uploads::abort;
use crate::cloud::runtime::{self, Pending};
use crate::cloud::session::Session;
use crate::cloud::session::retry::retry;
use crate::cloud::transport::{REQUEST_HOOK, Trace, no_hook};
use crate::errors::upload_conflict;
use crate::{Sink, buffer};

/// All parts but the last have this size, since some stores take no others.
const PART_BYTES: usize = 8 << 20;
const MAX_PARTS: usize = 10_000;
const PARTS_IN_FLIGHT: usize = 4;
/// How long dropping a sink waits for the store to discard its parts.
const ABORT_WAIT: Duration = Duration::from_secs(2);
/// S3's code if another request has changed the key meanwhile. That upload can never be completed.
const CONFLICT: &str = "ConditionalRequestConflict";

pub(crate) struct Upload {
    target: Arc<Target>,
    name: String,
    fork_epoch: u64,
    /// What has not been sent. A full part waits here until more follows, so the last is never
    /// empty.
    buffer: Vec<u8>,
    /// Set while the store holds an unfinished multipart upload.
    id: Option<String>,
    sending: VecDeque<Pending<PartId>>,
    sent: Vec<PartId>,
    /// After a failure a part is missing, so the object must never be completed.
    failure: Option<Error>,
}

/// The object that is being written, and the requests that write it.
struct Target {
    session: Arc<Session>,
    key: Path,
    mode: PutMode,
}

impl Upload {
    pub(crate) fn new(session: Arc<Session>, key: Path, mode: PutMode, name: String) -> Self {
        Self {
            target: Arc::new(Target { session, key, mode }),
            name,
            fork_epoch: fork::epoch(),
            buffer: Vec::new(),
            id: None,
            sending: VecDeque::new(),
            sent: Vec::new(),
            failure: None,
        }
    }

    /// Takes a step, unless an earlier one has failed or was taken by another process.
    fn guarded(&mut self, step: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        if self.fork_epoch != fork::epoch() {
            let cause = "it was created before a fork, so this process cannot write it";
            return Err(Error::usage(cause).at(&self.name));
        }
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        step(self)
            .map_err(|error| error.at(&self.name))
            .inspect_err(|error| self.failure = Some(error.clone()))
    }

    fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            if self.buffer.len() == PART_BYTES {
                self.send_part()?;
                self.buffer = buffer::take(PART_BYTES);
            }
            let room = PART_BYTES - self.buffer.len();
            let (now, later) = bytes.split_at(bytes.len().min(room));
            self.buffer.extend_from_slice(now);
            bytes = later;
        }
        Ok(())
    }

    /// The id of the multipart upload, which the first call begins.
    fn multipart_id(&mut self) -> Result<String> {
        if let Some(id) = &self.id {
            return Ok(id.clone());
        }
        let target = Arc::clone(&self.target);
        let id = runtime::block_on(async move { target.begin().await })?;
        self.id = Some(id.clone());
        Ok(id)
    }

    /// Starts sending the buffer as the next part, and returns that part.
    fn send_part(&mut self) -> Result<Bytes> {
        let id = self.multipart_id()?;
        self.wait_for_parts(PARTS_IN_FLIGHT - 1)?;
        let number = self.sent.len() + self.sending.len();
        if number == MAX_PARTS {
            let cause = "it is larger than the 78 GiB that can be uploaded as one object";
            return Err(Error::usage(cause).remedy("choose a smaller shard size"));
        }
        let part = buffer::share(mem::take(&mut self.buffer));
        let target = Arc::clone(&self.target);
        let content = part.clone();
        let sending = runtime::spawn(async move { target.put_part(&id, number, &content).await })?;
        self.sending.push_back(sending);
        Ok(part)
    }

    fn wait_for_parts(&mut self, max_in_flight: usize) -> Result<()> {
        while self.sending.len() > max_in_flight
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
            return runtime::block_on(async move { target.put_whole(&content).await });
        };
        let last = self.send_part()?;
        self.wait_for_parts(0)?;
        let parts = mem::take(&mut self.sent);
        runtime::block_on(async move { target.complete(&id, &parts, &last).await })?;
        self.id = None;
        Ok(())
    }
}

impl Sink for Upload {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.guarded(|upload| upload.append(bytes))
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
        if self.fork_epoch != fork::epoch() {
            // The upload and its connections are the parent's.
            mem::forget(target);
            return;
        }
        let Some(id) = self.id.take() else { return };
        let aborting = async move { abort(&target.session, &target.key, &id).await };
        if let Ok(aborting) = runtime::spawn(aborting) {
            aborting.detach_after(ABORT_WAIT);
        }
    }
}

impl Target {
    fn must_be_new(&self) -> bool {
        self.mode == PutMode::Create
    }

    async fn put_whole(&self, content: &Bytes) -> Result<()> {
        put(&self.session, &self.key, content, &self.mode).await
    }

    async fn begin(&self) -> Result<String> {
        if self.must_be_new() {
            check_absent(&self.session, &self.key).await?;
        }
        retry(&self.session, &Trace::new(), |client| async move {
            Ok(client.bucket()?.create_multipart(&self.key).await?)
        })
        .await
    }

    async fn put_part(&self, id: &String, number: usize, content: &Bytes) -> Result<PartId> {
        retry(&self.session, &Trace::new(), |client| async move {
            let bucket = client.bucket()?;
            let payload = content.clone().into();
            Ok(bucket.put_part(&self.key, id, number, payload).await?)
        })
        .await
    }

    /// As with a single put, a refusal after a lost reply is settled by what the object holds.
    async fn complete(&self, id: &String, parts: &[PartId], last: &[u8]) -> Result<()> {
        let trace = &Trace::new();
        let request = |is_conditional| {
            retry(&self.session, trace, move |client| async move {
                let hook = if is_conditional {
                    client.only_if_absent().await?
                } else {
                    no_hook()
                };
                let bucket = client.bucket()?;
                let request = bucket.complete_multipart(&self.key, id, parts.to_vec());
                match REQUEST_HOOK.scope(hook, request).await {
                    Ok(_) => Ok(()),
                    Err(_) if trace.has_code(CONFLICT) => Err(upload_conflict().into()),
                    Err(error) => Err(error.into()),
                }
            })
        };
        let mut result = request(self.must_be_new()).await;
        // Some stores that speak S3 do not implement the condition here.
        if trace.status() == Some(501) {
            result = request(false).await;
        }
        // Once an object is complete its parts are gone, so the refusal need not be that it exists.
        let is_refused = result.is_err() && matches!(trace.status(), Some(200..500));
        if !is_refused {
            return result;
        }
        let bytes = ((parts.len() - 1) * PART_BYTES + last.len()) as u64;
        if trace.was_retried() && ends_with(&self.session, &self.key, bytes, last).await? {
            return Ok(());
        }
        if self.must_be_new() {
            check_absent(&self.session, &self.key).await?;
        }
        result
    }
}
