//! A file that is opened when it is first needed.

use std::sync::{Arc, Condvar, Mutex};

use shardpack_runtime::{Error, ErrorKind, Result, interrupt, lock};

use crate::File;

/// Threads that want the file at once share one open. No lock is held meanwhile, so each can be
/// interrupted.
#[derive(Default)]
pub struct FileSlot {
    state: Mutex<State>,
    open_ended: Condvar,
}

#[derive(Default)]
enum State {
    #[default]
    Empty,
    Opening,
    Open(Arc<dyn File>),
    /// For the threads that waited. They would otherwise each wait out the same timeout in turn.
    Failed(Error),
}

/// Publishes how an open ended when it is dropped, even by a panic.
struct Opening<'a> {
    slot: &'a FileSlot,
    outcome: State,
}

impl FileSlot {
    /// The file, which `open` opens unless another thread has or is about to.
    #[inline]
    pub fn get_or_open(
        &self,
        open: impl FnOnce() -> Result<Arc<dyn File>>,
    ) -> Result<Arc<dyn File>> {
        let mut has_waited = false;
        loop {
            let mut state = lock(&self.state);
            match &*state {
                State::Open(file) => return Ok(Arc::clone(file)),
                State::Failed(error) if has_waited => return Err(error.clone()),
                State::Empty | State::Failed(_) => {
                    *state = State::Opening;
                    drop(state);
                    return self.fill(open);
                }
                State::Opening => {
                    drop(self.open_ended.wait_timeout(state, interrupt::SLICE));
                    interrupt::check()?;
                    has_waited = true;
                }
            }
        }
    }

    #[cold]
    fn fill(&self, open: impl FnOnce() -> Result<Arc<dyn File>>) -> Result<Arc<dyn File>> {
        let mut opening = Opening {
            slot: self,
            outcome: State::Empty,
        };
        let opened = open();
        opening.outcome = match &opened {
            Ok(file) => State::Open(Arc::clone(file)),
            // That concerns this thread alone.
            Err(error) if error.kind() == ErrorKind::Interrupted => State::Empty,
            Err(error) => State::Failed(error.clone()),
        };
        opened
    }

    /// Lets go of the file, which closes once the reads that use it have ended.
    pub fn clear(&self) {
        let mut state = lock(&self.state);
        if matches!(*state, State::Open(_)) {
            let file = std::mem::take(&mut *state);
            // Closing may wait for a mount.
            drop(state);
            drop(file);
        }
    }
}

impl Drop for Opening<'_> {
    fn drop(&mut self) {
        *lock(&self.slot.state) = std::mem::take(&mut self.outcome);
        self.slot.open_ended.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::AtomicBool;
    use std::sync::mpsc;
    use std::thread;

    use shardpack_runtime::ErrorExt;

    use super::*;

    #[test]
    fn a_thread_that_waits_for_anothers_open_can_be_interrupted() {
        let slot = &FileSlot::default();
        let (began, has_begun) = mpsc::channel();
        let (release, released) = mpsc::channel::<()>();
        thread::scope(|scope| {
            scope.spawn(move || {
                slot.get_or_open(|| {
                    began.send(()).unwrap();
                    Err(Error::data(released.recv().unwrap_err()))
                })
            });
            has_begun.recv().unwrap();
            let waiter = scope.spawn(|| {
                let abandoned = Arc::new(AtomicBool::new(true));
                let opened =
                    interrupt::with_flag(abandoned, || slot.get_or_open(|| unreachable!()));
                opened.err().map(|error| error.kind())
            });
            assert_eq!(waiter.join().unwrap(), Some(ErrorKind::Interrupted));
            drop(release);
        });
        let retried = slot.get_or_open(|| Err(Error::data("tried again")));
        assert_eq!(retried.err().unwrap().message(), "tried again");
    }
}
