//! Tells a mount that hangs from one that is slow.
//!
//! A call shows no progress until it returns, and BlobFuse moves a whole file in one open or close.
//! So there are two limits. The mount as a whole must answer something within the timeout, if only
//! a probe. And while it does, a call has the timeout plus the time that a slow link needs for all
//! the bytes that are on their way.
//!
//! Time is counted in slices of waiting rather than by a clock, so it stands still while the
//! process is stopped.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use shardpack_runtime::interrupt::{self, SLICE};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, PerProcess, Pool, ReadWatch, Result};

use super::helper::{self, Pending};

const MIN_BYTES_PER_SECOND: f64 = 1e6;
/// What a request costs beside its bytes, so that a driver which serves many one by one has the
/// time to.
const REQUEST_BYTES: u64 = 50_000;
/// How many timeouts a call gets whose size is not known.
const UNSIZED_TIMEOUTS: u32 = 10;
/// How long a wait may last that Ctrl-C does not end, or that comes after it.
const GRACE: Duration = Duration::from_secs(1);

/// What a call asks of the mount.
#[derive(Clone, Copy)]
pub(super) enum Load {
    /// It changes nothing, and may move this many bytes.
    Read(u64),
    /// A listing, or a whole file of any size.
    Unsized,
    /// It is given a moment to end before an interruption counts, so that whoever tidies up finds
    /// its result.
    Change(u64),
}

/// Makes the calls of one store. Clones share what they know of its mount.
#[derive(Clone)]
pub(crate) struct Watchdog {
    timeout: Duration,
    /// A cheap call that no cache answers.
    probe: Arc<dyn Fn() + Send + Sync>,
    activity: Arc<PerProcess<Activity>>,
}

struct Activity {
    /// How many calls have returned.
    answers: AtomicU64,
    /// What that count was when the mount was found to be silent, and when a close was last left
    /// behind.
    silent_at: AtomicU64,
    slow_close_at: AtomicU64,
    bytes_in_flight: AtomicU64,
    is_probing: AtomicBool,
    late_closes: Pool,
}

impl Activity {
    fn new() -> Self {
        Self {
            answers: AtomicU64::new(0),
            silent_at: AtomicU64::new(u64::MAX),
            slow_close_at: AtomicU64::new(u64::MAX),
            bytes_in_flight: AtomicU64::new(0),
            is_probing: AtomicBool::new(false),
            late_closes: Pool::new(1),
        }
    }

    fn has_answered_since(&self, mark: &AtomicU64) -> bool {
        self.answers.load(Relaxed) != mark.load(Relaxed)
    }

    /// Whether nothing has returned since the mount was found silent or a close was left behind.
    fn is_stalled(&self) -> bool {
        !self.has_answered_since(&self.silent_at) || !self.has_answered_since(&self.slow_close_at)
    }
}

impl Watchdog {
    pub(crate) fn new(timeout: Duration, probe: impl Fn() + Send + Sync + 'static) -> Self {
        Self {
            timeout,
            probe: Arc::new(probe),
            activity: Arc::default(),
        }
    }

    fn activity(&self) -> &Activity {
        self.activity.get_or(Activity::new)
    }

    /// Makes a call on a helper. After a timeout or an interruption the call goes on, and may still
    /// take effect.
    pub(super) fn run<T: Send + 'static>(
        &self,
        load: Load,
        call: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if self.is_still_silent() {
            // It may hold a file.
            self.close(call);
            return Err(silent_mount());
        }
        let bytes = match load {
            Load::Read(bytes) | Load::Change(bytes) => bytes.saturating_add(REQUEST_BYTES),
            Load::Unsized => REQUEST_BYTES,
        };
        let pending = helper::start(self.counted(bytes, call));
        self.wait(load, pending)?
    }

    /// Makes a read on this thread, while whoever waits for its job keeps watch. `name` names the
    /// file.
    pub(super) fn read_watched<T>(
        &self,
        watch: &ReadWatch,
        bytes: u64,
        name: impl Fn() -> String + Send + 'static,
        read: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if self.is_still_silent() {
            return Err(silent_mount());
        }
        let mut timer = Timer::new(self.clone(), Load::Read(bytes));
        let check = Box::new(move || timer.count_slice().map_err(|error| error.at(name())));
        let read = self.counted(bytes.saturating_add(REQUEST_BYTES), read);
        watch.read(check, read)
    }

    /// As [`Self::run`], but leaves no thread behind, since the path may turn out to be on a disk.
    pub(crate) fn run_first<T: Send + 'static>(
        &self,
        call: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        self.wait(Load::Read(0), helper::start_once(call))
    }

    /// Drops an open file, which cannot fail or be interrupted, and so waits only for a moment.
    pub(super) fn close(&self, file: impl Send + 'static) {
        let activity = self.activity();
        if activity.is_stalled() {
            // The pool drops an abandoned job on its own thread, and the file with it.
            drop(activity.late_closes.spawn(move || {
                drop(file);
                Ok(())
            }));
            return;
        }
        let mut closing = helper::start(move || drop(file));
        if closing.wait_for(GRACE).is_none() {
            let answers = activity.answers.load(Relaxed);
            activity.slow_close_at.store(answers, Relaxed);
        }
    }

    /// Once a mount has been found silent, no call waits out the timeout again until it has
    /// answered.
    fn is_still_silent(&self) -> bool {
        let activity = self.activity();
        if activity.has_answered_since(&activity.silent_at) {
            return false;
        }
        // It may have come back just now.
        std::thread::sleep(SLICE);
        !activity.has_answered_since(&activity.silent_at)
    }

    /// The call, which counts as in flight while it runs and as an answer when it returns.
    fn counted<T, F: FnOnce() -> T>(&self, bytes: u64, call: F) -> impl FnOnce() -> T + use<T, F> {
        let shared = Arc::clone(&self.activity);
        move || {
            let activity = shared.get_or(Activity::new);
            activity.bytes_in_flight.fetch_add(bytes, Relaxed);
            let result = call();
            activity.bytes_in_flight.fetch_sub(bytes, Relaxed);
            activity.answers.fetch_add(1, Relaxed);
            result
        }
    }

    fn wait<T: Send + 'static>(&self, load: Load, mut pending: Pending<T>) -> Result<T> {
        if let Some(result) = pending.wait_for(SLICE) {
            return Ok(result);
        }
        let mut timer = Timer::new(self.clone(), load);
        loop {
            timer.count_slice()?;
            if timer.waited >= GRACE || !matches!(load, Load::Change(_)) {
                interrupt::check()?;
            }
            if let Some(result) = pending.wait_for(SLICE) {
                return Ok(result);
            }
        }
    }

    fn limit(&self, load: Load, bytes_in_flight: u64) -> Duration {
        let timeouts = match load {
            Load::Unsized => UNSIZED_TIMEOUTS,
            Load::Read(_) | Load::Change(_) => 1,
        };
        let transfer = Duration::from_secs_f64(bytes_in_flight as f64 / MIN_BYTES_PER_SECOND);
        self.timeout * timeouts + transfer
    }

    fn start_probe(&self) {
        if self.activity().is_probing.swap(true, Relaxed) {
            return;
        }
        let watchdog = self.clone();
        let probe = move || {
            (watchdog.probe)();
            watchdog.activity().is_probing.store(false, Relaxed);
        };
        drop(helper::start(self.counted(0, probe)));
    }
}

