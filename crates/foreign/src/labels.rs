//! A sample's labels, and the names of their classes.

use std::collections::{BTreeMap, HashSet};

use shardpack_format::{Field, LABEL_FIELD, LABELS_FIELD, limits};

#[derive(Default)]
pub(crate) struct Labels {
    pub(crate) ids: Vec<u32>,
    /// Whether they were stored as a list, of whatever length.
    pub(crate) is_list: bool,
}

impl Labels {
    /// Those of a sample, or `None` if its `cls` is no class number.
    pub(crate) fn parse(fields: &[Field<'_>]) -> Option<Self> {
        let list = data(fields, LABELS_FIELD).and_then(|json| serde_json::from_slice(json).ok());
        let is_list = list.is_some();
        let ids: Vec<u32> = match (list, data(fields, LABEL_FIELD)) {
            (Some(list), _) => list,
            (None, Some(text)) if text.trim_ascii() != b"-1" => vec![parse_label(text)?],
            _ => Vec::new(),
        };
        if ids.iter().any(|&id| id as usize >= limits::CLASSES) {
            return None;
        }
        Some(Self { ids, is_list })
    }
}

fn data<'a>(fields: &'a [Field<'_>], name: &str) -> Option<&'a [u8]> {
    let field = fields.iter().find(|field| field.name == name)?;
    Some(&field.data)
}

fn parse_label(text: &[u8]) -> Option<u32> {
    str::from_utf8(text).ok()?.trim().parse().ok()
}

/// What samples suggest as the names of their classes. Names count only if all agree, one to one.
#[derive(Default)]
pub(crate) struct ClassNames {
    /// `None` once a sample with that label has given no name, or another.
    by_label: BTreeMap<u32, Option<String>>,
}

impl ClassNames {
    /// A sample's names count only if it has one for each label.
    pub(crate) fn add_sample(&mut self, labels: &[u32], names: &[String]) {
        let has_names = names.len() == labels.len();
        for (at, &label) in labels.iter().enumerate() {
            self.add(label, has_names.then(|| names[at].as_str()));
        }
    }

    pub(crate) fn merge(&mut self, other: Self) {
        for (label, name) in other.by_label {
            self.add(label, name.as_deref());
        }
    }

    pub(crate) fn min_label(&self) -> Option<u32> {
        self.by_label.keys().next().copied()
    }

    /// A name for each number up to the largest label: that of the samples, or else the number.
    pub(crate) fn list(&self) -> Vec<String> {
        let max_label = self.by_label.keys().next_back();
        let labels = 0..max_label.map_or(0, |max| max + 1);
        let names: Vec<String> = labels.clone().map(|label| self.name(label)).collect();
        if self.by_label.values().all(Option::is_some) && are_distinct(&names) {
            names
        } else {
            labels.map(|label| label.to_string()).collect()
        }
    }

    fn add(&mut self, label: u32, name: Option<&str>) {
        let known = self
            .by_label
            .entry(label)
            .or_insert_with(|| name.map(String::from));
        if known.as_deref() != name {
            *known = None;
        }
    }

    fn name(&self, label: u32) -> String {
        match self.by_label.get(&label) {
            Some(Some(name)) => name.clone(),
            _ => label.to_string(),
        }
    }
}

fn are_distinct(names: &[String]) -> bool {
    let distinct: HashSet<&String> = names.iter().collect();
    distinct.len() == names.len()
}
