//! What the hub's API says of a dataset: the commit that a revision stands for, and its files.

use std::sync::Arc;

use futures_util::TryStreamExt;
use http::header::LINK;
use http::{HeaderMap, Method};
use reqwest::Url;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use shardpack_runtime::{Error, ErrorExt};
use tokio::sync::Mutex;

use super::connection::Connection;
use crate::cloud::failure::AttemptError;
use crate::errors::storage_error;

/// A page has a thousand entries, but a mirror may answer with all of a dataset's files.
const MAX_REPLY_BYTES: usize = 256 << 20;

pub(crate) struct Api {
    connection: Arc<Connection>,
    /// Held by the one request that asks for the commit.
    pinning: Mutex<()>,
}

pub(crate) struct TreePage {
    pub(crate) entries: Vec<TreeEntry>,
    pub(crate) next: Option<Url>,
}

/// Its path counts from the top of the dataset.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(crate) enum TreeEntry {
    File {
        path: String,
        size: u64,
        /// A hash that changes with the content.
        oid: String,
    },
    Directory {
        path: String,
    },
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Revision {
    sha: String,
}

impl Api {
    pub(super) fn new(connection: &Arc<Connection>) -> Self {
        Self {
            connection: Arc::clone(connection),
            pinning: Mutex::new(()),
        }
    }

    /// The commit that every request names. The first call decides it.
    pub(super) async fn commit(&self) -> Result<&str, AttemptError> {
        let config = &self.connection.config;
        if let Some(pinned) = config.pinned() {
            return Ok(&pinned.commit);
        }
        let _turn = self.pinning.lock().await;
        if let Some(pinned) = config.pinned() {
            return Ok(&pinned.commit);
        }
        let mut url = self.url(&["revision", &config.url.revision]);
        // Without this the reply names every file.
        url.set_query(Some("expand=sha"));
        let (revision, _) = self.get::<Revision>(url).await?;
        let pinned = config.pin(&revision.sha).ok_or_else(not_the_hubs_reply)?;
        Ok(&pinned.commit)
    }

    /// A page of what lies in a folder: the first, or the one that an earlier page leads to.
    pub(crate) async fn list(
        &self,
        folder: &str,
        is_recursive: bool,
        page: Option<Url>,
    ) -> Result<TreePage, AttemptError> {
        let mut parts = vec!["tree", self.commit().await?];
        if !folder.is_empty() {
            parts.push(folder);
        }
        let mut first = self.url(&parts);
        first.set_query(Some(&format!("recursive={is_recursive}")));
        let url = page.unwrap_or(first);
        let (entries, headers) = self.get(url.clone()).await?;
        let next = match next_link(&headers) {
            Some(link) => Some(url.join(link).map_err(|_| not_the_hubs_reply())?),
            None => None,
        };
        Ok(TreePage { entries, next })
    }

    fn url(&self, parts: &[&str]) -> Url {
        self.connection.url(&["api", "datasets"], parts)
    }

    async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<(T, HeaderMap), AttemptError> {
        let reply = self.connection.send(Method::GET, url, None).await?;
        let (head, body) = reply.into_parts();
        if !head.status.is_success() {
            return Err(AttemptError::Traced);
        }
        let mut body = body.bytes_stream();
        let mut content = Vec::new();
        while let Some(piece) = body.try_next().await? {
            if content.len() + piece.len() > MAX_REPLY_BYTES {
                return Err(not_the_hubs_reply().into());
            }
            content.extend_from_slice(&piece);
        }
        let value = serde_json::from_slice(&content).map_err(|_| not_the_hubs_reply())?;
        Ok((value, head.headers))
    }
}

/// The URL in `Link: <URL>; rel="next"`.
fn next_link(headers: &HeaderMap) -> Option<&str> {
    for value in headers.get_all(LINK) {
        for link in value.to_str().unwrap_or_default().split('<') {
            if let Some((url, parameters)) = link.split_once('>')
                && parameters.replace('"', "").contains("rel=next")
            {
                return Some(url);
            }
        }
    }
    None
}

fn not_the_hubs_reply() -> Error {
    storage_error("the server does not answer as the Hugging Face Hub does")
        .remedy("check HF_ENDPOINT, and any proxy on the way")
}
