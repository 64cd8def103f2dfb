//! Class names in the order in which they were met. Labels count in that order until
//! `labels::classes` assigns the final ids.

use std::collections::{BTreeMap, HashMap};

use shardpack_format::manifest::{Category, CategoryId, ObjectTable};
use shardpack_objects::Format;

use crate::text;

#[derive(Default)]
pub(crate) struct ClassIds {
    pub(crate) names: Vec<String>,
    ids: HashMap<String, u32>,
    pub(crate) order: ClassOrder,
    /// What to call the classes that are numbers.
    pub(crate) names_of_numbers: BTreeMap<u32, String>,
    /// Whether they are also the classes of objects, whose annotations call them by these names.
    pub(crate) are_of_objects: bool,
}

#[derive(Default, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ClassOrder {
    /// By code point.
    #[default]
    Sorted,
    /// As they were met, because the dataset has an order of its own.
    Given,
    /// By the numbers that they are, if they all are numbers.
    Numbers,
}

impl ClassIds {
    pub(crate) fn new(order: ClassOrder) -> Self {
        Self {
            order,
            ..Self::default()
        }
    }

    /// The label for a name, which is added if it is new. A name is the same class in NFC and in
    /// NFD.
    pub(crate) fn intern(&mut self, name: &str) -> u32 {
        if let Some(&id) = self.ids.get(name) {
            return id;
        }
        let entry = self.ids.entry(text::nfc(name).into());
        *entry.or_insert_with(|| {
            self.names.push(name.into());
            self.names.len() as u32 - 1
        })
    }

    pub(crate) fn intern_all<'a>(&mut self, names: impl IntoIterator<Item = &'a String>) {
        for name in names {
            self.intern(name);
        }
    }
}

/// What a class is known by in annotations that give it this name. They have it in NFC.
pub(crate) fn category_id(name: &str) -> CategoryId {
    match name.parse::<i64>() {
        Ok(number) if number.to_string() == name => CategoryId::Number(number),
        _ => CategoryId::Text(text::nfc(name).into()),
    }
}

/// The table for annotations in a format, with each class's id and name.
pub(crate) fn object_table<'n>(
    format: Format,
    classes: impl Iterator<Item = (Option<CategoryId>, &'n String)>,
) -> ObjectTable {
    let category = |(id, name): (_, &String)| Category {
        id,
        name: name.clone(),
    };
    ObjectTable {
        formats: vec![format.name().into()],
        categories: classes.map(category).collect(),
        keypoints: None,
    }
}
