//! The dataset's objects as a COCO file.
//!
//! Annotations are written as the shards are read, and the images after them, from the indexes. All
//! that is held in between is each image's id.

mod ids;
mod records;

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;

use serde::Serialize;
use serde_json::Value;
use shardpack_objects::{ImageId, Objects, Parsers, merge_keypoints};
use shardpack_reader_core::{Dataset, DatasetExt, Sample, SampleExt};
use shardpack_runtime::{Error, ErrorExt, Progress, Result, Unit, interrupt, printable, warning};

use self::ids::{Ids, category_ids, to_json};
use self::records::{AnnotationRecord, CategoryRecord, ImageRecord};
use super::output::Output;
use crate::out_file::{OutFile, is_device};
use crate::unpack::{FileTree, TreeOptions, Walk};

/// Writes one file if the location ends in `.json`, and otherwise a folder with one for each split.
pub(super) fn write(
    output: Output<'_>,
    split: Option<&str>,
    progress: &dyn Progress,
) -> Result<Vec<String>> {
    let options = TreeOptions {
        split: split.map(String::from),
        ..TreeOptions::default()
    };
    let tree = FileTree::new(output.catalog, &options, progress)?;
    let categories = Categories::new(&tree)?;
    let bytes = tree.datasets().iter().map(stored_bytes).sum();
    progress.begin("exporting", Unit::Bytes(bytes));

    let mut walk = tree.walk();
    let mut write_file = |file: OutFile, datasets: Range<usize>| {
        let document = Document {
            tree: &tree,
            categories: &categories,
            progress,
            file,
            records_in_list: 0,
            image_ids: Ids::default(),
            labels_with_keypoints: BTreeSet::new(),
        };
        document.write(datasets, &mut walk)
    };
    if output.is_json_file() || is_device(Path::new(output.location)) {
        return Ok(vec![write_file(output.file()?, 0..tree.datasets().len())?]);
    }
    let mut written = Vec::new();
    for (at, dataset) in tree.datasets().iter().enumerate() {
        let file = output.file_in_folder(format!("instances_{}.json", dataset.split()))?;
        written.push(write_file(file, at..at + 1)?);
    }
    Ok(written)
}

/// What all the files have in common.
struct Categories {
    parsers: Parsers,
    /// By label.
    ids: Vec<Value>,
    keypoint_count: usize,
    keypoint_names: Vec<String>,
}

impl Categories {
    fn new(tree: &FileTree) -> Result<Self> {
        let catalog = tree.catalog();
        let tables = catalog.object_tables(&|segment| segment.samples())?;
        if tables.is_empty() {
            return Err(Error::usage("it has no boxes, masks or keypoints")
                .at(catalog.store().to_string())
                .remedy("for its labels, export a table with --to csv"));
        }
        let parsers = Parsers::new(&tables);
        let keypoints = merge_keypoints(tables.values().flat_map(|table| &table.keypoints));
        Ok(Self {
            ids: category_ids(parsers.classes(), &tables),
            parsers,
            keypoint_count: keypoints.as_ref().map_or(0, |it| it.count),
            keypoint_names: keypoints.map(|it| it.names).unwrap_or_default(),
        })
    }
}

/// One file while it is written.
struct Document<'a> {
    tree: &'a FileTree,
    categories: &'a Categories,
    progress: &'a dyn Progress,
    file: OutFile,
    /// How many the list that is being written has so far.
    records_in_list: u64,
    image_ids: Ids,
    labels_with_keypoints: BTreeSet<u32>,
}

