//! Gathers the table of categories and keypoints by which the samples' objects are read.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use shardpack_format::manifest::{self, CategoryId, Keypoints, ObjectTable};
use shardpack_objects::{Format, merge_keypoints};

use super::schema::{Category, Id, Links};
use crate::text;

#[derive(Default)]
pub(super) struct TableBuilder {
    names: BTreeMap<Id, String>,
    keypoints: Vec<Keypoints>,
    /// The categories of the annotations that are objects, and not only labels of a whole image.
    used: BTreeSet<Id>,
    max_keypoints: usize,
}

impl TableBuilder {
    pub(super) fn add_categories(&mut self, categories: &[Category]) {
        for category in categories {
            let id = category.id.clone();
            self.names.entry(id).or_insert_with(|| category.name());
            let names = Vec::<String>::deserialize(&category.keypoints).unwrap_or_default();
            let keypoints = Keypoints {
                names: names.iter().map(|name| text::trim(name).into()).collect(),
                ..Keypoints::unnamed(names.len())
            };
            if keypoints.is_valid() {
                self.keypoints.push(keypoints);
            }
        }
    }

    pub(super) fn add_annotation(&mut self, links: &Links) {
        if !links.is_object() {
            return;
        }
        let id = links.category_id.clone();
        self.used.insert(id.unwrap_or(Id::Number(0)));
        self.max_keypoints = self.max_keypoints.max(links.keypoint_count());
    }

    /// `None` if there is no object.
    pub(super) fn build(mut self) -> Option<ObjectTable> {
        if self.used.is_empty() {
            return None;
        }
        if self.names.is_empty() {
            let with_name = |id: Id| (id.clone(), id.to_string());
            self.names = self.used.into_iter().map(with_name).collect();
        }
        let mut categories = Vec::new();
        for (id, name) in self.names {
            let id = match id {
                Id::Number(number) => CategoryId::Number(number),
                Id::Text(text) => CategoryId::Text(text.into()),
            };
            categories.push(manifest::Category { id: Some(id), name });
        }
        // Where the categories name keypoints, an object with more of them is malformed.
        let unnamed = Keypoints::unnamed(self.max_keypoints);
        if self.keypoints.is_empty() && unnamed.is_valid() {
            self.keypoints.push(unnamed);
        }
        Some(ObjectTable {
            formats: vec![Format::Coco.name().into()],
            categories,
            keypoints: merge_keypoints(&self.keypoints),
        })
    }
}
