//! A client for one dataset on the Hugging Face Hub.
//!
//! The hub counts the requests that it gets, but not those to the file server that it redirects to.
//! So it is asked once for the commit and once for each file's link, and ranges go to that link.

mod api;
mod connection;
mod links;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::{Method, StatusCode};
use object_store::client::HttpResponse;
use object_store::path::Path;
use reqwest::Url;

use self::api::Api;
use self::connection::Connection;
use self::links::{Link, Links};
use super::config::HubConfig;
use super::failure::AttemptError;
use super::transport::{Transport, link_refused};

pub(super) use self::api::{TreeEntry, TreePage};

/// A link may have expired, and so may the one that another read has just got in its place.
const LINKS_PER_ATTEMPT: usize = 3;

pub(super) struct Hub {
    pub(super) api: Api,
    connection: Arc<Connection>,
    links: Links,
}

impl Hub {
    pub(super) fn new(config: &Arc<HubConfig>, transport: &Transport) -> Self {
        let connection = Arc::new(Connection::new(config, transport));
        Self {
            api: Api::new(&connection),
            connection,
            links: Links::default(),
        }
    }

    /// The reply to a GET or a HEAD of a file, as a web server would give it.
    pub(super) async fn request(
        &self,
        method: Method,
        key: &Path,
        range: Option<Range<u64>>,
    ) -> Result<HttpResponse, AttemptError> {
        let url = self.file_url(key).await?;
        // A whole file takes one request anyway, and a source may have millions of them.
        if method == Method::GET && range.is_none() && !self.links.has(key) {
            return self.connection.send(method, url, None).await;
        }
        let mut status = StatusCode::FORBIDDEN;
        for _ in 0..LINKS_PER_ATTEMPT {
            let slot = self.links.slot(key);
            let look_up = || Link::look_up(&self.connection, url.clone());
            let link = slot.get_or_try_init(look_up).await?;
            if let Some(bytes) = link.file_bytes
                && method == Method::HEAD
            {
                return Ok(reply_with_size(bytes));
            }
            let target = link.url.clone();
            let sending = self.connection.send(method.clone(), target, range.clone());
            let reply = sending.await?;
            status = reply.status();
            if !is_link_refused(&reply) {
                return Ok(reply);
            }
            self.links.forget(key, &slot);
        }
        Err(link_refused(&format!("the server answered {status}")).into())
    }

    async fn file_url(&self, key: &Path) -> Result<Url, AttemptError> {
        let commit = self.api.commit().await?;
        let mut parts = vec!["resolve", commit];
        parts.extend(key.as_ref().split('/'));
        Ok(self.connection.url(&["datasets"], &parts))
    }
}

/// A reply with one of the hub's codes is about the file, and a new link would get the same.
fn is_link_refused(reply: &HttpResponse) -> bool {
    let is_refusal = matches!(reply.status().as_u16(), 400 | 401 | 403 | 404 | 410);
    is_refusal && !reply.headers().contains_key("x-error-code")
}

fn reply_with_size(bytes: u64) -> HttpResponse {
    let mut reply = HttpResponse::new(Bytes::new().into());
    reply.headers_mut().insert(CONTENT_LENGTH, bytes.into());
    reply
}
