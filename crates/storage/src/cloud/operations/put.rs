//! Writes in one request, and the conditions under which an object is written.
//!
//! A conditional write whose reply was lost fails when it is sent again, on the object that it made
//! itself. So a conflict after a failed attempt is settled by looking at what the object holds.

use bytes::Bytes;
use object_store::path::Path;
use object_store::{PutMode, UpdateVersion};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};

use super::get;
use super::read::{Extent, read};
use crate::cloud::config::Provider;
use crate::cloud::session::Session;
use crate::cloud::session::retry::retry;
use crate::cloud::transport::Trace;
use crate::errors::changed_meanwhile;

pub(super) async fn put(
    session: &Session,
    key: &Path,
    content: &Bytes,
    mode: &PutMode,
) -> Result<()> {
    let trace = Trace::new();
    let written = retry(session, &trace, |client| async move {
        let payload = content.clone().into();
        let options = mode.clone().into();
        Ok(client.bucket()?.put_opts(key, payload, options).await?)
    });
    let Err(error) = written.await else {
        return Ok(());
    };
    if error.kind() == ErrorKind::AlreadyExists && trace.was_retried() {
        let is_ours = ends_with(session, key, content.len() as u64, content).await?;
        return if is_ours { Ok(()) } else { Err(error) };
    }
    if trace.status() == Some(501) {
        return Err(error.remedy(
            "this store lacks conditional writes: write to a folder, and upload that with the \
             store's own tool",
        ));
    }
    Err(error)
}

/// Whether the object has this size and these last bytes.
pub(super) async fn ends_with(
    session: &Session,
    key: &Path,
    bytes: u64,
    tail: &[u8],
) -> Result<bool> {
    let extent = Extent::range(bytes - tail.len() as u64..bytes, bytes);
    match read(session, key, &extent).await {
        Ok(found) => Ok(found.content == tail),
        Err(error) if matches!(error.kind(), ErrorKind::Data | ErrorKind::NotFound) => Ok(false),
        Err(error) => Err(error),
    }
}

/// [`crate::StoreExt::replace`], by a conditional put.
pub(crate) async fn replace(
    session: &Session,
    key: &Path,
    expected: Option<Vec<u8>>,
    content: Bytes,
) -> Result<()> {
    let written = match &expected {
        Some(expected) => update(session, key, expected, &content).await,
        None => put(session, key, &content, &PutMode::Create).await,
    };
    written.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => changed_meanwhile(),
        // It has gone, or has grown.
        ErrorKind::NotFound | ErrorKind::Data if expected.is_some() => changed_meanwhile(),
        _ => error,
    })
}

async fn update(session: &Session, key: &Path, expected: &[u8], content: &Bytes) -> Result<()> {
    let mut version = version_holding(session, key, expected).await?;
    let written = put(session, key, content, &PutMode::Update(version.clone())).await;
    let is_refused = matches!(&written, Err(error) if error.kind() == ErrorKind::AlreadyExists);
    let is_s3 = matches!(session.settings.provider, Provider::S3(_));
    let tag = version.e_tag.as_deref().unwrap_or_default();
    // Ceph matches an ETag only without its quotes. Another store might ignore such a malformed
    // condition, so it is sent only after a refusal for an object that has not changed.
    if is_refused
        && is_s3
        && tag.starts_with('"')
        && version_holding(session, key, expected).await? == version
    {
        version.e_tag = Some(tag.trim_matches('"').into());
        return put(session, key, content, &PutMode::Update(version)).await;
    }
    written
}

/// The object's version. Fails unless it holds these bytes.
async fn version_holding(session: &Session, key: &Path, expected: &[u8]) -> Result<UpdateVersion> {
    let max_bytes = expected.len() as u64;
    let found = read(session, key, &Extent::Whole { max_bytes }).await?;
    match found.version {
        Some(version) if found.content == expected => Ok(version),
        _ => Err(changed_meanwhile()),
    }
}

pub(crate) async fn check_absent(session: &Session, key: &Path) -> Result<()> {
    match get::size(session, key).await {
        Ok(_) => Err(Error::new(ErrorKind::AlreadyExists, "it exists already")),
        // Credentials that may only write cannot look, and the write itself will tell.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Denied) => Ok(()),
        Err(error) => Err(error),
    }
}
