//! The numbers in the names of shards and indexes, which only ever rise.
//!
//! A split's shards are one series of names, and its indexes another. A manifest has *used* every
//! name up to the last of each series. A used name that it does not list is *retired*: no later
//! manifest can list it, so it is safe to remove, however long ago that was seen.

use std::collections::{BTreeMap, HashSet};

use shardpack_format::manifest::Manifest;
use shardpack_format::names::{Numbered, Series};

/// The last name of each series.
#[derive(Debug, Clone, Default)]
pub(crate) struct Used(BTreeMap<Series, Numbered>);

impl Used {
    pub(crate) fn of(manifest: &Manifest) -> Self {
        let mut used = Self::default();
        used.extend(manifest.own_files());
        used.extend(manifest.retired.iter().map(String::as_str));
        used
    }

    pub(crate) fn extend<'a>(&mut self, paths: impl IntoIterator<Item = &'a str>) {
        for name in paths.into_iter().filter_map(Numbered::parse) {
            if self.last(&name.series) < Some(name.number) {
                self.0.insert(name.series.clone(), name);
            }
        }
    }

    pub(crate) fn last(&self, series: &Series) -> Option<u32> {
        self.0.get(series).map(|name| name.number)
    }

    /// The highest number that an index of any split has had, or 0.
    pub(crate) fn last_generation(&self) -> u32 {
        let is_index = |name: &&Numbered| matches!(name.series, Series::Indexes(_));
        let indexes = self.0.values().filter(is_index);
        indexes.map(|name| name.number).max().unwrap_or(0)
    }

    pub(crate) fn contains(&self, path: &str) -> bool {
        Numbered::parse(path).is_some_and(|name| Some(name.number) <= self.last(&name.series))
    }

    /// Uses `preferred` if it is still free, and otherwise the next name of its series.
    pub(crate) fn take(&mut self, preferred: &str) -> String {
        let Some(mut name) = Numbered::parse(preferred) else {
            return preferred.into();
        };
        if let Some(last) = self.last(&name.series) {
            name.number = name.number.max(last.saturating_add(1));
        }
        let path = name.to_string();
        self.0.insert(name.series.clone(), name);
        path
    }

    /// Makes a manifest remember the names that its own files do not show to be used.
    pub(crate) fn record_in(&self, manifest: &mut Manifest) {
        manifest.retired.clear();
        let shown = Self::of(manifest);
        let last_names = self.0.values().map(Numbered::to_string);
        manifest.retired = last_names.filter(|path| !shown.contains(path)).collect();
    }
}

/// What a committed manifest has decided about names, once and for all.
pub(crate) struct Decided<'a> {
    used: Used,
    listed: HashSet<&'a str>,
}

impl<'a> Decided<'a> {
    pub(crate) fn by(manifest: &'a Manifest) -> Self {
        Self {
            used: Used::of(manifest),
            listed: manifest.files().collect(),
        }
    }

    /// Whether no new file can have this name.
    ///
    /// Only `copy` writes names that have no number, and only where there is no dataset yet.
    pub(crate) fn contains(&self, path: &str) -> bool {
        self.lists(path) || self.used.contains(path) || Numbered::parse(path).is_none()
    }

    pub(crate) fn lists(&self, path: &str) -> bool {
        self.listed.contains(path)
    }

    pub(crate) fn is_retired(&self, path: &str) -> bool {
        self.contains(path) && !self.lists(path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_is_used_gives_way_to_the_next_name_of_its_series() {
        let mut used = Used::default();
        used.extend(["a-000004.tar", "a-g2.index", "a-1-000009.tar", "notes.txt"]);
        assert_eq!(used.take("a-000000.tfrecord"), "a-000005.tfrecord");
        assert_eq!(used.take("a-000007.tar"), "a-000007.tar");
        assert_eq!(used.take("a-g1.index"), "a-g3.index");
        assert_eq!(used.take("b-000000.tar.zst"), "b-000000.tar.zst");
    }

    #[test]
    fn a_manifest_remembers_the_names_of_a_split_that_is_gone() {
        let mut used = Used::default();
        used.extend(["val-000000.tar", "val-000001.tar", "val-g1.index"]);
        let mut manifest = Manifest::default();
        used.record_in(&mut manifest);
        assert_eq!(manifest.retired, ["val-000001.tar", "val-g1.index"]);

        let decided = Decided::by(&manifest);
        assert!(decided.is_retired("val-000000.tar"));
        assert!(!decided.is_retired("val-000002.tar"));
    }
}
