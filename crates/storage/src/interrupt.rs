//! Giving up on work, on Ctrl-C or because nobody wants the result any longer.
//!
//! Every wait is made in short slices with a [`check`] between them. On a program's own threads
//! that asks the hook; on worker threads it asks whether their job was abandoned.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crate::{Error, ErrorKind, Result};

/// The longest that a wait goes without a [`check`].
pub const SLICE: Duration = Duration::from_millis(50);

static HOOK: OnceLock<fn() -> bool> = OnceLock::new();

thread_local! {
    static ABANDONED: RefCell<Option<Arc<AtomicBool>>> = const { RefCell::new(None) };
}

/// Sets the function that says whether the calling thread should stop. Only the first call counts.
pub fn set_hook(should_stop: fn() -> bool) {
    let _ = HOOK.set(should_stop);
}

/// Fails with [`ErrorKind::Interrupted`] if the calling thread should stop.
pub fn check() -> Result<()> {
    let abandoned = ABANDONED.with_borrow(|flag| flag.as_ref().map(|flag| flag.load(Ordering::Relaxed)));
    if abandoned.unwrap_or_else(|| HOOK.get().is_some_and(|should_stop| should_stop())) {
        return Err(Error::new(ErrorKind::Interrupted, "interrupted"));
    }
    Ok(())
}

/// Makes the calling thread a worker that stops when the flag is set.
pub(crate) fn follow(abandoned: Arc<AtomicBool>) {
    ABANDONED.set(Some(abandoned));
}
