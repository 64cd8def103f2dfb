//! Chooses samples by class: those that have it as a label, or have an object of it.

use std::collections::BTreeSet;
use std::sync::Arc;

use shardpack_objects::{Format, Parsers};
use shardpack_reader_core::{Catalog, Dataset, DatasetExt, SampleExt};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result, Unit, interrupt, warning};
use shardpack_source::examples;

/// The classes that `--class` names. With none, it keeps every sample.
#[derive(Debug, Default)]
pub struct ClassFilter {
    names: BTreeSet<String>,
    labels: BTreeSet<u32>,
    object_labels: BTreeSet<u32>,
    parsers: Arc<Parsers>,
    /// The generations whose annotations have to be read, since their labels do not tell.
    generations_to_read: BTreeSet<u32>,
}

impl ClassFilter {
    /// Fails with [`ErrorKind::Usage`] if a name is a class neither of samples nor of objects.
    pub fn new(catalog: &Catalog, names: &[String]) -> Result<Self> {
        let mut filter = Self::default();
        if names.is_empty() {
            return Ok(filter);
        }
        if catalog.appears_annotated()? {
            filter.parsers = Arc::clone(catalog.object_parsers()?);
        }
        let classes = &catalog.manifest().classes;
        let object_classes = filter.parsers.classes();
        let mut all_are_labels = true;
        for name in names {
            let label = label_of(name, classes);
            let object_label = label_of(name, object_classes);
            if label.is_none() && object_label.is_none() {
                return Err(unknown_class(name, classes, object_classes));
            }
            all_are_labels &= label.is_some();
            filter.labels.extend(label);
            filter.object_labels.extend(object_label);
            filter.names.insert(name.clone());
        }
        for segment in catalog.manifest().segments() {
            let generation = segment.generation;
            let may_have_one = !filter.object_labels.is_empty()
                && filter.parsers.of_generation(generation).is_annotated();
            let labels_tell = all_are_labels && is_labelled_by_objects(catalog, generation);
            if may_have_one && !labels_tell {
                filter.generations_to_read.insert(generation);
            }
        }
        Ok(filter)
    }

    /// The chosen names. It is empty if every sample is kept.
    pub fn names(&self) -> &BTreeSet<String> {
        &self.names
    }

    /// Whether the index alone cannot tell which samples to keep.
    pub fn reads_shards(&self) -> bool {
        !self.generations_to_read.is_empty()
    }

    pub(crate) fn keeps_class(&self, name: &str) -> bool {
        self.names.is_empty() || self.names.contains(name)
    }

    /// A view of the samples that have any of the classes, in the dataset's order. It reads shards
    /// only to find objects, fails if one is damaged, and warns of annotations that are malformed.
    pub fn apply(&self, dataset: &Dataset, progress: &dyn Progress) -> Result<Dataset> {
        if self.names.is_empty() {
            return Ok(dataset.clone());
        }
        let mut kept = Vec::new();
        let mut undecided = Vec::new();
        for index in 0..dataset.len() {
            if index % 65_536 == 0 {
                interrupt::check()?;
            }
            let (segment, position, _) = dataset.entry(index)?;
            let labels = segment.labels(position)?;
            let generation = dataset.generation(index)?;
            if labels.iter().any(|label| self.labels.contains(label)) {
                kept.push(index);
            } else if self.generations_to_read.contains(&generation) {
                undecided.push(index);
            }
        }
        if !undecided.is_empty() {
            kept.extend(self.with_objects(dataset, &undecided, progress)?);
            kept.sort_unstable();
        }
        dataset.select(&kept)
    }

    /// Those of the samples that have an object of a chosen class.
    fn with_objects(
        &self,
        dataset: &Dataset,
        indices: &[usize],
        progress: &dyn Progress,
    ) -> Result<Vec<usize>> {
        let mut sizes = Vec::new();
        for &index in indices {
            let (_, _, shard) = dataset.entry(index)?;
            sizes.push(shard.bytes / shard.samples.max(1));
        }
        let bytes = sizes.iter().copied().fold(0, u64::saturating_add);
        progress.begin("finding objects", Unit::Bytes(bytes));

        let mut found = Vec::new();
        let mut malformed = 0;
        for (at, sample) in dataset.select(indices)?.iter().enumerate() {
            interrupt::check()?;
            progress.advance(sizes[at]);
            match sample?.objects_by(&self.parsers) {
                Ok(objects) => {
                    let mut labels = objects.items.iter().map(|object| object.label);
                    if labels.any(|label| self.object_labels.contains(&label)) {
                        found.push(indices[at]);
                    }
                }
                Err(error) if error.kind() == ErrorKind::Data => malformed += 1,
                Err(error) => return Err(error),
            }
        }
        if malformed > 0 {
            warning::report(&format!(
                "{malformed} samples of {} are left out, as their annotations cannot be read; \
                 `shardpack validate` lists them",
                dataset.split()
            ));
        }
        Ok(found)
    }
}

fn label_of(name: &str, classes: &[String]) -> Option<u32> {
    let position = classes.iter().position(|class| class == name)?;
    Some(position as u32)
}

/// `pack` labels a COCO sample with the classes of its objects, unless it is given other labels.
fn is_labelled_by_objects(catalog: &Catalog, number: u32) -> bool {
    let manifest = catalog.manifest();
    let mut generations = manifest.generations.iter();
    let Some(generation) = generations.find(|generation| generation.number == number) else {
        return false;
    };
    let Some(table) = &generation.objects else {
        return false;
    };
    let has_other_labels = ["labels", "label_regex"]
        .iter()
        .any(|option| generation.options.contains_key(*option));
    let is_coco = table.formats == [Format::Coco.name()];
    manifest.multi_label && is_coco && !has_other_labels
}

fn unknown_class(name: &str, classes: &[String], object_classes: &[String]) -> Error {
    let known = BTreeSet::from_iter(classes.iter().chain(object_classes).map(String::as_str));
    if known.is_empty() {
        return Error::usage(format!("there is no class {name:?}: the dataset has none"));
    }
    let listed = examples(&known);
    Error::usage(format!("there is no class {name:?}, only {listed}")).suggest(name, known)
}
