//! The ids of images and categories: the original ones, as far as no two are the same.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde_json::Value;
use shardpack_format::manifest::{CategoryId, ObjectTable};
use shardpack_objects::ImageId;

/// The ids that one file has given out.
#[derive(Default)]
pub(super) struct Ids {
    numbers: HashSet<i64>,
    texts: HashSet<String>,
    last_new: i64,
}

impl Ids {
    /// Takes an id, unless it is taken.
    pub(super) fn claim(&mut self, id: &ImageId) -> bool {
        match id {
            ImageId::Number(number) => self.numbers.insert(*number),
            ImageId::Text(text) => self.texts.insert(text.clone()),
        }
    }

    /// Takes the lowest free number from 1.
    pub(super) fn new_id(&mut self) -> ImageId {
        self.last_new += 1;
        while !self.numbers.insert(self.last_new) {
            self.last_new += 1;
        }
        ImageId::Number(self.last_new)
    }
}

pub(super) fn to_json(id: &ImageId) -> Value {
    match id {
        ImageId::Number(number) => (*number).into(),
        ImageId::Text(text) => text.as_str().into(),
    }
}

/// The id of each class of objects. Where runs have numbered them otherwise, the oldest counts.
pub(super) fn category_ids(classes: &[String], tables: &BTreeMap<u32, ObjectTable>) -> Vec<Value> {
    let mut ids = Ids::default();
    let mut by_name = HashMap::new();
    for category in tables.values().flat_map(|table| &table.categories) {
        let id = match &category.id {
            Some(CategoryId::Number(number)) => ImageId::Number(*number),
            // VOC's classes have only their names.
            Some(CategoryId::Text(text)) if *text != category.name => ImageId::Text(text.clone()),
            _ => continue,
        };
        if !by_name.contains_key(&category.name) && ids.claim(&id) {
            by_name.insert(&category.name, id);
        }
    }
    let id_of = |name| to_json(&by_name.remove(name).unwrap_or_else(|| ids.new_id()));
    classes.iter().map(id_of).collect()
}

#[cfg(test)]
mod tests {
    use shardpack_format::manifest::Category;

    use super::*;

    #[test]
    fn a_class_whose_id_is_taken_or_that_has_none_gets_a_free_one() {
        let table = |categories: &[(CategoryId, &str)]| {
            let category = |(id, name): &(CategoryId, &str)| Category {
                id: Some(id.clone()),
                name: name.to_string(),
            };
            ObjectTable {
                categories: categories.iter().map(category).collect(),
                ..ObjectTable::default()
            }
        };
        let number = CategoryId::Number;
        let tables = BTreeMap::from([
            (1, table(&[(number(1), "cat"), (number(18), "dog")])),
            (2, table(&[(number(1), "owl"), (number(2), "cat")])),
            (3, table(&[(CategoryId::Text("ant".into()), "ant")])),
        ]);
        let classes = ["cat", "dog", "owl", "ant"].map(String::from);
        assert_eq!(category_ids(&classes, &tables), [1, 18, 2, 3]);
    }
}
