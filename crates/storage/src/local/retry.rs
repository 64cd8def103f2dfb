//! Retries of system calls that fail only for a moment.

use std::io;
use std::time::Duration;

use shardpack_runtime::{Error, ErrorExt, ErrorKind};

use super::os::{self, ErrorClass};
use crate::Backoff;

/// The pauses add up to about five seconds.
const MAX_ATTEMPTS: u32 = 13;

/// The failures in a row of one operation.
pub(super) struct Retry {
    retried: ErrorClass,
    failures: u32,
    backoff: Backoff,
}

impl Retry {
    /// Retries after one class of errors, and after signals.
    pub(super) const fn on(retried: ErrorClass) -> Self {
        Self {
            retried,
            failures: 0,
            backoff: Backoff::new(Duration::from_millis(5), Duration::from_secs(2)),
        }
    }

    /// Returns when it is time for the next attempt, or gives the error back if there is to be
    /// none.
    #[cold]
    pub(super) fn wait_after(&mut self, error: io::Error) -> io::Result<()> {
        // A signal breaks off a request to a mount, and Python's handlers do not ask for it to be
        // restarted.
        if error.kind() == io::ErrorKind::Interrupted {
            return Ok(());
        }
        if os::error_class(&error) != self.retried {
            return Err(error);
        }
        self.failures += 1;
        match self.failures {
            1 => Ok(()),
            MAX_ATTEMPTS => Err(io::Error::other(self.give_up(error))),
            _ => self.backoff.wait().map_err(io::Error::other),
        }
    }

    fn give_up(&self, error: io::Error) -> Error {
        let advice = match self.retried {
            ErrorClass::Busy => "close any program that has it open",
            _ => "check the disk or the mount",
        };
        Error::from(error).remedy(format!("{MAX_ATTEMPTS} attempts failed, so {advice}"))
    }
}

/// Runs an operation that changes nothing. A mount reports a lost connection as an I/O error.
#[inline]
pub(super) fn query<T>(operation: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    repeat(ErrorClass::Transient, operation)
}

/// Runs an operation that changes a name. After an I/O error it may have happened, so that is not
/// retried.
pub(super) fn change<T>(operation: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    repeat(ErrorClass::Busy, operation)
}

#[inline]
fn repeat<T>(retried: ErrorClass, mut operation: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let mut retry = Retry::on(retried);
    loop {
        match operation() {
            Err(error) => retry.wait_after(error)?,
            done => return done,
        }
    }
}

/// A failed read as an error. NFS and gcsfuse say "stale file handle" of a file that is no longer
/// the one opened.
pub(super) fn read_error(error: io::Error) -> Error {
    if error.kind() != io::ErrorKind::StaleNetworkFileHandle {
        return error.into();
    }
    let cause = "it was replaced or removed while it was open";
    Error::new(ErrorKind::Storage, cause).remedy("open it again")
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
    fn a_query_is_retried_after_signals_and_lost_connections() {
        query(failing(&[Errno::INTR; 100])).unwrap();
        query(failing(&[Errno::IO, Errno::TIMEDOUT, Errno::HOSTDOWN])).unwrap();
        let error = query(failing(&[Errno::IO, Errno::NOENT])).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::NotFound);
    }

    #[test]
    fn a_change_waits_for_a_busy_file_but_is_not_repeated_after_an_io_error() {
        change(failing(&[Errno::BUSY, Errno::INTR, Errno::BUSY])).unwrap();
        let error = change(failing(&[Errno::IO])).unwrap_err();
        assert_eq!(os::error_class(&error), ErrorClass::Transient);
    }

    #[test]
    fn the_last_failure_keeps_its_cause_and_gets_a_remedy() {
        let mut retry = Retry::on(ErrorClass::Transient);
        retry.failures = MAX_ATTEMPTS - 1;
        let error = Error::from(retry.wait_after(Errno::IO.into()).unwrap_err());
        assert_eq!(error.kind(), ErrorKind::Storage);
        let end = "(os error 5); 13 attempts failed, so check the disk or the mount";
        assert!(error.message().ends_with(end));
    }

    #[test]
    fn a_stale_handle_is_explained() {
        let error = read_error(Errno::STALE.into());
        assert!(error.message().starts_with("it was replaced"));
    }
}
