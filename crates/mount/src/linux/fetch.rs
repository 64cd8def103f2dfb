//! One file's bytes on their way from storage, and the requests that wait for them.
//!
//! A request waits as a callback and not as a thread, so slow storage holds up no other request.

use std::sync::{Arc, Mutex};

use shardpack_runtime::{Error, ErrorExt, ErrorKind, Pool, Result, Task, lock};

/// All of a file, checked.
pub(super) type Fetched = Result<Arc<Vec<u8>>>;

type Waiter = Box<dyn FnOnce(&Fetched) + Send>;

/// Dropping it abandons the read.
pub(super) struct Fetch {
    state: Arc<Mutex<State>>,
    _task: Task<()>,
}

#[derive(Default)]
struct State {
    has_started: bool,
    waiters: Vec<Waiter>,
    fetched: Option<Fetched>,
}

/// The job's side. If that is dropped with no result, as by a panic, the waiters get an error.
struct Delivery {
    state: Arc<Mutex<State>>,
    fetched: Option<Fetched>,
}

impl Fetch {
    pub(super) fn start(
        pool: &Pool,
        read: impl FnOnce() -> Result<Vec<u8>> + Send + 'static,
    ) -> Self {
        let state = Arc::<Mutex<State>>::default();
        let delivery = Delivery {
            state: Arc::clone(&state),
            fetched: None,
        };
        let task = pool.spawn(move || {
            delivery.run(read);
            Ok(())
        });
        Self { state, _task: task }
    }

    /// Whether it has the bytes, or is reading them.
    pub(super) fn is_promising(&self) -> bool {
        let state = lock(&self.state);
        state.has_started && !matches!(state.fetched, Some(Err(_)))
    }

    /// Calls `waiter` once the read has ended, which may be at once.
    pub(super) fn then(&self, waiter: impl FnOnce(&Fetched) + Send + 'static) {
        let mut state = lock(&self.state);
        match state.fetched.clone() {
            Some(fetched) => {
                drop(state);
                waiter(&fetched);
            }
            None => state.waiters.push(Box::new(waiter)),
        }
    }
}

impl Delivery {
    fn run(mut self, read: impl FnOnce() -> Result<Vec<u8>>) {
        lock(&self.state).has_started = true;
        self.fetched = Some(read().map(Arc::new));
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        let given_up = || Err(Error::new(ErrorKind::Interrupted, "the read was given up"));
        let fetched = self.fetched.take().unwrap_or_else(given_up);
        let mut state = lock(&self.state);
        state.fetched = Some(fetched.clone());
        let waiters = std::mem::take(&mut state.waiters);
        drop(state);
        for waiter in waiters {
            waiter(&fetched);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    fn wait(fetch: &Fetch) -> Fetched {
        let (tell, told) = mpsc::channel();
        fetch.then(move |fetched| tell.send(fetched.clone()).unwrap());
        told.recv().unwrap()
    }

    #[test]
    fn early_and_late_waiters_get_the_bytes() {
        let (release, released) = mpsc::channel();
        let fetch = Fetch::start(&Pool::new(1), move || released.recv().map_err(Error::data));
        let (tell, told) = mpsc::channel();
        fetch.then(move |fetched| tell.send(fetched.clone()).unwrap());
        release.send(vec![7]).unwrap();
        assert_eq!(*told.recv().unwrap().unwrap(), [7]);
        assert_eq!(*wait(&fetch).unwrap(), [7]);
        assert!(fetch.is_promising());
    }

    #[test]
    fn a_read_that_panics_leaves_nobody_waiting() {
        let fetch = Fetch::start(&Pool::new(1), || panic!("on purpose"));
        assert!(wait(&fetch).is_err());
        assert!(!fetch.is_promising());
    }
}
