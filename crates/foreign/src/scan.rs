//! Reads one shard through, and makes its part of the index.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::Mutex;

use shardpack_format::foreign::{self, FieldNames};
use shardpack_format::index::{Builder, Entry, Hashes, ImageRow, Row};
use shardpack_format::{Compression, Field, ShardFormat, content_hash, image_field, limits};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result};
use shardpack_storage::Store;

use crate::Problem;
use crate::entry_point_finder::{EntryPointFinder, EntryPointSearch};
use crate::file_names::without_suffix;
use crate::labels::{ClassNames, Labels, named_label_field, names_in};
use crate::naming::Naming;
use crate::shards::ShardFile;
use crate::walk::{Extent, WalkSummary, walk};

/// The index gives a name's length one byte, and a list of numbers adds `.json`.
const MAX_NAME_BYTES: usize = 250;

/// What the scans of all shards have in common.
pub(crate) struct Scanner<'a> {
    pub(crate) store: &'a Store,
    pub(crate) format: ShardFormat,
    pub(crate) field_names: &'a Mutex<FieldNames>,
    pub(crate) number_keys: bool,
    /// If entry points are asked for.
    pub(crate) finder: Option<EntryPointFinder>,
    /// For labels that are stored as names, once all of those are known.
    pub(crate) label_ids: BTreeMap<String, u32>,
    pub(crate) progress: &'a dyn Progress,
}

/// What one shard holds.
pub(crate) struct Scan<'a> {
    pub(crate) file: &'a ShardFile,
    pub(crate) index: Builder,
    pub(crate) samples: Vec<ScannedSample>,
    pub(crate) blake3: String,
    pub(crate) classes: ClassNames,
    pub(crate) has_label_lists: bool,
    /// The names that samples have in place of labels, and that the scanner has no id for.
    pub(crate) label_names: BTreeSet<String>,
    pub(crate) problems: Vec<Problem>,
}

/// What it takes to find and report a key that comes twice.
pub(crate) struct ScannedSample {
    pub(crate) key_hash: u128,
    pub(crate) offset: u64,
}

/// The sample at hand.
struct Sample<'a> {
    extent: &'a Extent<'a>,
    key: &'a str,
    fields: &'a [Field<'a>],
    class_names: &'a [String],
    label_ids: &'a BTreeMap<String, u32>,
}

impl Scanner<'_> {
    /// A shard that is damaged gives no samples, and a [`Problem`].
    pub(crate) fn scan<'a>(&self, file: &'a ShardFile) -> Result<Scan<'a>> {
        let mut scan = Scan::new(file);
        let mut naming = Naming::new(self.field_names);
        let mut search = self.finder.as_ref().map(EntryPointFinder::begin);
        let summary = walk(
            self.store,
            (&file.path, file.bytes),
            (self.format, Compression::None),
            self.progress,
            |extent| self.visit(&extent, &mut naming, &mut scan, search.as_mut()),
        );
        match summary {
            Ok(summary) => {
                if let Some(search) = search {
                    *scan.index.entry_points() = search.finish()?;
                }
                scan.finish(summary);
            }
            Err(error) if matches!(error.kind(), ErrorKind::Data | ErrorKind::NotFound) => {
                let problem = Problem::error("damaged", &file.path, error.message());
                scan = Scan::new(file);
                scan.problems
                    .push(problem.remedy("download or write it again"));
            }
            Err(error) => return Err(error),
        }
        Ok(scan)
    }

    fn visit(
        &self,
        extent: &Extent<'_>,
        naming: &mut Naming<'_>,
        scan: &mut Scan<'_>,
        search: Option<&mut EntryPointSearch<'_>>,
    ) -> Result<()> {
        let offset = extent.offset;
        let damaged = |cause: &dyn Display| Error::data(format!("at offset {offset}: {cause}"));
        let names = naming
            .name_sample(self.format, extent)
            .map_err(|error| damaged(&error))?;
        let key = match names.key {
            Some(key) if !self.number_keys => key,
            _ => format!("{}/{}", without_suffix(&scan.file.path), scan.samples.len()),
        };
        let fields = foreign::fields(self.format, naming.field_names(), extent.bytes)
            .map_err(|error| damaged(&error))?;
        validate(&key, &fields).map_err(|cause| damaged(&cause))?;
        let position = scan.index.samples();
        let image = scan.add(&Sample {
            extent,
            key: &key,
            fields: &fields,
            class_names: &names.classes,
            label_ids: &self.label_ids,
        });
        if let Some(search) = search
            && let Some(at) = image_field(fields.iter().map(|field| field.name))
        {
            search.add(position, &image, &fields[at].data)?;
        }
        Ok(())
    }
}

