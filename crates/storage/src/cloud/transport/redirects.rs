//! Following redirects without handing credentials to another host.
//!
//! `reqwest` drops them only for the step that changes the host, and sends them again with the
//! next.

use http::header::LOCATION;
use http::{HeaderMap, StatusCode};
use reqwest::{Client, Request, Response, Url};

pub(crate) const MAX_REDIRECTS: usize = 10;
const CREDENTIAL_HEADERS: [&str; 2] = ["authorization", "x-amz-security-token"];

/// What to do with a reply that is a redirect.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Redirects {
    Follow,
    Return,
}

/// The last reply, or `None` if there is no end to the redirects. A body that is a stream cannot be
/// sent twice, so the redirect of such a request is its reply.
pub(super) async fn execute(
    client: &Client,
    mut request: Request,
    redirects: Redirects,
) -> reqwest::Result<Option<Response>> {
    for _ in 0..=MAX_REDIRECTS {
        let copy = request.try_clone();
        let reply = client.execute(request).await?;
        let target = redirect_target(reply.url(), reply.status(), reply.headers());
        let (Redirects::Follow, Some(copy), Some(target)) = (redirects, copy, target) else {
            return Ok(Some(reply));
        };
        request = copy;
        if target.origin() != request.url().origin() {
            for name in CREDENTIAL_HEADERS {
                request.headers_mut().remove(name);
            }
        }
        *request.url_mut() = target;
    }
    Ok(None)
}

/// Where a reply to a request for `url` leads, if it is a redirect.
pub(crate) fn redirect_target(url: &Url, status: StatusCode, headers: &HeaderMap) -> Option<Url> {
    if !matches!(status.as_u16(), 301..=303 | 307 | 308) {
        return None;
    }
    let location = str::from_utf8(headers.get(LOCATION)?.as_bytes()).ok()?;
    url.join(location).ok()
}
