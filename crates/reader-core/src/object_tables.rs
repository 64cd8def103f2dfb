//! Finds the tables by which a dataset's annotations are read: in its manifest, or else by a scan.
//!
//! The classes of objects are the same in all splits, so a scan covers them all.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use shardpack_format::manifest::{Generation, ObjectTable, Segment};
use shardpack_objects::{Format, Parsers, Survey};
use shardpack_runtime::{Error, ErrorKind, Result, interrupt, warning};

use crate::catalog::Catalog;
use crate::dataset::Dataset;

/// So many fields of each format are read to tell whether a generation has annotations at all.
/// They are the largest, since most images may show nothing.
const PROBES: usize = 4;
/// A quick look chooses them among so many samples of each segment.
const QUICK_LOOK_SAMPLES: u64 = 4096;

/// A sample with a field that may hold annotations.
struct Candidate {
    /// In its split.
    index: usize,
    format: Format,
    field_bytes: u32,
}

impl Catalog {
    /// The classes of its objects, and how to read them. A scan, if one is needed, is made once.
    pub fn object_parsers(&self) -> Result<&Arc<Parsers>> {
        let whole = self.whole();
        whole.parsers().get_or_try_init(|| {
            let tables = whole.object_tables(&Segment::samples)?;
            Ok(Box::new(Arc::new(Parsers::new(&tables))))
        })
    }

    /// The same, if that takes no scan.
    pub fn known_object_parsers(&self) -> Option<&Arc<Parsers>> {
        let whole = self.whole();
        if let Some(parsers) = whole.parsers().get() {
            return Some(parsers);
        }
        let has_table = |segment: &Segment| whole.recorded_table(segment.generation).is_some();
        if !whole.manifest().segments().all(has_table) {
            return None;
        }
        whole.object_parsers().ok()
    }

    /// Whether the manifest or a few samples show annotations. A dataset that has no JSON, XML or
    /// text costs no read of a shard, and one that cannot be read shows none.
    pub fn appears_annotated(&self) -> Result<bool> {
        let limit = |segment: &Segment| segment.samples().min(QUICK_LOOK_SAMPLES);
        for generation in self.generations_in_use() {
            if self.recorded_table(generation).is_some() {
                return Ok(true);
            }
            match self.probe(generation, &limit) {
                Ok(true) => return Ok(true),
                Err(error) if error.kind() == ErrorKind::Interrupted => return Err(error),
                Ok(false) | Err(_) => {}
            }
        }
        Ok(false)
    }

    /// The table of each generation that has annotations. Where the manifest has none, it is
    /// derived from as many of each segment's first samples as `limit` says.
    pub fn object_tables(
        &self,
        limit: &dyn Fn(&Segment) -> u64,
    ) -> Result<BTreeMap<u32, ObjectTable>> {
        let mut tables = BTreeMap::new();
        for generation in self.generations_in_use() {
            let table = match self.recorded_table(generation) {
                Some(table) => Some(table.clone()),
                None if self.probe(generation, limit)? => {
                    let survey = self.scan(generation, limit)?;
                    let earlier = Vec::from_iter(tables.values());
                    survey.table(self.classes_from_annotations(generation, &survey), &earlier)
                }
                None => None,
            };
            tables.extend(table.map(|table| (generation, table)));
        }
        Ok(tables)
    }

    fn generations_in_use(&self) -> BTreeSet<u32> {
        let segments = self.manifest().segments();
        segments.map(|segment| segment.generation).collect()
    }

    fn generation(&self, number: u32) -> Option<&Generation> {
        let mut generations = self.manifest().generations.iter();
        generations.find(|generation| generation.number == number)
    }

    /// The table that the manifest has for a generation.
    pub fn recorded_table(&self, generation: u32) -> Option<&ObjectTable> {
        self.generation(generation)?.objects.as_ref()
    }