/// Fails for a sample that an index cannot describe.
fn validate(key: &str, fields: &[Field<'_>]) -> Result<(), String> {
    if let Some(pair) = fields.windows(2).find(|pair| pair[0].name == pair[1].name) {
        let name = pair[0].name;
        return Err(format!(
            "the sample {key:?} has the field {name} twice, so two samples in a row have its key"
        ));
    }
    let has_long_name = fields.iter().any(|field| field.name.len() > MAX_NAME_BYTES);
    if fields.len() > limits::FIELDS || key.len() > limits::KEY_BYTES || has_long_name {
        return Err(format!(
            "a sample is past the limit of {} fields, {MAX_NAME_BYTES} bytes in a field's name or \
             {} in a key",
            limits::FIELDS,
            limits::KEY_BYTES
        ));
    }
    Ok(())
}

impl<'a> Scan<'a> {
    fn new(file: &'a ShardFile) -> Self {
        Self {
            file,
            index: Builder::default(),
            samples: Vec::new(),
            blake3: String::new(),
            classes: ClassNames::default(),
            has_label_lists: false,
            label_names: BTreeSet::new(),
            problems: Vec::new(),
        }
    }

    /// Returns what is known of its image.
    fn add(&mut self, sample: &Sample<'_>) -> ImageRow {
        let mut labels = self.labels(sample);
        self.classes.add_sample(&labels.ids, sample.class_names);
        if labels.ids.is_empty() && !labels.is_list {
            labels = self.labels_by_name(sample);
        }
        let image = self.probe_image(sample);
        self.has_label_lists |= labels.is_list;
        self.samples.push(ScannedSample {
            key_hash: content_hash(sample.key.as_bytes()),
            offset: sample.extent.offset,
        });
        self.index.push(&Entry {
            row: Row::new(sample.extent.offset, sample.extent.bytes),
            key: sample.key,
            labels: &labels.ids,
            fields: sample.fields,
            image,
            hashes: Hashes::of(sample.fields),
            sources: &[],
            entry_points: &[],
        });
        image
    }

    fn labels(&mut self, sample: &Sample<'_>) -> Labels {
        if let Some(labels) = Labels::parse(sample.fields) {
            return labels;
        }
        let key = sample.key;
        let cause = format!("the cls of {key:?} is no class number, so such samples have no label");
        self.warn_once(self.sample_warning("bad-label", sample, &cause));
        Labels::default()
    }

    fn labels_by_name(&mut self, sample: &Sample<'_>) -> Labels {
        let mut labels = Labels::default();
        let Some(field) = named_label_field(sample.fields) else {
            return labels;
        };
        let Some(names) = names_in(field) else {
            let Sample { key, .. } = sample;
            let cause = format!(
                "the {} of {key:?} is neither a class's number nor its name, so such samples have \
                 no label",
                field.name
            );
            let warning = self.sample_warning("bad-label", sample, &cause);
            self.warn_once(warning.remedy("the loader's target= or fields= gives it"));
            return labels;
        };
        labels.is_list = names.len() > 1;
        for name in names {
            if let Some(&id) = sample.label_ids.get(&name) {
                self.classes.add_sample(&[id], &[name]);
                labels.ids.push(id);
            } else if self.label_names.len() < limits::CLASSES {
                self.label_names.insert(name);
            }
        }
        labels
    }

    fn probe_image(&mut self, sample: &Sample<'_>) -> ImageRow {
        let Some(at) = image_field(sample.fields.iter().map(|field| field.name)) else {
            return ImageRow::default();
        };
        let image = &sample.fields[at];
        match shardpack_codec::probe(&image.data) {
            Ok(info) => {
                let format = info.format.extension();
                ImageRow::new(info.width, info.height, format, info.orientation)
            }
            Err(error) => {
                let cause = format!("the {} of {:?} is bad ({error})", image.name, sample.key);
                let warning = self.sample_warning("bad-image", sample, &cause);
                self.warn_once(warning.remedy("`validate --decode` finds all such"));
                ImageRow::default()
            }
        }
    }

    fn sample_warning(&self, code: &'static str, sample: &Sample<'_>, cause: &str) -> Problem {
        let message = format!("at offset {}: {cause}", sample.extent.offset);
        Problem::warning(code, &self.file.path, message).with_key(sample.key)
    }

    /// Only a shard's first warning of each kind is kept.
    fn warn_once(&mut self, warning: Problem) {
        if self.problems.iter().all(|known| known.code != warning.code) {
            self.problems.push(warning);
        }
    }

    fn finish(&mut self, summary: WalkSummary) {
        let path = &self.file.path;
        self.blake3 = summary.blake3;
        if let Some(first) = summary.first_stray {
            let count = summary.strays;
            let message = format!(
                "{count} of its members, such as {first}, are links or have no field in their \
                 names, and are in no sample"
            );
            self.warn_once(Problem::warning("stray-member", path, message));
        }
        if let Some(offset) = summary.early_end {
            let message = format!(
                "at offset {offset}: the tar ends, and other readers stop, but more follows; we \
                 read it all"
            );
            self.warn_once(Problem::warning("early-end", path, message));
        }
        if self.samples.is_empty() {
            self.warn_once(Problem::warning("empty-shard", path, "it holds no sample"));
        }
    }
}
