//! The `RateLimit` header, by which a server says when it takes requests again.

use std::time::Duration;

use http::{HeaderMap, StatusCode};

/// The Hugging Face Hub counts requests in windows of this length.
const MAX_SECONDS: u64 = 300;

/// How long to wait, if the reply is a refusal because a quota is used up, as in `"api";r=0;t=55`.
pub(crate) fn rate_limit_wait(status: StatusCode, headers: &HeaderMap) -> Option<Duration> {
    if status != StatusCode::TOO_MANY_REQUESTS {
        return None;
    }
    let quotas = headers.get("ratelimit")?.to_str().ok()?.split(',');
    let used_up = quotas.filter(|quota| parameter(quota, "r") == Some(0));
    let seconds = used_up.filter_map(|quota| parameter(quota, "t")).max()?;
    // The time may have been rounded down.
    Some(Duration::from_secs(seconds.min(MAX_SECONDS) + 1))
}

fn parameter(quota: &str, wanted: &str) -> Option<u64> {
    let mut pairs = quota.split(';').filter_map(|pair| pair.split_once('='));
    let (_, value) = pairs.find(|(name, _)| name.trim() == wanted)?;
    value.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(status: u16, header: &str) -> Option<u64> {
        let mut headers = HeaderMap::new();
        headers.insert("ratelimit", header.parse().unwrap());
        let wait = rate_limit_wait(StatusCode::from_u16(status).unwrap(), &headers)?;
        Some(wait.as_secs())
    }

    #[test]
    fn only_a_quota_that_is_used_up_is_waited_for_and_at_most_one_window() {
        assert_eq!(seconds(429, r#""api";r=0;t=55"#), Some(56));
        assert_eq!(seconds(429, r#""a";r=9;t=200, "b"; r=0; t=7"#), Some(8));
        assert_eq!(seconds(429, r#""api";r=0;t=86400"#), Some(301));
        assert_eq!(seconds(429, r#""api";r=3;t=55"#), None);
        assert_eq!(seconds(429, r#""api";r=0;t=soon"#), None);
        assert_eq!(seconds(200, r#""api";r=0;t=55"#), None);
    }
}
