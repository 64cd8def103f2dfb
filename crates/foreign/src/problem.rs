//! What is wrong with shards, gathered so that one run names all of it.

use std::fmt::Write;

use shardpack_runtime::{Error, ErrorExt, printable};
use shardpack_storage::{Store, StoreExt};

const MAX_NAMED: usize = 20;

/// Something that is wrong with a shard.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    /// Whether samples are lost or mixed up. If not, it is only worth knowing.
    pub is_error: bool,
    /// A stable name for its kind.
    pub code: &'static str,
    /// The shard's path.
    pub shard: String,
    /// The sample that it concerns, if any.
    pub key: Option<String>,
    /// What was found and where, and what to do about it.
    pub message: String,
}

impl Problem {
    pub(crate) fn error(code: &'static str, shard: &str, message: impl Into<String>) -> Self {
        Self {
            is_error: true,
            code,
            shard: shard.into(),
            key: None,
            message: message.into(),
        }
    }

    pub(crate) fn warning(code: &'static str, shard: &str, message: impl Into<String>) -> Self {
        Self {
            is_error: false,
            ..Self::error(code, shard, message)
        }
    }

    /// Fails, naming the first few, if any of these is an error.
    pub fn refuse_any(problems: &[Self], store: &Store, remedy: &str) -> Result<(), Error> {
        let errors: Vec<&Self> = problems.iter().filter(|problem| problem.is_error).collect();
        let mut text = String::from("the shards cannot be used as they are:");
        for Self { shard, message, .. } in errors.iter().take(MAX_NAMED) {
            let _ = write!(
                text,
                "\n  {}: {}",
                store.describe(shard),
                printable(message)
            );
        }
        if let more @ 1.. = errors.len().saturating_sub(MAX_NAMED) {
            let _ = write!(text, "\n  and {more} more");
        }
        if errors.is_empty() {
            Ok(())
        } else {
            Err(Error::data(format!("{text}\n{remedy}").trim_end()))
        }
    }
}
