//! A sample's labels, and the names of their classes.

use std::collections::{BTreeMap, BTreeSet, HashSet};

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

/// What other programs call a field or a feature that holds a class's name.
const NAMED_LABEL_FIELDS: [&str; 4] = ["label", "labels", "class", "class_name"];
const MAX_NAME_BYTES: usize = 256;

/// The field that is called a label, though it is not the one for a class number.
pub(crate) fn named_label_field<'f, 'a>(fields: &'f [Field<'a>]) -> Option<&'f Field<'a>> {
    let is_label = |name: &str| NAMED_LABEL_FIELDS.contains(&name.trim_end_matches(".json"));
    fields.iter().find(|field| is_label(field.name))
}

/// The names of classes in such a field, unless it holds something else.
pub(crate) fn names_in(field: &Field<'_>) -> Option<Vec<String>> {
    let mut names: Vec<String> = if field.name.ends_with(".json") {
        serde_json::from_slice(&field.data).ok()?
    } else {
        vec![str::from_utf8(&field.data).ok()?.trim().into()]
    };
    names.retain(|name| !name.is_empty());
    let is_name = |name: &String| name.len() <= MAX_NAME_BYTES && !name.contains(char::is_control);
    names.iter().all(is_name).then_some(names)
}

/// The label of each name: its place among them, or the number that it is if all are numbers.
pub(crate) fn number_names(names: BTreeSet<String>) -> BTreeMap<String, u32> {
    let is_class = |number: &u32| (*number as usize) < limits::CLASSES;
    let with_number = |name: &String| Some((name.clone(), name.parse().ok().filter(is_class)?));
    let numbered: Option<_> = names.iter().map(with_number).collect();
    numbered.unwrap_or_else(|| names.into_iter().zip(0..).collect())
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
