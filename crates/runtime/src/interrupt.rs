//! Giving up on work, on Ctrl-C or because nobody wants the result any longer.
//!
//! Every wait is made in short slices with a [`check`] between them. On a program's own threads
//! that asks the hook; on worker threads it asks whether their job was abandoned.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use crate::{Error, ErrorExt, ErrorKind, PerProcess, Result, lock};

/// The longest that a wait goes without a [`check`].
pub const SLICE: Duration = Duration::from_millis(50);

/// How long after Ctrl-C the program is taken to be on its way out.
const UNWINDING_TIME: Duration = Duration::from_secs(3);

static HOOK: OnceLock<fn() -> bool> = OnceLock::new();
static LAST_STOP: PerProcess<Mutex<Option<Instant>>> = PerProcess::new();

thread_local! {
    static ABANDONED: RefCell<Option<Arc<AtomicBool>>> = const { RefCell::new(None) };
}

/// Sets the function that says whether the calling thread should stop. Only the first call counts.
pub fn set_hook(should_stop: fn() -> bool) {
    let _ = HOOK.set(should_stop);
}

/// Fails with [`ErrorKind::Interrupted`] if the calling thread should stop.
pub fn check() -> Result<()> {
    let is_abandoned = ABANDONED.with_borrow(|flag| Some(flag.as_ref()?.load(Ordering::Relaxed)));
    if is_abandoned.unwrap_or_else(ask_hook) {
        return Err(Error::new(ErrorKind::Interrupted, "interrupted"));
    }
    Ok(())
}

fn ask_hook() -> bool {
    let should_stop = HOOK.get().is_some_and(|should_stop| should_stop());
    if should_stop {
        *lock(LAST_STOP.get_or(Mutex::default)) = Some(Instant::now());
    }
    should_stop
}

/// Whether the hook has just told some thread to stop. It says so only once, and the tidying up
/// comes after that.
pub fn is_unwinding() -> bool {
    lock(LAST_STOP.get_or(Mutex::default)).is_some_and(|then| then.elapsed() < UNWINDING_TIME)
}

/// Whether the calling thread is one of ours, rather than the program's.
pub fn is_worker() -> bool {
    ABANDONED.with_borrow(Option::is_some)
}

/// Runs a job on a worker thread, whose [`check`] fails once the flag is set.
pub fn with_flag<T>(abandoned: Arc<AtomicBool>, job: impl FnOnce() -> T) -> T {
    let outer = ABANDONED.replace(Some(abandoned));
    let result = job();
    ABANDONED.set(outer);
    result
}
