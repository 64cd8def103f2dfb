//! Notes the signals that ask a process to end, so that it can unmount first.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering};

use libc::{SIG_IGN, SIGHUP, SIGINT, SIGTERM, c_int, sighandler_t};

static HAS_COME: AtomicBool = AtomicBool::new(false);

/// While this lives, the signals do not end the process.
pub(super) struct StopSignals {
    earlier_handlers: [(c_int, sighandler_t); 3],
}

extern "C" fn note(_: c_int) {
    HAS_COME.store(true, Ordering::Relaxed);
}

/// Sets a signal's handler, and gives the one that it had.
fn set_handler(signal: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: the handler is `note`, which only touches an atomic, or one that the signal has had.
    unsafe { libc::signal(signal, handler) }
}

impl StopSignals {
    pub(super) fn catch() -> Self {
        HAS_COME.store(false, Ordering::Relaxed);
        let earlier_handlers = [SIGINT, SIGTERM, SIGHUP].map(|signal| {
            let earlier = set_handler(signal, note as *const () as sighandler_t);
            // That is how `nohup` asks for a mount that outlives its terminal.
            if signal == SIGHUP && earlier == SIG_IGN {
                set_handler(signal, SIG_IGN);
            }
            (signal, earlier)
        });
        Self { earlier_handlers }
    }

    pub(super) fn has_come(&self) -> bool {
        HAS_COME.load(Ordering::Relaxed)
    }
}

impl Drop for StopSignals {
    fn drop(&mut self) {
        for (signal, handler) in self.earlier_handlers {
            set_handler(signal, handler);
        }
    }
}
