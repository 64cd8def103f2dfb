//! Lets a pool's thread make a read that may hang, while whoever waits for the job keeps watch.
//!
//! That saves the two thread switches of a helper, which cost more than a small read from the page
//! cache. A job that hangs is given up, and its thread is lost to the pool until the read returns.

use std::cell::RefCell;
use std::sync::{Arc, Mutex};

use crate::{Result, lock};

/// It is called after each slice of waiting, and fails once the read has taken too long.
pub type TimeoutCheck = Box<dyn FnMut() -> Result<()> + Send>;

thread_local! {
    static CURRENT: RefCell<Option<Arc<ReadWatch>>> = const { RefCell::new(None) };
}

/// Runs reads whose end other threads wait for. They go to a helper, so that even a job that hangs
/// ends them.
pub fn with_helper<T>(reads: impl FnOnce() -> T) -> T {
    let watch = CURRENT.take();
    let result = reads();
    CURRENT.set(watch);
    result
}

/// Where a job says that it is in a read.
#[derive(Default)]
pub struct ReadWatch(Mutex<State>);

#[derive(Default)]
enum State {
    #[default]
    Working,
    Reading(TimeoutCheck),
    /// Nobody keeps watch any longer.
    GivenUp {
        was_reading: bool,
    },
}

impl ReadWatch {
    /// That of the job which runs on this thread, if someone keeps watch over it.
    pub fn current() -> Option<Arc<Self>> {
        CURRENT.with_borrow(|watch| watch.clone().filter(|watch| !watch.is_given_up()))
    }

    /// Runs a job under this watch, and says whether its thread was given up meanwhile.
    pub(crate) fn run(self: &Arc<Self>, job: impl FnOnce()) -> bool {
        CURRENT.set(Some(Arc::clone(self)));
        job();
        CURRENT.set(None);
        matches!(*lock(&self.0), State::GivenUp { was_reading: true })
    }

    /// Makes a read, during which whoever waits for the job calls `check`.
    pub fn read<T>(&self, check: TimeoutCheck, read: impl FnOnce() -> T) -> T {
        let replace = |next| {
            let mut state = lock(&self.0);
            if !matches!(*state, State::GivenUp { .. }) {
                *state = next;
            }
        };
        replace(State::Reading(check));
        let result = read();
        replace(State::Working);
        result
    }

    /// Fails if the job is in a read that has taken too long.
    pub(crate) fn check(&self) -> Result<()> {
        match &mut *lock(&self.0) {
            State::Reading(check) => check(),
            _ => Ok(()),
        }
    }

    /// Ends the watch, so that any later read of the job goes to a helper.
    /// Says once whether the job is in a read, from which its thread may never come back.
    pub(crate) fn give_up(&self) -> bool {
        let mut state = lock(&self.0);
        let was_reading = match *state {
            State::GivenUp { .. } => return false,
            State::Reading(_) => true,
            State::Working => false,
        };
        *state = State::GivenUp { was_reading };
        was_reading
    }

    fn is_given_up(&self) -> bool {
        matches!(*lock(&self.0), State::GivenUp { .. })
    }
}
