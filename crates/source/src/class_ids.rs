//! Class names in the order in which they were met. Labels count in that order until `classes` settles them.

use std::collections::{BTreeMap, HashMap};

use crate::text;

#[derive(Default)]
pub(crate) struct Classes {
    pub(crate) names: Vec<String>,
    ids: HashMap<String, u32>,
    pub(crate) order: ClassOrder,
    /// What to call the classes that are numbers.
    pub(crate) names_of_numbers: BTreeMap<u32, String>,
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

impl Classes {
    pub(crate) fn new(order: ClassOrder) -> Self {
        Self {
            order,
            ..Self::default()
        }
    }

    /// The label for a name. A name is the same class in NFC and in NFD.
    pub(crate) fn id(&mut self, name: &str) -> u32 {
        if let Some(&id) = self.ids.get(name) {
            return id;
        }
        *self
            .ids
            .entry(text::composed(name).into())
            .or_insert_with(|| {
                self.names.push(name.into());
                self.names.len() as u32 - 1
            })
    }
}
