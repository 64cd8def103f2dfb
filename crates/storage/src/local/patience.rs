//! Trying again what fails only for a moment.

use std::io;
use std::time::Duration;

use shardpack_runtime::{Error, ErrorExt, ErrorKind};

use super::os::{self, Fault};
use crate::backoff::Backoff;

/// The pauses add up to about five seconds.
const MAX_ATTEMPTS: u32 = 13;

/// The failures in a row of one operation.
pub(super) struct Patience {
    awaited: Fault,
    failures: u32,
    backoff: Backoff,
}

impl Patience {
    /// Waits out one kind of fault, and signals.
    pub(super) const fn with(awaited: Fault) -> Self {
        Self {
            awaited,
            failures: 0,
            backoff: Backoff::new(Duration::from_millis(5), Duration::from_secs(2)),
        }
    }

    /// Returns when it is time for the next attempt, or gives the error back if there is to be none.
    #[cold]
    pub(super) fn bear(&mut self, error: io::Error) -> io::Result<()> {
        // A signal breaks off a request to a mount, and Python's handlers do not ask for it to be restarted.
        if error.kind() == io::ErrorKind::Interrupted {
            return Ok(());
        }
        self.failures += 1;
        match self.failures {
            _ if os::fault(&error) != self.awaited => Err(error),
            1 => Ok(()),
            MAX_ATTEMPTS => {
                let advice = match self.awaited {
                    Fault::Busy => "close any program that has it open",
                    _ => "check the disk or the mount",
                };
                let remedy = format!("{MAX_ATTEMPTS} attempts failed, so {advice}");
                Err(io::Error::other(Error::from(error).remedy(remedy)))
            }
            _ => self.backoff.wait().map_err(io::Error::other),
        }
    }
}

/// Runs an operation that changes nothing. A mount reports a lost connection as an I/O error.
#[inline]
pub(super) fn ask<T>(operation: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    repeat(Fault::Passing, operation)
}

/// Runs an operation that changes a name. After an I/O error it may have happened, so that is not waited out.
pub(super) fn change<T>(operation: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    repeat(Fault::Busy, operation)
}

#[inline]
fn repeat<T>(awaited: Fault, mut operation: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let mut patience = Patience::with(awaited);
    loop {
        match operation() {
            Err(error) => patience.bear(error)?,
            done => return done,
        }
    }
}

/// A failed read as an error. NFS and gcsfuse say "stale file handle" of a file that is no longer the one opened.
pub(super) fn read_error(error: io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::StaleNetworkFileHandle => Error::new(
            ErrorKind::Storage,
            "it was replaced or removed while it was open",
        )
        .remedy("open it again"),
        _ => error.into(),
    }
}

#[cfg(all(test, unix))]
mod tests {
    use rustix::io::Errno;

    use super::*;

    fn failing(codes: &[Errno]) -> impl FnMut() -> io::Result<()> {
        let mut codes = codes.iter();
        move || codes.next().map_or(Ok(()), |&code| Err(code.into()))
    }

    #[test]
    fn a_question_is_asked_again_after_signals_and_lost_connections() {
        ask(failing(&[Errno::INTR; 100])).unwrap();
        ask(failing(&[Errno::IO, Errno::TIMEDOUT, Errno::HOSTDOWN])).unwrap();
        assert_eq!(
            ask(failing(&[Errno::IO, Errno::NOENT])).unwrap_err().kind(),
            io::ErrorKind::NotFound
        );
    }

    #[test]
    fn a_change_waits_for_a_busy_file_but_is_not_repeated_after_an_io_error() {
        change(failing(&[Errno::BUSY, Errno::INTR, Errno::BUSY])).unwrap();
        assert_eq!(
            os::fault(&change(failing(&[Errno::IO])).unwrap_err()),
            Fault::Passing
        );
    }

    #[test]
    fn the_last_failure_keeps_its_cause_and_gets_a_remedy() {
        let mut patience = Patience {
            failures: MAX_ATTEMPTS - 1,
            ..Patience::with(Fault::Passing)
        };
        let error = Error::from(patience.bear(Errno::IO.into()).unwrap_err());
        assert_eq!(error.kind(), ErrorKind::Storage);
        assert!(
            error
                .message()
                .ends_with("(os error 5); 13 attempts failed, so check the disk or the mount")
        );
    }

    #[test]
    fn a_stale_handle_is_explained() {
        assert!(
            read_error(Errno::STALE.into())
                .message()
                .starts_with("it was replaced")
        );
    }
}
