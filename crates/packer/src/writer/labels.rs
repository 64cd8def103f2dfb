//! Turns the labels that a program gives into the dataset's numbers.

use std::collections::HashMap;

use shardpack_format::limits;
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::edition::Edition;
use crate::shard::piece::Style;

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
    style: Style,
    /// How many classes the dataset had at the start.
    earlier_classes: usize,
    ids: HashMap<String, u32>,
    /// The dataset's id for each class that the writer was given.
    given: Option<Vec<u32>>,
    /// Whether it is too late to begin with lists.
    has_single_labels: bool,
}

impl Labeller {
    pub(super) fn new(mut edition: Edition, classes: Option<&[String]>) -> Result<Self> {
        let earlier_classes = edition.style.classes.len();
        let given = classes
            .map(|names| edition.add_classes(names, false))
            .transpose()?;
        if given
            .as_ref()
            .is_some_and(|ids| std::collections::HashSet::<&u32>::from_iter(ids).len() < ids.len())
        {
            return Err(Error::usage("classes has a name twice"));
        }
        let ids = edition.style.classes.iter().cloned().zip(0..).collect();
        Ok(Self {
            has_single_labels: earlier_classes > 0,
            style: edition.style,
            earlier_classes,
            ids,
            given,
        })
    }

    pub(super) fn multi_label(&self) -> bool {
        self.style.multi_label
    }

    /// A sample's labels, each with its class's name, and whether they are stored as a list.
    pub(super) fn resolve(&mut self, label: Option<Label>) -> Result<(Vec<(u32, String)>, bool)> {
        let (labels, is_list) = match label {
            Some(Label::List(labels)) => (labels, true),
            label => (Vec::from_iter(label), false),
        };
        if labels.len() > 1 && self.has_single_labels && !self.style.multi_label {
            return Err(
                Error::usage("it has several labels, where earlier samples have one")
                    .remedy("give every label as a list"),
            );
        }
        let known = self.style.classes.len();
        let ids = labels
            .iter()
            .map(|label| self.id(label))
            .collect::<Result<Vec<u32>>>();
        // A sample that is refused leaves no class behind.
        let mut ids = ids.inspect_err(|_| {
            self.style.classes.truncate(known);
            self.ids.retain(|_, id| (*id as usize) < known);
        })?;
        ids.sort_unstable();
        ids.dedup();
        self.style.multi_label |= is_list && !self.has_single_labels;
        self.has_single_labels |= !self.style.multi_label && !ids.is_empty();
        Ok((
            ids.into_iter()
                .map(|id| (id, self.style.classes[id as usize].clone()))
                .collect(),
            self.style.multi_label,
        ))
    }

    fn id(&mut self, label: &Label) -> Result<u32> {
        let unknown = |count: usize| {
            let label = match label {
                Label::Name(name) => format!("{name:?}"),
                Label::Id(id) => id.to_string(),
                Label::List(_) => "within its list".into(),
            };
            Error::usage(format!("its label {label} is none of the {count} classes"))
        };
        match (label, &self.given) {
            (Label::Id(id), Some(given)) => given
                .get(*id as usize)
                .copied()
                .ok_or_else(|| unknown(given.len())),
            (Label::Name(name), Some(given)) => self
                .ids
                .get(name)
                .copied()
                .ok_or_else(|| unknown(given.len())),
            (Label::Id(id), None)
                if *id as usize >= self.style.classes.len() && self.has_names() =>
            {
                Err(unknown(self.style.classes.len()))
            }
            (Label::Id(id), None) if (*id as usize) < limits::CLASSES => {
                (self.style.classes.len()..=*id as usize)
                    .for_each(|number| _ = self.add(number.to_string()));
                Ok(*id)
            }
            (Label::Name(name), None) if self.ids.contains_key(name) => Ok(self.ids[name]),
            (Label::Name(name), None) if self.style.classes.len() < limits::CLASSES => {
                Ok(self.add(name.clone()))
            }
            (Label::List(_), _) => Err(unknown(self.style.classes.len())),
            _ => Err(Error::usage(format!(
                "its label is past the limit of {} classes",
                limits::CLASSES
            ))),
        }
    }

    /// Among classes with names, a number past the last is a mistake and not a new class.
    fn has_names(&self) -> bool {
        let classes = &self.style.classes;
        classes
            .last()
            .is_some_and(|last| last.parse() != Ok(classes.len() - 1))
    }

    fn add(&mut self, name: String) -> u32 {
        let id = self.style.classes.len() as u32;
        self.ids.entry(name.clone()).or_insert(id);
        self.style.classes.push(name);
        id
    }

    /// Gives the classes to the edition that is committed. Their numbers are in the shards by now, so it
    /// fails if another writer has since given those numbers to other classes.
    pub(super) fn settle(&self, edition: &mut Edition) -> Result<()> {
        let (ours, theirs) = (&self.style, &mut edition.style);
        let is_labelled = self.has_single_labels || ours.classes.len() > self.earlier_classes;
        if ours
            .classes
            .iter()
            .zip(&theirs.classes)
            .any(|(a, b)| a != b)
            || (ours.format, ours.compression) != (theirs.format, theirs.compression)
            || is_labelled && ours.multi_label != theirs.multi_label
        {
            let cause =
                "another run has meanwhile given the dataset other classes or another format";
            return Err(Error::usage(cause).remedy("give all writers the same classes and options"));
        }
        theirs
            .classes
            .extend(ours.classes.iter().skip(theirs.classes.len()).cloned());
        Ok(())
    }
}
