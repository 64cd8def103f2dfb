//! The map from the names that a shard stores to the names of fields.

use std::collections::BTreeMap;

/// What [`crate::manifest::Segment::fields`] maps the feature that holds the image to.
pub const IMAGE: &str = "image";

/// What the members or features of a segment are called as fields.
#[derive(Debug, Clone, Default)]
pub struct FieldNames(BTreeMap<String, FieldName>);

/// Both forms are kept, so that a sample's fields can borrow either.
#[derive(Debug, Clone)]
pub(super) struct FieldName {
    pub plain: String,
    /// For a feature that becomes a JSON list.
    pub json: String,
}

impl FieldNames {
    /// From a segment's map.
    pub fn new(map: &BTreeMap<String, String>) -> Self {
        let mut names = Self::default();
        for (stored, field) in map {
            names.insert(stored, field);
        }
        names
    }

    /// Says what a member's suffix or a feature is called.
    pub fn insert(&mut self, stored: &str, field: &str) {
        let name = FieldName {
            plain: field.into(),
            json: format!("{field}.json"),
        };
        self.0.insert(stored.into(), name);
    }

    /// Whether that has been said.
    #[inline]
    pub fn contains(&self, stored: &str) -> bool {
        self.0.contains_key(stored)
    }

    /// As a segment's map.
    pub fn to_map(&self) -> BTreeMap<String, String> {
        self.0
            .iter()
            .map(|(stored, name)| (stored.clone(), name.plain.clone()))
            .collect()
    }

    #[inline]
    pub(super) fn get(&self, stored: &str) -> Option<&FieldName> {
        self.0.get(stored)
    }
}
