//! What is wrong with shards, gathered so that one run names all of it.

use shardpack_runtime::{Error, ErrorExt, printable};
use shardpack_storage::{Store, StoreExt};

const MAX_REPORTED: usize = 20;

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

    /// Adds what the user can do about it, as an [`Error`] shows that.
    pub(crate) fn remedy(mut self, remedy: &str) -> Self {
        self.message.push_str("; ");
        self.message.push_str(remedy);
        self
    }

    pub(crate) fn with_key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Fails, naming the first few, if any of these is an error.
    pub fn refuse_any(problems: &[Self], store: &Store, remedy: &str) -> Result<(), Error> {
        let errors: Vec<&Self> = problems.iter().filter(|problem| problem.is_error).collect();
        if errors.is_empty() {
            return Ok(());
        }
        let mut lines = vec!["the shards cannot be used as they are:".to_owned()];
        for error in errors.iter().take(MAX_REPORTED) {
            let place = store.describe(&error.shard);
            lines.push(format!("  {place}: {}", printable(&error.message)));
        }
        if errors.len() > MAX_REPORTED {
            lines.push(format!("  and {} more", errors.len() - MAX_REPORTED));
        }
        // It is for the whole list, so it has a line of its own.
        lines.push(remedy.to_owned());
        Err(Error::data(lines.join("\n").trim_end()))
    }
}
