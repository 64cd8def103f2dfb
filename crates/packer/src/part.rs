//! Names one of the parts that a plan is built in.

use std::fmt;
use std::str::FromStr;

use shardpack_runtime::{Error, ErrorExt, Result};

/// One of several parts, written `I/N` with I from 0. It has every N-th shard, from the I-th on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Part {
    pub(crate) number: usize,
    pub(crate) count: usize,
}

impl Part {
    /// The part with this number, from 0, among `count`.
    ///
    /// # Errors
    ///
    /// [`Usage`](crate::ErrorKind::Usage) unless `number` is below `count`.
    pub fn new(number: usize, count: usize) -> Result<Self> {
        let part = Self { number, count };
        if number < count {
            Ok(part)
        } else {
            Err(not_a_part(&part.to_string()))
        }
    }
}

impl FromStr for Part {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (number, count) = text.split_once('/').ok_or_else(|| not_a_part(text))?;
        let parse = |digits: &str| digits.trim().parse().map_err(|_| not_a_part(text));
        Self::new(parse(number)?, parse(count)?)
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}

fn not_a_part(text: &str) -> Error {
    Error::usage(format!("{text:?} is not a part"))
        .remedy("write I/N with I from 0 to N - 1, such as 0/4")
}
