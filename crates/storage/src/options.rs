//! The settings that a caller gives a store.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use shardpack_runtime::{Error, ErrorExt, Result};

use crate::CredentialProvider;

/// From a millisecond to about three years.
const SANE_SECONDS: Range<f64> = 0.001..1e8;

/// Settings for an object store, by `object_store`'s configuration keys. A mount takes only
/// `read_timeout`, and a disk none.
#[derive(Clone, Default)]
pub struct StorageOptions {
    values: BTreeMap<String, String>,
    pub(crate) provider: Option<Arc<dyn CredentialProvider>>,
}

/// What the Python bindings do with [`StorageOptions`].
pub trait StorageOptionsExt {
    /// Makes this the one source of an object store's credentials.
    fn set_provider(&mut self, provider: Arc<dyn CredentialProvider>);

    /// The provider that was set.
    fn provider(&self) -> Option<&Arc<dyn CredentialProvider>>;
}

impl StorageOptionsExt for StorageOptions {
    fn set_provider(&mut self, provider: Arc<dyn CredentialProvider>) {
        self.provider = Some(provider);
    }

    fn provider(&self) -> Option<&Arc<dyn CredentialProvider>> {
        self.provider.as_ref()
    }
}

impl StorageOptions {
    pub(crate) fn by_key(&self) -> &BTreeMap<String, String> {
        &self.values
    }

    /// Each key with its value, which may be a secret.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.values
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()))
    }

    /// The value under a key, which may be written in any case. An empty one counts as none.
    pub(crate) fn get(&self, key: &str) -> Option<&str> {
        let (_, text) = self
            .iter()
            .find(|(given, _)| given.eq_ignore_ascii_case(key))?;
        Some(text.trim()).filter(|text| !text.is_empty())
    }

    pub(crate) fn time(&self, key: &str) -> Option<Result<Duration>> {
        Some(parse_time(key, self.get(key)?))
    }

    #[cfg(feature = "cloud")]
    pub(crate) fn retain(&mut self, keeps_key: impl Fn(&str) -> bool) {
        self.values.retain(|key, _| keeps_key(key));
    }
}

impl PartialEq for StorageOptions {
    fn eq(&self, other: &Self) -> bool {
        let has_same_provider = match (&self.provider, &other.provider) {
            (Some(ours), Some(theirs)) => Arc::ptr_eq(ours, theirs),
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        };
        has_same_provider && self.values == other.values
    }
}

impl Eq for StorageOptions {}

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
        Self {
            values: pairs.into_iter().map(owned).collect(),
            provider: None,
        }
    }
}

/// It shows the keys alone.
impl fmt::Debug for StorageOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.values.keys()).finish()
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
