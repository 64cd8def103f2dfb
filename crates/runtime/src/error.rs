//! The one error type of all that touches storage.

use std::sync::Arc;
use std::{fmt, io};

use crate::text::{nearest, printable};

/// The result of anything that touches storage.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Who or what is at fault, which decides what the caller can do about it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The data is damaged, or cannot be packed.
    Data,
    /// The arguments are wrong, or do not fit the data.
    Usage,
    /// A file or location does not exist.
    NotFound,
    /// A file that was to be created exists.
    AlreadyExists,
    /// The storage refused access.
    Denied,
    /// The storage failed.
    Storage,
    /// The caller asked to stop, as with Ctrl-C.
    Interrupted,
}

/// A failure, with the file that it concerns, its cause and, where there is one, the remedy.
#[derive(Debug, Clone)]
pub struct Error(Box<Parts>);

/// They are joined only when the error is shown: `place: cause; remedy`.
#[derive(Debug, Clone)]
struct Parts {
    kind: ErrorKind,
    place: Option<String>,
    cause: String,
    remedies: Vec<String>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// Who or what is at fault.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }
}

/// How shardpack's own crates make an [`Error`] and take it apart.
pub trait ErrorExt: Sized {
    /// An error that names no place yet.
    fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self;

    /// An error of the kind [`ErrorKind::Data`].
    fn data(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Data, cause)
    }

    /// An error of the kind [`ErrorKind::Usage`].
    fn usage(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Usage, cause)
    }

    /// Names the file or the sample, in a form that is safe to print.
    #[must_use]
    fn at(self, place: impl Into<String>) -> Self;

    /// As [`Self::at`], unless a place is named already.
    #[must_use]
    fn or_at(self, place: impl Into<String>) -> Self {
        match self.place() {
            Some(_) => self,
            None => self.at(place),
        }
    }

    /// Moves the error to a path inside a place that is still to be named, such as an archive.
    #[must_use]
    fn inside(self, path: &[u8]) -> Self;

    /// Adds what the user can do about it.
    #[must_use]
    fn remedy(self, remedy: impl fmt::Display) -> Self;

    /// Adds the known name that is most like the given one as a remedy, if any is close.
    #[must_use]
    fn suggest<'a>(self, given: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        match nearest(given, known) {
            Some(name) => self.remedy(format!("did you mean {name:?}?")),
            None => self,
        }
    }

    /// Puts the fault elsewhere: a missing shard, say, is damage and not a mistyped name.
    #[must_use]
    fn with_kind(self, kind: ErrorKind) -> Self;

    /// Keeps the error of another library that this one stands for.
    #[must_use]
    fn with_source(self, source: Arc<dyn std::error::Error + Send + Sync>) -> Self;

    /// The file or the sample that it concerns.
    fn place(&self) -> Option<&str>;

    /// What went wrong, without the place or the remedies.
    fn cause(&self) -> &str;

    /// The cause and the remedies, for a report that names the place by itself.
    fn message(&self) -> String;
}

impl ErrorExt for Error {
    fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        Self(Box::new(Parts {
            kind,
            place: None,
            cause: cause.to_string(),
            remedies: Vec::new(),
            source: None,
        }))
    }

    fn at(mut self, place: impl Into<String>) -> Self {
        self.0.place = Some(place.into());
        self
    }

    fn inside(mut self, path: &[u8]) -> Self {
        self.0.place = None;
        self.0.cause = format!("{}: {}", printable(path), self.0.cause);
        self
    }

    fn remedy(mut self, remedy: impl fmt::Display) -> Self {
        self.0.remedies.push(remedy.to_string());
        self
    }

    fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    fn with_source(mut self, source: Arc<dyn std::error::Error + Send + Sync>) -> Self {
        self.0.source = Some(source);
        self
    }

    fn place(&self) -> Option<&str> {
        self.0.place.as_deref()
    }

    fn cause(&self) -> &str {
        &self.0.cause
    }

    fn message(&self) -> String {
        let mut message = self.0.cause.clone();
        for remedy in &self.0.remedies {
            message.push_str("; ");
            message.push_str(remedy);
        }
        message
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let error = match error.downcast() {
            Ok(ours) => return ours,
            Err(error) => error,
        };
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => {
                Self::new(ErrorKind::NotFound, "it does not exist")
            }
            io::ErrorKind::AlreadyExists => {
                Self::new(ErrorKind::AlreadyExists, "it exists already")
            }
            io::ErrorKind::PermissionDenied => Self::new(ErrorKind::Denied, "permission denied"),
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Self::new(ErrorKind::Storage, error)
                    .remedy("free some space and run the command again")
            }
            _ => Self::new(ErrorKind::Storage, error),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(place) = self.place() {
            write!(f, "{place}: ")?;
        }
        f.write_str(&self.message())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.0.source.as_deref()?)
    }
}

// An error is never changed once it is shared, so a panic cannot leave its source half updated.
impl std::panic::UnwindSafe for Error {}
impl std::panic::RefUnwindSafe for Error {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_stay_apart_whatever_they_hold() {
        let error = Error::data("its key is \"a;b\"")
            .remedy("rename it")
            .at("x: y")
            .or_at("elsewhere")
            .suggest("trian", ["val", "train"]);
        assert_eq!(error.place(), Some("x: y"));
        assert_eq!(error.cause(), "its key is \"a;b\"");
        assert_eq!(
            error.to_string(),
            "x: y: its key is \"a;b\"; rename it; did you mean \"train\"?"
        );
    }
}
