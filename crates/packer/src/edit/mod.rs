//! Drops or relabels packed samples, with no source at hand.

mod classes;
mod requests;

use std::collections::BTreeMap;
use std::ffi::OsString;

use serde::Serialize;
use shardpack_format::Summary;
use shardpack_format::manifest::Manifest;
use shardpack_reader_core::{Catalog, DatasetExt};
use shardpack_runtime::{Error, ErrorExt, Progress, Result};
use shardpack_source::Warning;
use shardpack_storage::{Store, StoreExt};

use self::requests::Requests;
use crate::destination::claim::Job;
use crate::destination::{Destination, Outcome};
use crate::edits;
use crate::options::Options;
use crate::rewrite::{Change, ChangeKind, Changes, Rewrite, SegmentChanges};
use crate::shard::piece::Schema;
use crate::shard::stats::Stats;

/// What to edit. The fields are the command's options.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct EditOptions {
    /// A file of keys to drop, one a line, or a table with a column `key`.
    pub drop: Option<OsString>,
    /// A table of keys and their new classes. A sample that has no row stays as it is.
    pub labels: Option<OsString>,
    /// The split that the keys are in, where several have them.
    pub split: Option<String>,
    /// The encoding of those files, such as `shift_jis`.
    pub encoding: Option<String>,
    /// Forget the earlier edits, so that the next sync undoes them.
    pub clear: bool,
    /// Report, but write nothing.
    pub dry_run: bool,
}

/// What `edit --json` prints.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Edited {
    /// The dataset as it is now, or would be after a dry run.
    #[serde(flatten)]
    pub summary: Summary,
    /// Whether this was only a plan.
    pub dry_run: bool,
    /// Whether the dataset was as the files ask already.
    pub unchanged: bool,
    /// What has changed.
    pub changes: Changes,
    /// How many edits the dataset has on record.
    pub recorded_edits: usize,
    /// What may not be as the user expects.
    pub warnings: Vec<Warning>,
}

/// Drops and relabels samples in place. Only the shards that hold them are written again.
///
/// The edits are recorded, and a later pack into the dataset does not undo them.
///
/// # Errors
///
/// - [`Data`](crate::ErrorKind::Data) if a row names no sample or could mean several, or a shard
///   that is to change is damaged.
/// - [`NotFound`](crate::ErrorKind::NotFound) if the dataset or a file does not exist.
/// - [`Usage`](crate::ErrorKind::Usage) if there is nothing to do, no sample would be left, or
///   another program wrote the shards.
/// - Those that [any job](crate#errors) may have.
pub fn edit(dataset: &Store, options: &EditOptions, progress: &dyn Progress) -> Result<Edited> {
    if options.drop.is_none() && options.labels.is_none() && !options.clear {
        return Err(
            Error::usage("there is nothing to edit").remedy("pass --drop, --labels or --clear")
        );
    }
    let destination = Destination::open_unless(dataset, options.dry_run)?;
    let catalog = match destination.catalog() {
        Some(catalog) => catalog.clone(),
        None => Catalog::open(dataset.clone())?,
    };
    let mut manifest = catalog.manifest().clone();
    if options.clear {
        let only = options.split.as_ref();
        manifest
            .edits
            .retain(|edit| only.is_some_and(|only| *only != edit.split));
    }
    let requests = Requests::read(&catalog, options)?;
    let mut changes = Changes::default();
    let by_segment = plan(&requests, &mut manifest, &mut changes)?;
    let schema = Schema {
        classes: manifest.classes.clone(),
        multi_label: manifest.multi_label,
        ..Schema::default()
    };
    let rewrite = Rewrite::plan(
        &destination,
        &catalog,
        by_segment,
        &schema,
        &Options::default(),
        &[],
    )?;
    changes.rewritten_shards = rewrite.changed_shards();

    let unchanged = changes.samples.is_empty() && manifest == *catalog.manifest();
    let job = Job {
        work: "an edit".into(),
        input: dataset.identity(),
        ..Job::default()
    };
    destination.admit(&job)?;
    let mut foreseen = manifest.clone();
    rewrite.foresee(&mut foreseen)?;
    let manifest = match (unchanged, options.dry_run) {
        (true, true) => manifest,
        (true, false) => destination.keep().map(|()| manifest)?,
        (false, true) => foreseen,
        (false, false) => {
            let run = destination.claim(Some(job), &rewrite.files())?;
            let mut outcome = Outcome {
                manifest,
                sealed: None,
                files: Vec::new(),
            };
            let built = rewrite.build(
                &run,
                &mut outcome,
                &mut Vec::new(),
                &mut Stats::default(),
                progress,
            );
            run.end_if_failed(built)?;
            destination.commit(&run, outcome)?
        }
    };
    Ok(Edited {
        summary: (&manifest).into(),
        dry_run: options.dry_run,
        unchanged,
        changes,
        recorded_edits: manifest.edits.len(),
        warnings: requests.warnings,
    })
}

/// Sorts the requests by segment, and puts their classes and their record in the manifest.
fn plan(
    requests: &Requests,
    manifest: &mut Manifest,
    changes: &mut Changes,
) -> Result<Vec<SegmentChanges>> {
    manifest.classes.clone_from(&requests.classes.names);
    let mut by_segment: BTreeMap<(&str, usize), BTreeMap<u64, Change>> = BTreeMap::new();
    let mut recorded = Vec::new();
    for (pick, labels) in &requests.labels {
        let dataset = &requests.datasets[pick.input as usize];
        let split = dataset.split();
        let (index, position, _) = dataset.entry(pick.index)?;
        let generation = dataset.generation(pick.index)?;
        let mut segments = manifest.splits[split].segments.iter();
        let segment = segments
            .position(|segment| segment.generation == generation)
            .unwrap_or(0);
        let (change, kind) = match labels {
            Some(labels) => (Change::Relabel(labels.clone()), ChangeKind::Relabelled),
            None => (Change::Drop, ChangeKind::Removed),
        };
        by_segment
            .entry((split, segment))
            .or_default()
            .insert(position, change);
        changes.note(kind, split, &index.key(position)?);
        let name = |&id: &u32| manifest.classes[id as usize].clone();
        let classes = labels
            .as_ref()
            .map(|labels| labels.iter().map(name).collect());
        recorded.push(edits::of_sample(split, index, position, classes)?);
    }
    edits::record(&mut manifest.edits, recorded);
    let of_segment = |((split, segment), changes): ((&str, usize), _)| SegmentChanges {
        split: split.into(),
        segment,
        changes,
        replacements: None,
    };
    Ok(by_segment.into_iter().map(of_segment).collect())
}
