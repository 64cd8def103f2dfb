//! The links that the hub redirects to, kept until they are refused.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use http::Method;
use http::header::CONTENT_LENGTH;
use object_store::client::HttpResponse;
use object_store::path::Path;
use reqwest::Url;
use shardpack_runtime::lock;
use tokio::sync::OnceCell;

use super::connection::Connection;
use crate::cloud::failure::AttemptError;
use crate::cloud::transport::{MAX_REDIRECTS, Redirects, redirect_target};
use crate::errors::storage_error;

/// A signed link has a kilobyte or two.
const MAX_LINKS: usize = 1 << 16;

/// Where a file's bytes are. The URL may hold a signature.
pub(super) struct Link {
    pub(super) url: Url,
    pub(super) file_bytes: Option<u64>,
}

/// Of the reads that find it empty, one asks the hub and the others wait.
type Slot = Arc<OnceCell<Link>>;

#[derive(Default)]
pub(super) struct Links(Mutex<HashMap<Path, Slot>>);

impl Link {
    /// Asks by a HEAD with no range, as the hub's own library does for a link to any part of a
    /// file.
    pub(super) async fn look_up(
        connection: &Connection,
        mut url: Url,
    ) -> Result<Self, AttemptError> {
        for _ in 0..MAX_REDIRECTS {
            let asking = connection.ask_hub(Method::HEAD, url.clone(), None, Redirects::Return);
            let reply = asking.await?;
            if reply.status().is_success() {
                let file_bytes = number_in(&reply, CONTENT_LENGTH.as_str());
                return Ok(Self { url, file_bytes });
            }
            let target = redirect_target(&url, reply.status(), reply.headers());
            url = target.ok_or(AttemptError::Traced)?;
            let file_bytes = number_in(&reply, "x-linked-size");
            if file_bytes.is_some() || !connection.is_hub(&url) {
                return Ok(Self { url, file_bytes });
            }
        }
        Err(storage_error("the request failed: too many redirects").into())
    }
}

fn number_in(reply: &HttpResponse, header: &str) -> Option<u64> {
    reply.headers().get(header)?.to_str().ok()?.parse().ok()
}

impl Links {
    pub(super) fn has(&self, key: &Path) -> bool {
        lock(&self.0).contains_key(key)
    }

    pub(super) fn slot(&self, key: &Path) -> Slot {
        let mut slots = lock(&self.0);
        if let Some(slot) = slots.get(key) {
            return Arc::clone(slot);
        }
        if slots.len() == MAX_LINKS {
            slots.clear();
        }
        Arc::clone(slots.entry(key.clone()).or_default())
    }

    /// A link that has already taken the place of the refused one stays.
    pub(super) fn forget(&self, key: &Path, refused: &Slot) {
        let mut slots = lock(&self.0);
        if slots
            .get(key)
            .is_some_and(|slot| Arc::ptr_eq(slot, refused))
        {
            slots.remove(key);
        }
    }
}
