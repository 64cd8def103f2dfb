//! Derives a table of categories from the samples themselves, where the manifest has none.

use std::collections::{BTreeMap, BTreeSet};

use shardpack_format::manifest::{Category, CategoryId, Keypoints, ObjectTable};
use shardpack_format::{Field, limits};

use crate::annotations::Annotations;
use crate::format::Format;
use crate::keypoints::merge_keypoints;
use crate::table::unnamed;
use crate::{coco, voc, yolo};

/// Up to this number, YOLO's classes that no object has are listed too, so a label is its number.
const MAX_FILLED_CLASS: i64 = 100_000;

/// What the samples of one generation show of their annotations.
#[derive(Default)]
pub struct Survey {
    /// Those of COCO and VOC that were met. YOLO's is decided at the end.
    formats: BTreeSet<Format>,
    /// For each class, the labels that all samples with such an object have.
    classes: BTreeMap<CategoryId, Vec<u32>>,
    has_labels: bool,
    /// Whether some sample's labels cannot be the classes of its objects.
    has_other_labels: bool,
    max_keypoints: usize,
    texts: Texts,
}

/// What the text fields show. They may as well be captions.
#[derive(Default)]
struct Texts {
    with_objects: u64,
    others: u64,
    classes: BTreeSet<u32>,
    /// For the lines that are more than a box, how many keypoints they appear to have.
    keypoint_counts: BTreeSet<Option<usize>>,
}

impl Survey {
    /// Takes a sample's fields and labels. What is malformed is left for the parser to report.
    pub fn add(&mut self, fields: &[Field<'_>], labels: &[u32]) {
        self.has_labels |= !labels.is_empty();
        for Field { name, data } in fields {
            let (format, found) = match Format::of_field(name) {
                Some(Format::Coco) if coco::looks_annotated(data) => {
                    (Format::Coco, coco::read(data, [0, 0]))
                }
                Some(Format::Voc) if voc::looks_annotated(data) => (Format::Voc, voc::read(data)),
                Some(Format::Yolo) => {
                    self.texts.add(data);
                    continue;
                }
                _ => continue,
            };
            self.formats.insert(format);
            if let Ok(Some(found)) = found {
                self.add_objects(found, labels);
            }
        }
    }

    fn add_objects(&mut self, found: Annotations, labels: &[u32]) {
        for object in &found.objects {
            self.max_keypoints = self.max_keypoints.max(object.keypoints.len());
        }
        let classes = BTreeSet::from_iter(found.classes);
        self.has_other_labels |= labels.len() > classes.len();
        for class in classes {
            let shared = self.classes.entry(class).or_insert_with(|| labels.to_vec());
            shared.retain(|label| labels.contains(label));
            self.has_other_labels |= shared.is_empty();
        }
    }

    /// Whether it has met any annotations.
    pub fn has_objects(&self) -> bool {
        !self.formats.is_empty() || self.texts.are_yolo()
    }

    /// Whether any sample has a label.
    pub fn has_labels(&self) -> bool {
        self.has_labels
    }

    /// The table, unless there are no annotations.
    ///
    /// `classes` are the dataset's, if `pack` may have taken them from the annotations. They name
    /// the objects' classes if they can, then the tables of `earlier` generations do, and the rest
    /// are called by their ids.
    pub fn table(&self, classes: &[String], earlier: &[&ObjectTable]) -> Option<ObjectTable> {
        let mut formats = Vec::from_iter(self.formats.iter().copied());
        if formats.is_empty() && self.texts.are_yolo() {
            formats.push(Format::Yolo);
        }
        let first = *formats.first()?;
        let inherited = earlier.iter().rev().find(|table| first.is_in(table));
        let mut table = inherited.map_or_else(ObjectTable::default, |&table| table.clone());
        table.formats = formats.iter().map(|format| format.name().into()).collect();

        if first == Format::Yolo {
            let are_names = !self.has_labels && earlier.is_empty();
            let names = if are_names { classes } else { &[] };
            self.texts.fill(&mut table, names);
            return Some(table);
        }
        if first == Format::Coco
            && let Some(categories) = self.named_by_labels(classes)
        {
            table.categories = categories;
        }
        add_unnamed(&mut table, self.classes.keys().cloned());
        let count = self.max_keypoints.min(limits::KEYPOINTS);
        let own = (count > 0).then(|| Keypoints::unnamed(count));
        table.keypoints = merge_keypoints(table.keypoints.iter().chain(&own));
        Some(table)
    }

    /// `pack` labels a COCO sample with the classes of its objects, which shows the id of each.
    fn named_by_labels(&self, classes: &[String]) -> Option<Vec<Category>> {
        if self.has_other_labels || !self.has_labels {
            return None;
        }
        let unknown = |name: &String| Category {
            id: None,
            name: name.clone(),
        };
        let mut categories = Vec::from_iter(classes.iter().map(unknown));
        // A class that only occurs beside others takes the label that they leave. Classes that
        // always occur together have their labels in the order of their ids.
        let mut by_choice = Vec::from_iter(&self.classes);
        by_choice.sort_by_key(|(_, labels)| labels.len());
        for (id, labels) in by_choice {
            let is_free = |&&label: &&u32| {
                let category = categories.get(label as usize);
                category.is_some_and(|category| category.id.is_none())
            };
            let id = Some(id.clone());
            match labels.iter().find(is_free) {
                Some(&label) => categories[label as usize].id = id,
                // Two ids have the same name.
                None => {
                    let name = classes.get(*labels.first()? as usize)?.clone();
                    categories.push(Category { id, name });
                }
            }
        }
        Some(categories)
    }
}

impl Texts {
    fn add(&mut self, text: &[u8]) {
        let lines = match yolo::lines(text) {
            Ok(lines) if lines.is_empty() => return,
            Ok(lines) if lines.iter().any(yolo::Line::is_usual) => lines,
            _ => {
                self.others += 1;
                return;
            }
        };
        self.with_objects += 1;
        for line in lines {
            self.classes.insert(line.class);
            let count = line.apparent_keypoints();
            if count != Some(0) {
                self.keypoint_counts.insert(count);
            }
        }
    }

    fn are_yolo(&self) -> bool {
        self.with_objects > 0 && self.with_objects >= self.others
    }

    /// Those that all the long lines have, if they are poses.
    fn keypoints(&self) -> Option<Keypoints> {
        let count = (*self.keypoint_counts.first()?)?;
        let keypoints = Keypoints::unnamed(count);
        (self.keypoint_counts.len() == 1 && keypoints.is_valid()).then_some(keypoints)
    }

    /// With `names`, the classes are those and no others.
    fn fill(&self, table: &mut ObjectTable, names: &[String]) {
        table.keypoints = table.keypoints.take().or_else(|| self.keypoints());
        for (number, name) in (0..).zip(names) {
            table.categories.push(Category {
                id: Some(CategoryId::Number(number)),
                name: name.clone(),
            });
        }
        if names.is_empty() {
            let used = self.classes.iter().map(|&class| i64::from(class));
            let last = used.clone().rfind(|&class| class <= MAX_FILLED_CLASS);
            let numbers = (0..=last.unwrap_or(-1)).chain(used);
            add_unnamed(table, numbers.map(CategoryId::Number));
        }
    }
}

/// Adds the ids that the table lacks.
fn add_unnamed(table: &mut ObjectTable, ids: impl Iterator<Item = CategoryId>) {
    let listed = table.categories.iter();
    let mut known = BTreeSet::from_iter(listed.filter_map(|category| category.id.clone()));
    for id in ids {
        if known.insert(id.clone()) {
            table.categories.push(unnamed(id));
        }
    }
}
