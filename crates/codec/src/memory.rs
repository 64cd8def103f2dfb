//! Asks beforehand whether there is memory for a large image, since a failed allocation aborts the process.
//!
//! The libraries that decode allocate for themselves, so each piece of work states the most that it may need. Threads
//! take turns where there is room for each one's work, but not for all at once.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use crate::Error;

/// Less than this is taken for granted, so that the usual image costs one comparison.
const MIN_CHECKED_BYTES: usize = 32 << 20;
/// What must be left over for the small allocations of all threads.
const HEADROOM_BYTES: usize = 32 << 20;
const RETRY_INTERVAL: Duration = Duration::from_millis(10);
/// A forked child inherits reservations that nobody will give back.
const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

/// What the work under way may yet allocate.
static RESERVED_BYTES: AtomicUsize = AtomicUsize::new(0);

/// Keeps other large work from counting on the same memory, until it is dropped.
#[must_use]
pub struct Reservation(usize);

/// Reserves memory for the allocations that follow. A thread must hold one reservation at a time.
///
/// # Errors
///
/// [`Error::OutOfMemory`] if the system would not grant that much.
#[inline]
pub fn reserve(bytes: usize) -> Result<Reservation, Error> {
    if bytes < MIN_CHECKED_BYTES { Ok(Reservation(0)) } else { reserve_large(bytes) }
}

#[cold]
fn reserve_large(bytes: usize) -> Result<Reservation, Error> {
    let deadline = Instant::now() + WAIT_TIMEOUT;
    loop {
        let is_last_attempt = Instant::now() >= deadline;
        let others = RESERVED_BYTES.fetch_add(bytes, Ordering::SeqCst);
        let reservation = Reservation(bytes);
        let needed = if is_last_attempt { bytes } else { bytes.saturating_add(others) };
        if can_allocate(needed.saturating_add(HEADROOM_BYTES)) {
            return Ok(reservation);
        }
        drop(reservation);
        let was_alone = others == 0 && RESERVED_BYTES.load(Ordering::SeqCst) == 0;
        if was_alone || is_last_attempt {
            return Err(Error::OutOfMemory { bytes });
        }
        std::thread::sleep(RETRY_INTERVAL);
    }
}

/// The memory is never touched, so this takes two system calls whatever its size.
fn can_allocate(bytes: usize) -> bool {
    let mut probe = Vec::<u8>::new();
    let is_granted = probe.try_reserve_exact(bytes).is_ok();
    // The compiler would otherwise drop an allocation that is not used, and assume that it succeeded.
    std::hint::black_box(&probe);
    is_granted
}

impl Drop for Reservation {
    #[inline]
    fn drop(&mut self) {
        if self.0 > 0 {
            RESERVED_BYTES.fetch_sub(self.0, Ordering::SeqCst);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_than_any_machine_has_is_refused_and_leaves_room_for_others() {
        let bytes = usize::MAX / 4;
        assert_eq!(reserve(bytes).err(), Some(Error::OutOfMemory { bytes }));
        assert!(reserve(2 * MIN_CHECKED_BYTES).is_ok());
    }
}
