//! What is done with objects. Each operation makes its requests through a session's retries.

pub(super) mod get;
pub(super) mod list;
pub(super) mod put;
pub(super) mod read;
pub(super) mod unfinished_uploads;
pub(super) mod upload;
