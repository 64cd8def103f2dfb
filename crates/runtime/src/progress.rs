//! How a long job reports on itself.

/// What a stage of a job counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unit {
    /// Files found, where the total is not known in advance.
    Files,
    /// Bytes, up to this total.
    Bytes(u64),
}

/// Hears how a long job is getting on, from any of its threads. `()` ignores it all.
pub trait Progress: Send + Sync {
    /// A stage begins, and the count starts again from zero.
    fn begin(&self, _stage: &str, _unit: Unit) {}

    /// More of the stage is done.
    fn advance(&self, _amount: u64) {}

    /// Something was found that the user should not have to wait until the end to hear.
    fn note(&self, _message: &str) {}
}

impl Progress for () {}
