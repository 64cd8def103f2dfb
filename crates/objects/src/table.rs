//! Makes tables of categories, and joins them.

use std::collections::{BTreeMap, BTreeSet};

use shardpack_format::Field;
use shardpack_format::manifest::{Category, CategoryId, ObjectTable};

use crate::format::Format;
use crate::keypoints::merge_keypoints;
use crate::voc;

/// The classes that a field names, if it is VOC's XML and can be read.
pub fn voc_names(field: &Field<'_>) -> Vec<String> {
    let is_xml = Format::of_field(field.name) == Some(Format::Voc);
    if !is_xml || !voc::looks_annotated(&field.data) {
        return Vec::new();
    }
    let found = voc::read(&field.data).ok().flatten().unwrap_or_default();
    let name = |class| match class {
        CategoryId::Text(name) => Some(name),
        CategoryId::Number(_) => None,
    };
    found.classes.into_iter().filter_map(name).collect()
}

/// The table for VOC's annotations, whose classes are their own ids.
pub fn voc_table(names: BTreeSet<String>) -> ObjectTable {
    let categories = names.into_iter().map(CategoryId::Text).map(unnamed);
    ObjectTable {
        formats: vec![Format::Voc.name().into()],
        categories: categories.collect(),
        keypoints: None,
    }
}

/// A class that is called by its id.
pub(crate) fn unnamed(id: CategoryId) -> Category {
    let name = match &id {
        CategoryId::Number(number) => number.to_string(),
        CategoryId::Text(text) => text.clone(),
    };
    Category { id: Some(id), name }
}

/// One table for the samples of all these, and the ids that they give to different classes. No
/// class keeps such an id, so that its objects are an error and never get the wrong label.
pub fn merge_tables(tables: &[ObjectTable]) -> (ObjectTable, Vec<CategoryId>) {
    let all = || tables.iter().flat_map(|table| &table.categories);
    let mut names_by_id: BTreeMap<&CategoryId, BTreeSet<&str>> = BTreeMap::new();
    for Category { id, name } in all() {
        if let Some(id) = id {
            names_by_id.entry(id).or_default().insert(name);
        }
    }
    names_by_id.retain(|_, names| names.len() > 1);

    let mut merged = ObjectTable {
        keypoints: merge_keypoints(tables.iter().flat_map(|table| &table.keypoints)),
        ..ObjectTable::default()
    };
    let mut seen = BTreeSet::new();
    for Category { id, name } in all() {
        let id = id.as_ref().filter(|id| !names_by_id.contains_key(id));
        if seen.insert((id, name)) {
            merged.categories.push(Category {
                id: id.cloned(),
                name: name.clone(),
            });
        }
    }
    for format in tables.iter().flat_map(|table| &table.formats) {
        if !merged.formats.contains(format) {
            merged.formats.push(format.clone());
        }
    }
    (merged, names_by_id.into_keys().cloned().collect())
}
