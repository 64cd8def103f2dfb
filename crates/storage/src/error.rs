//! The one error type of all that touches storage.

use std::sync::Arc;
use std::{fmt, io};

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
    /// The caller asked to stop; see [`crate::interrupt`].
    Interrupted,
}

/// A failure, with the file that it concerns, its cause and, where there is one, the remedy.
#[derive(Debug, Clone)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone)]
struct Details {
    kind: ErrorKind,
    file: Option<String>,
    cause: String,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Error {
    /// An error that names no file yet.
    #[doc(hidden)]
    pub fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        Self(Box::new(Details {
            kind,
            file: None,
            cause: cause.to_string(),
            source: None,
        }))
    }

    /// An error of the kind [`ErrorKind::Data`].
    #[doc(hidden)]
    pub fn data(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Data, cause)
    }

    /// An error of the kind [`ErrorKind::Usage`].
    #[doc(hidden)]
    pub fn usage(cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Usage, cause)
    }

    /// What went wrong in a library that parses a [`crate::Stream`]: the stream's own failure, or else
    /// damage to the kind of file that is named.
    #[doc(hidden)]
    pub fn of_parser(error: io::Error, kind_of_file: &str) -> Self {
        error.downcast().unwrap_or_else(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::data(format!("the {kind_of_file} is cut short")),
            _ => Self::data(format!(
                "the {kind_of_file} is damaged: {}",
                crate::printable(error.to_string())
            )),
        })
    }

    /// Names the file, in a form that is safe to print.
    #[doc(hidden)]
    #[must_use]
    pub fn at(mut self, file: impl Into<String>) -> Self {
        self.0.file = Some(file.into());
        self
    }

    /// Names the file, unless one is named already.
    #[doc(hidden)]
    #[must_use]
    pub fn or_at(self, file: impl Into<String>) -> Self {
        if self.0.file.is_some() {
            self
        } else {
            self.at(file)
        }
    }

    /// Puts the fault elsewhere: a missing shard, say, is damage and not a mistyped name.
    #[doc(hidden)]
    #[must_use]
    pub fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.0.kind = kind;
        self
    }

    /// Keeps the error of another library that this one stands for.
    #[doc(hidden)]
    #[must_use]
    pub fn with_source(mut self, source: Arc<dyn std::error::Error + Send + Sync>) -> Self {
        self.0.source = Some(source);
        self
    }

    /// The file or the sample that it concerns.
    #[doc(hidden)]
    pub fn place(&self) -> Option<&str> {
        self.0.file.as_deref()
    }

    /// Adds what the user can do about it.
    #[doc(hidden)]
    #[must_use]
    pub fn remedy(mut self, remedy: impl fmt::Display) -> Self {
        self.0.cause = format!("{}; {remedy}", self.0.cause);
        self
    }

    /// Adds the known name that is most like the given one as the remedy, if any is close.
    #[doc(hidden)]
    #[must_use]
    pub fn suggest<'a>(self, given: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        match crate::nearest(given, known) {
            Some(name) => self.remedy(format!("did you mean {name:?}?")),
            None => self,
        }
    }

    /// Who or what is at fault.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The message without the file's name.
    #[doc(hidden)]
    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    pub(crate) fn wrong_size(expected: u64, found: u64) -> Self {
        Self::data(format!(
            "it has {found} bytes where {expected} were expected"
        ))
    }

    pub(crate) fn changed_meanwhile() -> Self {
        Self::new(
            ErrorKind::AlreadyExists,
            "another program changed it meanwhile",
        )
        .remedy("run the command again")
    }

    pub(crate) fn too_large(found: u64, most: u64) -> Self {
        Self::data(format!(
            "it has {found} bytes, more than the limit of {most}"
        ))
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
        match &self.0.file {
            Some(file) => write!(f, "{file}: {}", self.0.cause),
            None => f.write_str(&self.0.cause),
        }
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
