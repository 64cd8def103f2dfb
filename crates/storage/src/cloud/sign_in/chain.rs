//! The sources that a store may sign in with, and one round of asking them.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use super::http::Http;
use super::source::{Failure, Source, Token};

/// A token is renewed when half of its life is left, or this much if that is less.
const MAX_HEAD_START: Duration = Duration::from_mins(15);
/// Some services hand out the same token until it has almost expired.
const MIN_RENEWAL_PAUSE: Duration = Duration::from_millis(100);
/// A token that arrives expired may only show that this machine's clock is ahead, so the store gets
/// this long to judge it.
const BENEFIT_OF_DOUBT: Duration = Duration::from_secs(10);

pub(crate) struct Chain {
    sources: Vec<Box<dyn Source>>,
    /// If not, requests go unsigned when signing in fails, which suits a public bucket.
    pub(crate) is_required: bool,
    /// Lets a forked worker start with its parent's token. Nobody waits for this lock, since a fork
    /// may have left it held.
    newest: Mutex<Option<Arc<Grant>>>,
}

/// A token, with where it came from and when to renew it.
pub(crate) struct Grant {
    pub(crate) token: Token,
    /// The position of its source in the chain.
    pub(super) source: usize,
    pub(super) renew_at: Option<SystemTime>,
}

/// What a source said instead of giving a token.
#[derive(Clone)]
pub(crate) struct Answer {
    pub(crate) source: String,
    pub(crate) failure: Failure,
}

/// The result of asking the sources once.
pub(super) struct Round {
    pub(super) grant: Option<Arc<Grant>>,
    pub(super) answers: Vec<Answer>,
}

impl Chain {
    pub(crate) fn new(sources: Vec<Box<dyn Source>>, is_required: bool) -> Self {
        Self {
            sources,
            is_required,
            newest: Mutex::default(),
        }
    }

    pub(super) fn name_of(&self, source: usize) -> String {
        self.sources[source].name()
    }

    pub(super) fn inherited(&self) -> Option<Arc<Grant>> {
        self.newest.try_lock().ok()?.clone()
    }

    /// Asks the sources in order. After one has given a token it is the `only` one, so that a run
    /// never turns into somebody else. An expired token does not replace a live one.
    pub(super) async fn ask(
        &self,
        only: Option<usize>,
        has_live_token: bool,
        http: &Http,
    ) -> Round {
        let positions = only.map_or(0..self.sources.len(), |source| source..source + 1);
        let mut answers = Vec::new();
        for position in positions {
            let source = &self.sources[position];
            let failure = match source.fetch(http).await {
                Ok(token) if has_live_token && token.has_expired() => {
                    Failure::Transient("it gave a token that has expired".into())
                }
                Ok(token) if token.credential.is_one_line() => {
                    let grant = Some(Arc::new(Grant::new(token, position)));
                    if let Ok(mut newest) = self.newest.try_lock() {
                        newest.clone_from(&grant);
                    }
                    return Round { grant, answers };
                }
                Ok(_) => Failure::Refused("its token holds a control character".into()),
                Err(failure) => failure,
            };
            let is_absent = matches!(failure, Failure::Absent(_));
            let source = source.name();
            answers.push(Answer { source, failure });
            if !is_absent {
                break;
            }
        }
        let grant = None;
        Round { grant, answers }
    }
}

impl Grant {
    fn new(mut token: Token, source: usize) -> Self {
        let now = SystemTime::now();
        let mut renew_at = None;
        if let Some(expires) = &mut token.expires {
            let lifetime = expires.duration_since(now).unwrap_or(BENEFIT_OF_DOUBT);
            // Those who wait for it must get to use it.
            let lifetime = lifetime.max(MIN_RENEWAL_PAUSE);
            *expires = now + lifetime;
            let head_start = (lifetime / 2).min(MAX_HEAD_START);
            renew_at = Some(now + (lifetime - head_start).max(MIN_RENEWAL_PAUSE));
        }
        Self {
            token,
            source,
            renew_at,
        }
    }

    pub(super) fn has_expired(&self) -> bool {
        self.token.has_expired()
    }
}