impl Document<'_> {
    /// `numbers` are positions among the tree's datasets. Returns the file's name.
    fn write(mut self, numbers: Range<usize>, walk: &mut Walk<'_>) -> Result<String> {
        let datasets = &self.tree.datasets()[numbers.clone()];
        // `pycocotools` needs `info` to load results.
        write!(self.file, "{{\"info\": {{}},\n\"licenses\": [")?;
        self.begin_list("annotations")?;
        let ids = self.write_annotations(datasets)?;
        self.begin_list("images")?;
        for (number, ids) in numbers.zip(ids) {
            self.write_images(number, &ids, walk)?;
        }
        self.begin_list("categories")?;
        self.write_categories()?;
        writeln!(self.file, "]}}")?;
        self.file.finish()
    }

    /// Returns the id of each image of each dataset.
    fn write_annotations(&mut self, datasets: &[Dataset]) -> Result<Vec<Vec<ImageId>>> {
        // A new id could be one that a later image has of its own, so those that need one wait.
        let must_wait = self.has_own_ids(datasets)?;
        let mut all_ids = Vec::new();
        let mut all_waiting = Vec::new();
        for dataset in datasets {
            let mut ids = vec![None; dataset.len()];
            let annotated = self.annotated_samples(dataset)?;
            all_waiting.push(self.write_objects(dataset, &annotated, must_wait, &mut ids)?);
            all_ids.push(ids);
        }
        let mut complete = Vec::new();
        for ((dataset, waiting), mut ids) in datasets.iter().zip(all_waiting).zip(all_ids) {
            self.write_objects(dataset, &waiting, false, &mut ids)?;
            let or_new = |id: Option<ImageId>| id.unwrap_or_else(|| self.image_ids.new_id());
            complete.push(ids.into_iter().map(or_new).collect());
        }
        Ok(complete)
    }

    /// Whether the first sample of any run has an id, as all from a COCO file do.
    fn has_own_ids(&self, datasets: &[Dataset]) -> Result<bool> {
        for dataset in datasets {
            let mut first = 0;
            for segment in &dataset.catalog().manifest().splits[dataset.split()].segments {
                if segment.samples() > 0 && self.objects(&dataset.get(first)?)?.image_id.is_some() {
                    return Ok(true);
                }
                first += segment.samples() as usize;
            }
        }
        Ok(false)
    }

    fn annotated_samples(&self, dataset: &Dataset) -> Result<Vec<usize>> {
        let parsers = &self.categories.parsers;
        let mut indices = Vec::new();
        for index in 0..dataset.len() {
            let parser = parsers.of_generation(dataset.generation(index)?);
            if parser.is_annotated() {
                indices.push(index);
            }
        }
        Ok(indices)
    }

    /// Gives these samples their `ids`, and returns those whose objects still wait for one.
    fn write_objects(
        &mut self,
        dataset: &Dataset,
        indices: &[usize],
        must_wait: bool,
        ids: &mut [Option<ImageId>],
    ) -> Result<Vec<usize>> {
        let mean_sample_bytes = stored_bytes(dataset) / dataset.len().max(1) as u64;
        let mut waiting = Vec::new();
        for (sample, &index) in dataset.select(indices)?.iter().zip(indices) {
            interrupt::check()?;
            let mut objects = self.objects(&sample?)?;
            let own_id = objects.image_id.take();
            let id = match own_id.filter(|id| self.image_ids.claim(id)) {
                Some(id) => id,
                None if must_wait => {
                    waiting.extend((!objects.items.is_empty()).then_some(index));
                    continue;
                }
                None => self.image_ids.new_id(),
            };
            self.write_objects_of(&to_json(&id), &objects)?;
            ids[index] = Some(id);
            self.progress.advance(mean_sample_bytes);
        }
        Ok(waiting)
    }

    fn objects(&self, sample: &Sample) -> Result<Objects> {
        sample.objects_by(&self.categories.parsers)
    }

    fn write_objects_of(&mut self, image_id: &Value, objects: &Objects) -> Result<()> {
        let categories = self.categories;
        for object in &objects.items {
            let id = self.records_in_list + 1;
            let category_id = &categories.ids[object.label as usize];
            let keypoints = categories.keypoint_count;
            let record = AnnotationRecord::new(id, image_id, category_id, object, keypoints);
            if record.has_keypoints() {
                self.labels_with_keypoints.insert(object.label);
            }
            self.add(&record)?;
        }
        Ok(())
    }

    fn write_images(&mut self, number: usize, ids: &[ImageId], walk: &mut Walk<'_>) -> Result<()> {
        let dataset = &self.tree.datasets()[number];
        let mut garbled = Vec::new();
        for (index, id) in ids.iter().enumerate() {
            interrupt::check()?;
            let first_file = walk.sample(number, index)?.into_iter().next();
            let path = first_file.map(|entry| entry.path).unwrap_or_default();
            if str::from_utf8(&path).is_err() {
                garbled.push(printable(&path));
            }
            let (segment, position, _) = dataset.entry(index)?;
            let (width, height) = segment.image(position)?.size();
            self.add(&ImageRecord {
                id: to_json(id),
                file_name: &String::from_utf8_lossy(&path),
                width,
                height,
                split: dataset.split(),
            })?;
        }
        if !garbled.is_empty() {
            warning::report(&format!(
                "JSON cannot hold names that are not UTF-8, so the file_name of {} is not the \
                 file's; rename such files in the source, and run `pack --sync`",
                shardpack_source::examples(&garbled)
            ));
        }
        Ok(())
    }

    fn write_categories(&mut self) -> Result<()> {
        let categories = self.categories;
        for (label, name) in categories.parsers.classes().iter().enumerate() {
            let mut keypoints = categories.keypoint_names.as_slice();
            if !self.labels_with_keypoints.contains(&(label as u32)) {
                keypoints = &[];
            }
            let id = &categories.ids[label];
            self.add(&CategoryRecord {
                id,
                name,
                keypoints,
            })?;
        }
        Ok(())
    }

    /// Ends the list before it.
    fn begin_list(&mut self, name: &str) -> Result<()> {
        self.records_in_list = 0;
        Ok(write!(self.file, "],\n\"{name}\": [")?)
    }

    /// Each record has a line, so that files can be compared and searched.
    fn add(&mut self, record: &impl Serialize) -> Result<()> {
        let separator = if self.records_in_list > 0 { ",\n" } else { "\n" };
        self.records_in_list += 1;
        self.file.write_all(separator.as_bytes())?;
        Ok(serde_json::to_writer(&mut self.file, record).map_err(io::Error::from)?)
    }
}

fn stored_bytes(dataset: &Dataset) -> u64 {
    let split = &dataset.catalog().manifest().splits[dataset.split()];
    split.shards().map(|shard| shard.bytes).sum()
}
