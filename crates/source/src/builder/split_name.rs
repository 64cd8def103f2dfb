//! The name of a split, as all its samples share it.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::rc::Rc;

/// It takes one word in each sample, where `Rc<str>` would take two.
#[derive(Debug, Clone, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SplitName(Rc<String>);

impl From<&str> for SplitName {
    fn from(name: &str) -> Self {
        Self(Rc::new(name.into()))
    }
}

impl Deref for SplitName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for SplitName {
    fn borrow(&self) -> &str {
        self
    }
}

impl fmt::Display for SplitName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
