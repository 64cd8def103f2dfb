//! The sources of settings, which are the storage options and the environment, and how they
//! combine.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::hash::Hash;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use shardpack_runtime::Result;

use super::option_keys::check_key;
use crate::StorageOptions;

/// Names with their values: the environment, or the storage options with their keys in fallback
/// case.
#[derive(Default)]
pub(crate) struct Variables(BTreeMap<String, String>);

impl Variables {
    pub(crate) fn of_process() -> Self {
        let as_text = |(name, value): (OsString, OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        std::env::vars_os().filter_map(as_text).collect()
    }

    /// Fails for a key that no kind of store knows. One that another kind knows is let through, so
    /// that one set of options can serve both ends of a copy.
    pub(crate) fn of_options(options: &StorageOptions) -> Result<Self> {
        let mut pairs = Vec::new();
        for (key, value) in options.iter() {
            let key = key.to_ascii_lowercase();
            check_key(&key)?;
            pairs.push((key, value));
        }
        Ok(Self::from_iter(pairs))
    }

    /// The value of the first of these names that is set.
    pub(super) fn first(&self, names: &[&str]) -> Option<&str> {
        names
            .iter()
            .find_map(|name| self.0.get(*name))
            .map(String::as_str)
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.first(&[name])
    }

    /// The name of a value that holds this text, as a connection string holds a key.
    pub(super) fn name_holding(&self, text: &str) -> Option<&str> {
        let (name, _) = self.0.iter().find(|(_, value)| value.contains(text))?;
        Some(name)
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(is_true)
    }

    pub(super) fn in_home(&self, path: &str) -> Option<PathBuf> {
        let home = self.first(&["HOME", "USERPROFILE"])?;
        Some(Path::new(home).join(path))
    }

    /// The settings of one kind of store, among the names that start with `prefix`.
    pub(super) fn config<K: FromStr + Eq + Hash>(&self, prefix: &str) -> Config<K> {
        let mut pairs: Vec<_> = self.0.iter().collect();
        // A key that names its cloud, such as `aws_endpoint`, comes last and wins over a plain one.
        pairs.sort_by_key(|(name, _)| names_a_cloud(name));
        let mut config = Config::new();
        for (name, value) in pairs {
            if name.starts_with(prefix)
                && let Ok(key) = name.to_ascii_lowercase().parse()
            {
                config.insert(key, value.clone());
            }
        }
        config
    }
}

fn names_a_cloud(key: &str) -> bool {
    let clouds = ["aws_", "azure_", "google_"];
    clouds.iter().any(|cloud| key.starts_with(cloud))
}

/// An empty value counts as none. One that was read from a file often ends in a line break.
impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Variables {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        let mut variables = BTreeMap::new();
        for (name, value) in pairs {
            let value: String = value.into();
            let value = value.trim();
            if !value.is_empty() {
                variables.insert(name.into(), value.to_owned());
            }
        }
        Self(variables)
    }
}

/// Settings by `object_store`'s keys for one kind of store.
pub(crate) type Config<K> = HashMap<K, String>;

pub(super) fn value_of<K: Eq + Hash>(config: &Config<K>, key: K) -> Option<&str> {
    config.get(&key).map(String::as_str)
}

pub(super) fn has_any<K: Eq + Hash>(config: &Config<K>, keys: &[K]) -> bool {
    keys.iter().any(|key| config.contains_key(key))
}

/// Fills the gaps of `config` from `fallback`. Credentials come from one source alone: a key from
/// one and a token from another would not fit together.
pub(super) fn fill_gaps<K: Eq + Hash>(
    config: &mut Config<K>,
    fallback: Config<K>,
    credentials: &[K],
) {
    let has_credentials = has_any(config, credentials);
    for (key, value) in fallback {
        if !(has_credentials && credentials.contains(&key)) {
            config.entry(key).or_insert(value);
        }
    }
}

pub(crate) fn is_true(value: &str) -> bool {
    ["1", "true", "on", "yes", "y"].contains(&value.to_ascii_lowercase().as_str())
}
