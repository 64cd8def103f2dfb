//! The settings that a caller gives a store.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use shardpack_runtime::{Error, ErrorExt, Result};

/// From a millisecond to about three years.
const SANE_SECONDS: Range<f64> = 0.001..1e8;

/// Settings for an object store, by `object_store`'s configuration keys. A mount takes only
/// `read_timeout`, and a disk none.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct StorageOptions(BTreeMap<String, String>);

impl StorageOptions {
    pub(crate) fn by_key(&self) -> &BTreeMap<String, String> {
        &self.0
    }

    /// Each key with its value, which may be a secret.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// The time under a key, which may be written in any case. An empty value counts as none.
    pub(crate) fn time(&self, key: &str) -> Option<Result<Duration>> {
        let (_, text) = self
            .iter()
            .find(|(given, _)| given.eq_ignore_ascii_case(key))?;
        match text.trim() {
            "" => None,
            text => Some(parse_time(key, text)),
        }
    }
}

/// Parses a time such as `500ms` or `1m 30s`, as `object_store` does. A number alone is seconds.
pub(crate) fn parse_time(key: &str, text: &str) -> Result<Duration> {
    let time = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    match time {
        Some(time) if SANE_SECONDS.contains(&time.as_secs_f64()) => Ok(time),
        _ => Err(
            Error::usage(format!("the storage option {key} is not a time"))
                .remedy("write one such as 30s or 500ms"),
        ),
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for StorageOptions {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let owned = |(key, value): (K, V)| (key.into(), value.into());
        Self(pairs.into_iter().map(owned).collect())
    }
}

/// It shows the keys alone.
impl fmt::Debug for StorageOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_parse_as_people_type_them() {
        for (text, millis) in [
            ("2s", 2000),
            ("500ms", 500),
            ("1.5 m", 90_000),
            ("1m 1s", 61_000),
            ("3", 3000),
        ] {
            assert_eq!(parse_time("timeout", text).unwrap().as_millis(), millis);
        }
        for text in ["", "0", "-1s", "soon", "2 moons"] {
            assert!(parse_time("timeout", text).is_err(), "{text}");
        }
    }
}
