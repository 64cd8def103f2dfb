//! One process's token for a store, which a task in the background renews before it expires.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::{Notify, watch};
use tokio::task::AbortHandle;
use tokio::time::timeout;

use super::chain::{Answer, Chain, Grant, Round};
use super::http::Http;
use super::source::Failure;
use crate::Backoff;

const RENEWAL_BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(30));
/// How long a failure stands for every request, before one of them has the sources asked again.
const TRANSIENT_FAILURE_STANDS: Duration = Duration::from_millis(100);
const FINAL_FAILURE_STANDS: Duration = Duration::from_secs(5);

pub(crate) struct TokenCache {
    shared: Arc<Shared>,
    renewal: AbortHandle,
}

struct Shared {
    chain: Arc<Chain>,
    state: watch::Sender<State>,
    /// Has the sources asked now.
    demand: Notify,
}

#[derive(Default)]
struct State {
    /// The newest token, which stays through failed renewals.
    grant: Option<Arc<Grant>>,
    /// The store has said that this token is no longer good.
    is_rejected: bool,
    /// What the sources said in the latest round.
    answers: Vec<Answer>,
    failed_at: Option<Instant>,
}

/// Why there is no token.
pub(crate) struct NoToken {
    pub(crate) answers: Vec<Answer>,
    pub(crate) is_transient: bool,
}

/// Where the token comes from, for `doctor`.
pub(crate) struct Report {
    pub(crate) in_use: Option<String>,
    pub(crate) answers: Vec<Answer>,
}

impl TokenCache {
    /// Starts signing in. It has to be called on the runtime.
    pub(crate) fn start(chain: Arc<Chain>, http: Http) -> Self {
        let state = State {
            grant: chain.inherited(),
            ..State::default()
        };
        let shared = Arc::new(Shared {
            chain,
            state: watch::Sender::new(state),
            demand: Notify::new(),
        });
        let renewal = tokio::spawn(keep_fresh(Arc::clone(&shared), http)).abort_handle();
        Self { shared, renewal }
    }

    pub(crate) fn is_required(&self) -> bool {
        self.shared.chain.is_required
    }

    /// The newest token, even if it has expired.
    pub(crate) fn newest(&self) -> Option<Arc<Grant>> {
        self.shared.state.borrow().grant.clone()
    }

    /// A live token. Only if there is none does this wait, for one round of asking.
    pub(crate) async fn token(&self) -> Result<Arc<Grant>, NoToken> {
        let mut state = self.shared.state.subscribe();
        loop {
            if let Some(known) = state.borrow_and_update().known_outcome() {
                return known;
            }
            self.shared.demand.notify_one();
            // The sender lives as long as `self`.
            let _ = state.changed().await;
            let state = state.borrow();
            if state.failed_at.is_some() {
                return Err(state.no_token());
            }
        }
    }

    /// Whether a request that this token was refused for would now be made with another.
    pub(crate) fn is_outdated(&self, used: &Arc<Grant>) -> bool {
        used.has_expired() || !self.shared.state.borrow().holds(used)
    }

    /// Has a token replaced before its time, because the store no longer takes it.
    pub(crate) fn reject(&self, used: &Arc<Grant>) {
        self.shared.state.send_if_modified(|state| {
            state.is_rejected |= state.holds(used);
            // Those who wait are woken by the end of a round alone.
            false
        });
    }

    pub(crate) async fn report(&self) -> Report {
        let grant = self.token().await.ok();
        Report {
            in_use: grant.map(|grant| self.shared.chain.name_of(grant.source)),
            answers: self.shared.state.borrow().answers.clone(),
        }
    }
}

impl Drop for TokenCache {
    fn drop(&mut self) {
        self.renewal.abort();
    }
}

impl State {
    fn holds(&self, grant: &Arc<Grant>) -> bool {
        let held = self.grant.as_ref();
        held.is_some_and(|held| Arc::ptr_eq(held, grant))
    }

    fn live_grant(&self) -> Option<&Arc<Grant>> {
        let grant = self.grant.as_ref()?;
        (!self.is_rejected && !grant.has_expired()).then_some(grant)
    }

    /// `None` if the sources have to be asked.
    fn known_outcome(&self) -> Option<Result<Arc<Grant>, NoToken>> {
        if let Some(grant) = self.live_grant() {
            return Some(Ok(Arc::clone(grant)));
        }
        let age = self.failed_at?.elapsed();
        let no_token = self.no_token();
        let stands = if no_token.is_transient {
            TRANSIENT_FAILURE_STANDS
        } else {
            FINAL_FAILURE_STANDS
        };
        (age < stands).then_some(Err(no_token))
    }

    fn no_token(&self) -> NoToken {
        let last = self.answers.last().map(|answer| &answer.failure);
        // A source that has given a token before is worth asking again, whatever it says now.
        let has_worked = self.grant.is_some();
        NoToken {
            answers: self.answers.clone(),
            is_transient: has_worked || matches!(last, Some(Failure::Transient(_))),
        }
    }

    fn note(&mut self, round: Round) {
        self.answers = round.answers;
        self.failed_at = round.grant.is_none().then(Instant::now);
        if round.grant.is_some() {
            self.grant = round.grant;
            self.is_rejected = false;
        }
    }

    /// How long until the token is renewed unasked. Without a live one, requests drive the retries.
    fn time_to_renewal(&self, backoff: &mut Backoff) -> Option<Duration> {
        let renew_at = self.live_grant()?.renew_at?;
        if self.failed_at.is_some() {
            return Some(backoff.next_pause());
        }
        *backoff = RENEWAL_BACKOFF;
        let left = renew_at.duration_since(SystemTime::now());
        Some(left.unwrap_or_default())
    }
}

async fn keep_fresh(shared: Arc<Shared>, http: Http) {
    let mut backoff = RENEWAL_BACKOFF;
    loop {
        let pause = shared.state.borrow().time_to_renewal(&mut backoff);
        let demand = shared.demand.notified();
        let is_demanded = timeout(pause.unwrap_or(Duration::MAX), demand)
            .await
            .is_ok();
        // A demand that was made during the last round has been answered by it.
        if is_demanded && shared.state.borrow().known_outcome().is_some() {
            shared.state.send_modify(|_| ());
            continue;
        }
        let source = shared.state.borrow().grant.as_ref().map(|it| it.source);
        let has_live_token = shared.state.borrow().live_grant().is_some();
        let round = shared.chain.ask(source, has_live_token, &http).await;
        shared.state.send_modify(|state| state.note(round));
    }
}
