//! Turns the labels that a program gives into the dataset's numbers.

use std::collections::{HashMap, HashSet};

use shardpack_format::limits;
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::draft::ManifestDraft;
use crate::shard::piece::Schema;

/// A sample's label.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Label {
    /// A class's name.
    Name(String),
    /// A position among the writer's classes, or if it was given none, among the dataset's.
    Id(u32),
    /// Any number of names or ids. If the first label is a list, the dataset has lists throughout.
    List(Vec<Label>),
}

pub(super) struct Labeller {
    schema: Schema,
    /// How many classes the dataset had at the start.
    earlier_classes: usize,
    ids: HashMap<String, u32>,
    /// The dataset's id for each class that the writer was given.
    given: Option<Vec<u32>>,
    /// Whether it is too late to begin with lists.
    has_single_labels: bool,
}

impl Labeller {
    pub(super) fn new(mut draft: ManifestDraft, classes: Option<&[String]>) -> Result<Self> {
        let earlier_classes = draft.schema.classes.len();
        let mut given = None;
        if let Some(names) = classes {
            let ids = draft.add_classes(names, false)?;
            let distinct: HashSet<u32> = ids.iter().copied().collect();
            if distinct.len() < ids.len() {
                return Err(Error::usage("classes has a name twice"));
            }
            given = Some(ids);
        }
        let ids = draft.schema.classes.iter().cloned().zip(0..).collect();
        Ok(Self {
            has_single_labels: earlier_classes > 0,
            schema: draft.schema,
            earlier_classes,
            ids,
            given,
        })
    }

    /// Whether labels are stored as lists, by those that have come so far.
    pub(super) fn multi_label(&self) -> bool {
        self.schema.multi_label
    }

    /// A sample's labels, each with its class's name.
    pub(super) fn resolve(&mut self, label: Option<Label>) -> Result<Vec<(u32, String)>> {
        let (labels, is_list) = match label {
            Some(Label::List(labels)) => (labels, true),
            label => (Vec::from_iter(label), false),
        };
        if labels.len() > 1 && self.has_single_labels && !self.schema.multi_label {
            let cause = "it has several labels, where earlier samples have one";
            return Err(Error::usage(cause).remedy("give every label as a list"));
        }
        let known = self.schema.classes.len();
        let ids: Result<Vec<u32>> = labels.iter().map(|label| self.id(label)).collect();
        if ids.is_err() {
            // A sample that is refused leaves no class behind.
            self.schema.classes.truncate(known);
            self.ids.retain(|_, id| (*id as usize) < known);
        }
        let mut ids = ids?;
        ids.sort_unstable();
        ids.dedup();
        self.schema.multi_label |= is_list && !self.has_single_labels;
        self.has_single_labels |= !self.schema.multi_label && !ids.is_empty();
        let with_name = |id: u32| (id, self.schema.classes[id as usize].clone());
        Ok(ids.into_iter().map(with_name).collect())
    }

    fn id(&mut self, label: &Label) -> Result<u32> {
        match label {
            Label::Name(name) => self.id_of_name(name),
            Label::Id(number) => self.id_of_number(*number),
            Label::List(_) => Err(unknown("within its list", self.schema.classes.len())),
        }
    }

    fn id_of_name(&mut self, name: &str) -> Result<u32> {
        if let Some(&id) = self.ids.get(name) {
            return Ok(id);
        }
        if let Some(given) = &self.given {
            return Err(unknown(&format!("{name:?}"), given.len()));
        }
        if self.schema.classes.len() >= limits::CLASSES {
            return Err(too_many_classes());
        }
        Ok(self.add(name.into()))
    }

    fn id_of_number(&mut self, number: u32) -> Result<u32> {
        let position = number as usize;
        if let Some(given) = &self.given {
            let id = given.get(position).copied();
            return id.ok_or_else(|| unknown(&number.to_string(), given.len()));
        }
        let count = self.schema.classes.len();
        if position >= count && self.has_names() {
            return Err(unknown(&number.to_string(), count));
        }
        if position >= limits::CLASSES {
            return Err(too_many_classes());
        }
        for new in count..=position {
            self.add(new.to_string());
        }
        Ok(number)
    }

    /// Among classes with names, a number past the last is a mistake and not a new class.
    fn has_names(&self) -> bool {
        let classes = &self.schema.classes;
        classes
            .last()
            .is_some_and(|last| last.parse() != Ok(classes.len() - 1))
    }

    fn add(&mut self, name: String) -> u32 {
        let id = self.schema.classes.len() as u32;
        self.ids.entry(name.clone()).or_insert(id);
        self.schema.classes.push(name);
        id
    }

    /// Gives the classes to the schema that is committed. Their numbers are in the shards by now,
    /// so it fails if another writer has since given those numbers to other classes.
    pub(super) fn merge_into(&self, theirs: &mut Schema) -> Result<()> {
        let ours = &self.schema;
        let is_labelled = self.has_single_labels || ours.classes.len() > self.earlier_classes;
        let classes_differ = ours
            .classes
            .iter()
            .zip(&theirs.classes)
            .any(|(a, b)| a != b);
        let formats_differ = ours.format != theirs.format || ours.compression != theirs.compression;
        let labels_differ = is_labelled && ours.multi_label != theirs.multi_label;
        if classes_differ || formats_differ || labels_differ {
            let cause =
                "another run has meanwhile given the dataset other classes or another format";
            return Err(Error::usage(cause).remedy("give all writers the same classes and options"));
        }
        let new_classes = ours.classes.iter().skip(theirs.classes.len());
        theirs.classes.extend(new_classes.cloned());
        Ok(())
    }
}

fn unknown(label: &str, classes: usize) -> Error {
    let cause = format!("its label {label} is none of the {classes} classes");
    Error::usage(cause)
}

fn too_many_classes() -> Error {
    let limit = limits::CLASSES;
    Error::usage(format!("its label is past the limit of {limit} classes"))
}
