//! Claims say that a job is unfinished, so that another is refused and an overtaken run stops
//! early.
//!
//! No claim is a lock: a run that resumes the job, or overwrites it, removes the claim and goes on.
//! Nor does the dataset's safety rest on them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use shardpack_runtime::Result;

use super::errors::{changed, overtaken};
use super::state::State;
use super::work::{Work, WorkFile};

/// How often runs that begin at the same moment try to settle which of them goes on.
const MAX_ATTEMPTS: usize = 10;

/// What tells a run that resumes a job from one that begins another.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Job {
    /// What it does and with which options, such as `a pack with {…}`.
    pub(crate) work: String,
    /// Where its input lies.
    pub(crate) input: String,
    /// A hash of the input's names and sizes. A job that is pre-empted may come back with its input
    /// mounted at another path.
    pub(crate) outline: u64,
    /// A hash of all that is known of the input without reading it.
    pub(crate) state: u64,
}

impl Job {
    pub(crate) fn resumes(&self, earlier: &Self) -> bool {
        self.work == earlier.work
            && (self.input == earlier.input || self.outline == earlier.outline)
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Claim {
    #[serde(skip)]
    pub(crate) run: String,
    /// `None` if it keeps no other job away.
    pub(crate) job: Option<Job>,
    /// The splits that the job writes.
    pub(crate) splits: BTreeSet<String>,
}

impl Claim {
    /// The claims of unfinished runs. There are several only if a run died as it began.
    pub(super) fn read_all(state: &State) -> Result<Vec<Self>> {
        let mut claims = Vec::new();
        for name in state.open_claims() {
            if let WorkFile::Claim { run } = WorkFile::of(name) {
                let claim = state.work.read_published(name)?.unwrap_or_default();
                claims.push(Self {
                    run: run.into(),
                    ..claim
                });
            }
        }
        Ok(claims)
    }

    pub(super) fn name(&self) -> String {
        format!("claim.{}", self.run)
    }

    /// Stores this claim in place of those that were `seen`, and returns what is there now.
    ///
    /// Fails with `AlreadyExists` if another run has begun or committed since.
    pub(super) fn replace(&self, seen: &State) -> Result<State> {
        let work = &seen.work;
        let own = self.name();
        let known = seen.open_claims();
        let check_alone = |now: &State| {
            if now.fingerprint() != seen.fingerprint() {
                return Err(changed(&work.store));
            }
            let is_new = |name: &&str| *name != own && !known.contains(name);
            if now.open_claims().iter().any(is_new) {
                return Err(overtaken(&work.store));
            }
            Ok(())
        };
        for _ in 0..MAX_ATTEMPTS {
            work.publish(&own, self)?;
            let now = seen.refreshed()?;
            if check_alone(&now).is_ok() {
                for name in &known {
                    work.remove(name)?;
                }
                work.sync()?;
                return Ok(now);
            }
            // Two runs may each have seen the other. The later to look again finds the place free.
            self.withdraw(work)?;
            check_alone(&now.refreshed()?)?;
        }
        Err(overtaken(&work.store))
    }

    pub(super) fn withdraw(&self, work: &Work) -> Result<()> {
        work.remove(&self.name())?;
        work.remove_if_empty()
    }

    /// Fails if another run has taken over.
    pub(super) fn check_held(&self, work: &Work) -> Result<()> {
        if work.exists(&self.name())? {
            Ok(())
        } else {
            Err(overtaken(&work.store))
        }
    }
}