/// How long one call has been waited for, and how long the mount has been silent meanwhile.
struct Timer {
    watchdog: Watchdog,
    load: Load,
    answers: u64,
    waited: Duration,
    silence: Duration,
    peak_bytes: u64,
    is_unwinding: bool,
}

impl Timer {
    fn new(watchdog: Watchdog, load: Load) -> Self {
        let answers = watchdog.activity().answers.load(Relaxed);
        Self {
            watchdog,
            load,
            answers,
            waited: Duration::ZERO,
            silence: Duration::ZERO,
            peak_bytes: 0,
            is_unwinding: false,
        }
    }

    /// Fails once the call is past either limit.
    fn count_slice(&mut self) -> Result<()> {
        let watchdog = &self.watchdog;
        let activity = watchdog.activity();
        if self.waited.is_zero() {
            // What tidies up after Ctrl-C must not hold the program for a whole timeout.
            self.is_unwinding = interrupt::is_unwinding();
        }
        let max_silence = if self.is_unwinding {
            watchdog.timeout.min(GRACE)
        } else {
            watchdog.timeout
        };
        let answers = activity.answers.load(Relaxed);
        if answers == self.answers {
            self.silence += SLICE;
        } else {
            self.silence = Duration::ZERO;
            self.answers = answers;
        }
        if self.silence >= max_silence {
            activity.silent_at.store(self.answers, Relaxed);
            return Err(silent_mount());
        }
        if self.silence >= max_silence / 4 {
            watchdog.start_probe();
        }
        self.waited += SLICE;
        self.peak_bytes = self.peak_bytes.max(activity.bytes_in_flight.load(Relaxed));
        // While it is open whether the mount answers at all, the first limit is left to decide.
        if self.silence.is_zero() && self.waited >= watchdog.limit(self.load, self.peak_bytes) {
            let cause = format!("the mount has left a request open for {:.0?}", self.waited);
            return Err(timed_out(&cause));
        }
        Ok(())
    }
}

fn silent_mount() -> Error {
    timed_out("the mount has stopped answering")
}

fn timed_out(cause: &str) -> Error {
    Error::new(ErrorKind::Storage, cause).remedy(
        "check the mount and its server, or if it is only slow raise the storage option \
         read_timeout",
    )
}

#[cfg(test)]
mod tests {
    use std::sync::{RwLock, mpsc};
    use std::thread;

    use super::*;

    const TIMEOUT: Duration = Duration::from_millis(500);

    #[test]
    fn a_large_transfer_may_outlast_the_timeout_but_a_small_call_may_not() {
        let watchdog = Watchdog::new(TIMEOUT, || ());
        let transfer = || {
            thread::sleep(2 * TIMEOUT);
            Ok(())
        };
        watchdog.run(Load::Read(100_000_000), transfer).unwrap();
        let (_release, released) = mpsc::channel::<()>();
        let error = watchdog
            .run(Load::Read(0), move || released.recv().map_err(Error::data))
            .unwrap_err();
        let start = "the mount has left a request open";
        assert!(error.message().starts_with(start), "{error}");
        watchdog.run(Load::Read(0), || Ok(())).unwrap();
    }

    #[test]
    fn a_silent_mount_fails_any_call_and_is_asked_nothing_more_until_it_answers() {
        static MOUNT: RwLock<()> = RwLock::new(());
        let ask = || MOUNT.read().map(drop).map_err(Error::data);
        let watchdog = Watchdog::new(TIMEOUT, move || drop(ask()));
        let outage = MOUNT.write().unwrap();
        let error = watchdog.run(Load::Read(1 << 40), ask).unwrap_err();
        let start = "the mount has stopped answering";
        assert!(error.message().starts_with(start), "{error}");
        assert!(watchdog.run(Load::Read(0), || Ok(())).is_err());
        drop(outage);
        assert!((0..100).any(|_| watchdog.run(Load::Read(0), ask).is_ok()));
    }
}
