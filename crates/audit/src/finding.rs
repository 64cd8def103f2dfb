//! What is wrong with a dataset, one thing at a time.

use std::fmt;

use serde::Serialize;
use shardpack_runtime::printable;

/// How much a [`Finding`] matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// Data is damaged, missing or different from its source, or the user fails on this code.
    Error,
    /// The data is whole, but may not be what the user wants.
    Warning,
}

/// One thing that is wrong with a dataset.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// How much it matters.
    pub severity: Severity,
    /// A stable name for its kind, such as `checksum`.
    pub code: &'static str,
    /// The split that it concerns, if any.
    pub split: Option<String>,
    /// The shard that it concerns, if any.
    pub shard: Option<String>,
    /// The sample that it concerns, if any.
    pub key: Option<String>,
    /// What was found, and what to do about it.
    pub message: String,
    /// For a duplicate, a leak or a conflict, the sample that has the same image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other: Option<OtherSample>,
    /// How many it stands for: 1, unless it counts those that are not listed.
    #[serde(skip)]
    pub(crate) count: u64,
}

/// The second half of a [`Finding`] about a pair.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct OtherSample {
    /// Its split.
    pub split: String,
    /// Its shard.
    pub shard: Option<String>,
    /// Its key.
    pub key: String,
}

impl Finding {
    pub(crate) fn error(code: &'static str, message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            code,
            split: None,
            shard: None,
            key: None,
            message: message.into(),
            other: None,
            count: 1,
        }
    }

    pub(crate) fn warning(code: &'static str, message: impl Into<String>) -> Self {
        Self {
            severity: Severity::Warning,
            ..Self::error(code, message)
        }
    }

    pub(crate) fn in_split(self, split: &str) -> Self {
        Self {
            split: Some(split.into()),
            ..self
        }
    }

    pub(crate) fn in_shard(self, shard: &str) -> Self {
        Self {
            shard: Some(shard.into()),
            ..self
        }
    }

    pub(crate) fn of_key(self, key: String) -> Self {
        Self {
            key: Some(key),
            ..self
        }
    }
}

/// One line that is safe to print.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = match self.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
        };
        write!(f, "{severity} [{}] ", self.code)?;
        match (self.shard.as_ref().map(printable), &self.key) {
            (Some(shard), Some(key)) => write!(f, "{shard}, key {key:?}: ")?,
            (Some(shard), None) => write!(f, "{shard}: ")?,
            (None, Some(key)) => write!(f, "key {key:?}: ")?,
            (None, None) => {}
        }
        f.write_str(&printable(&self.message))
    }
}
