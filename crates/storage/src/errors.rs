//! The failures that several back ends share, so that each words them alike.

use std::{fmt, io};

use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result, printable};

/// What rustls calls a certificate that no trusted authority has signed, and the remedy.
#[cfg(feature = "cloud")]
pub(crate) const UNKNOWN_ISSUER: &str = "UnknownIssuer";
#[cfg(feature = "cloud")]
pub(crate) const HOW_TO_TRUST: &str =
    "set REQUESTS_CA_BUNDLE to a PEM file with the server's certificate, or that of its authority";

/// What went wrong in a library that parses a [`crate::Stream`]: the stream's own failure, or else
/// damage to the kind of file that is named.
pub fn parser_error(error: io::Error, kind_of_file: &str) -> Error {
    let error = match error.downcast() {
        Ok(of_the_stream) => return of_the_stream,
        Err(error) => error,
    };
    if error.kind() == io::ErrorKind::UnexpectedEof {
        return Error::data(format!("the {kind_of_file} is cut short"));
    }
    let reason = printable(error.to_string());
    Error::data(format!("the {kind_of_file} is damaged: {reason}"))
}

/// `None` in place of [`ErrorKind::NotFound`].
pub(crate) fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// A failure of the storage itself.
#[cfg(feature = "cloud")]
pub(crate) fn storage_error(cause: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Storage, cause)
}

/// The source of the errors that [`is_upload_conflict`] knows.
#[derive(Debug)]
struct UploadConflict;

impl fmt::Display for UploadConflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the store gave up the upload, because another request changed the object")
    }
}

impl std::error::Error for UploadConflict {}

#[cfg(feature = "cloud")]
pub(crate) fn upload_conflict() -> Error {
    storage_error(UploadConflict)
        .with_source(std::sync::Arc::new(UploadConflict))
        .remedy("run the command again")
}

/// Whether a [`crate::Sink`] failed in a way that writing the whole file again may mend.
pub fn is_upload_conflict(error: &Error) -> bool {
    std::error::Error::source(error).is_some_and(|source| source.is::<UploadConflict>())
}

pub(crate) fn wrong_size(expected: u64, found: u64) -> Error {
    Error::data(format!(
        "it has {found} bytes where {expected} were expected"
    ))
}

pub(crate) fn changed_meanwhile() -> Error {
    Error::new(
        ErrorKind::AlreadyExists,
        "another program changed it meanwhile",
    )
    .remedy("run the command again")
}

pub(crate) fn too_large(found: u64, max_bytes: u64) -> Error {
    Error::data(format!(
        "it has {found} bytes, more than the limit of {max_bytes}"
    ))
}

/// The last of an error's sources, which alone says what happened.
#[cfg(feature = "cloud")]
pub(crate) fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