    /// The dataset's classes, unless the generation's labels are known to be of something else.
    fn classes_from_annotations(&self, generation: u32, survey: &Survey) -> &[String] {
        let manifest = self.manifest();
        let is_relabelled = self.generation(generation).is_some_and(|generation| {
            generation.options.contains_key("labels")
                || generation.options.contains_key("label_regex")
        });
        if is_relabelled || (survey.has_labels() && !manifest.multi_label) {
            return &[];
        }
        &manifest.classes
    }

    /// Whether the largest of a generation's fields hold annotations.
    fn probe(&self, generation: u32, limit: &dyn Fn(&Segment) -> u64) -> Result<bool> {
        let mut survey = Survey::default();
        for dataset in self.splits_of(generation)? {
            let mut largest: BTreeMap<Format, BTreeSet<_>> = BTreeMap::new();
            visit_candidates(&dataset, generation, limit, |candidate| {
                let kept = largest.entry(candidate.format).or_default();
                kept.insert((Reverse(candidate.field_bytes), candidate.index));
                if kept.len() > PROBES {
                    kept.pop_last();
                }
            })?;
            let indices = largest.values().flatten().map(|&(_, index)| index);
            let indices = Vec::from_iter(BTreeSet::from_iter(indices));
            let damaged = add_samples(&dataset, &indices, &mut survey)?;
            // With nothing to go by, it would be wrong to say that there are no objects.
            if let Some(first) = damaged.first()
                && damaged.len() == indices.len()
            {
                return Err(first.clone());
            }
            if survey.has_objects() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn scan(&self, generation: u32, limit: &dyn Fn(&Segment) -> u64) -> Result<Survey> {
        let mut survey = Survey::default();
        for dataset in self.splits_of(generation)? {
            let mut indices = Vec::new();
            visit_candidates(&dataset, generation, limit, |it| indices.push(it.index))?;
            indices.dedup();
            let damaged = add_samples(&dataset, &indices, &mut survey)?;
            if let Some(first) = damaged.first() {
                dataset.split.catalog.check_present()?;
                warning::report(&format!(
                    "the classes of objects were found without {} samples that cannot be read, \
                     such as {first}",
                    damaged.len()
                ));
            }
        }
        Ok(survey)
    }

    fn splits_of(&self, generation: u32) -> Result<Vec<Dataset>> {
        let uncached = self.without_cache();
        let mut datasets = Vec::new();
        for (name, split) in &self.manifest().splits {
            if split.segments.iter().any(|it| it.generation == generation) {
                datasets.push(uncached.dataset(Some(name))?);
            }
        }
        Ok(datasets)
    }
}

fn visit_candidates(
    dataset: &Dataset,
    generation: u32,
    limit: &dyn Fn(&Segment) -> u64,
    mut visit: impl FnMut(Candidate),
) -> Result<()> {
    let split = &dataset.split;
    let records = &split.catalog.manifest().splits[&split.name].segments;
    for (segment, record) in split.segments.iter().zip(records) {
        if record.generation != generation {
            continue;
        }
        for within in 0..limit(record) {
            if within % 65_536 == 0 {
                interrupt::check()?;
            }
            for (name, field_bytes) in segment.index.fields(within)? {
                if let Some(format) = Format::of_field(&name).filter(|_| field_bytes > 0) {
                    visit(Candidate {
                        index: (segment.positions.start + within) as usize,
                        format,
                        field_bytes,
                    });
                }
            }
        }
    }
    Ok(())
}

/// Returns the errors of the samples that are damaged.
fn add_samples(dataset: &Dataset, indices: &[usize], survey: &mut Survey) -> Result<Vec<Error>> {
    let mut damaged = Vec::new();
    if indices.is_empty() {
        return Ok(damaged);
    }
    for sample in &dataset.select(indices)? {
        interrupt::check()?;
        let added = sample.and_then(|sample| {
            survey.add(&sample.parse()?, &sample.labels()?);
            Ok(())
        });
        match added {
            Err(error) if error.kind() == ErrorKind::Data => damaged.push(error),
            other => other?,
        }
    }
    Ok(damaged)
}
