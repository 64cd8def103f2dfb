//! A pack in parts, which may run on many machines and never talk to each other.
//!
//! The plan lies in `.work` under the claim of the run that made it: an outline, and the samples of each
//! shard. A part only builds shards and their receipts. The last run plans again from the source, and keeps
//! the shards whose receipts fit its own plan, so nothing that a part does wrong can be committed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use shardpack_runtime::{Error, ErrorExt, Progress, Result, parallel_map};
use shardpack_source::Source;
use shardpack_storage::{EntryKind, Store, StoreExt};

use super::plan::Plan;
use crate::build::Builder;
use crate::destination::claim::Claim;
use crate::destination::{Destination, Run};
use crate::edition::{Edition, Wish};
use crate::shard::piece::Style;
use crate::{Options, Packed, Part, Report, bad_files};

#[derive(Serialize, Deserialize)]
struct Outline {
    /// The [`mark`] of each of the plan's stores.
    marks: Vec<String>,
    style: Style,
    /// As JSON.
    options: String,
    check: String,
    /// The positions in `--with` of the folders that lie outside the source.
    outside: Vec<usize>,
    /// Each one's name and expected size.
    shards: Vec<(String, u64)>,
}

fn outline_name(run: &str) -> String {
    format!("{run}.outline")
}

fn samples_name(run: &str, shard: usize) -> String {
    format!("{run}.samples-{shard}")
}

/// What must be the same on every machine. A folder needs nothing, since each file's time is compared as it is
/// read. An object's is not, so its URL must be the same, and the last run's listing shows any change.
fn mark(store: &Store) -> Result<String> {
    if store.local_path().is_some() {
        return Ok("a folder".into());
    } else if Store::with_options(store.location(), store.options())?
        .local_path()
        .is_none()
    {
        return Ok(store.identity().trim_end_matches('/').into());
    }
    let mut hasher = DefaultHasher::new();
    for entry in store.walk(1, |_| true, &())? {
        if let EntryKind::File { bytes, stamp } = entry.kind {
            (entry.path, bytes, stamp).hash(&mut hasher);
        }
    }
    Ok(format!(
        "an archive whose list of files has the hash {:016x}",
        hasher.finish()
    ))
}

/// Writes the plan for the parts to read. The outline goes last.
pub(super) fn publish(destination: &Destination, run: &Run, plan: &Arc<Plan>) -> Result<()> {
    Builder::new(plan, &()).prepare(&plan.shards, run)?;
    let work = destination.work();
    let shards = Vec::from_iter(plan.shards.iter().enumerate());
    parallel_map(
        &shards,
        destination.store.concurrency().min(16),
        |&(number, shard)| {
            let samples = serde_bytes::ByteBuf::from(plan.samples.to_bytes(shard.samples.clone()));
            work.put(&samples_name(run.id(), number), &samples, true)
        },
    )?;
    let place = |folder: &Store| {
        plan.options.source.with.iter().position(|(_, given)| {
            Store::with_options(given, folder.options())
                .is_ok_and(|given| given.identity() == folder.identity())
        })
    };
    let outline = Outline {
        marks: plan.stores.iter().map(mark).collect::<Result<_>>()?,
        style: plan.edition.style.clone(),
        options: Value::from(plan.edition.generation.options.clone()).to_string(),
        check: format!("{:?}", plan.options.check),
        outside: plan.stores[1..].iter().filter_map(place).collect(),
        shards: plan
            .shards
            .iter()
            .map(|shard| (shard.path.clone(), shard.bytes))
            .collect(),
    };
    work.put(&outline_name(run.id()), &outline, true)
}

/// Builds the part's shards that have no receipt. It neither lists the source nor changes the dataset.
pub(super) fn build(
    source: &Store,
    destination: &Store,
    part: Part,
    options: &Options,
    progress: &dyn Progress,
) -> Result<Report> {
    let (destination, mut found) = (Destination::look(destination)?, Source::default());
    let mut report = Report::begin(&destination.manifest, &found, options);
    let splits = Vec::from_iter(options.source.split.as_deref());
    let mut edition = Edition::new(&destination, &Wish::new(options, &splits, false))?;
    let (work, recorded) = (destination.work(), options.recorded(&edition.style));
    let no_plan = || {
        destination.refuse(
            "it holds no plan that this version of shardpack has made".into(),
            "run the same command with --plan-only first",
        )
    };
    if destination.claims.is_empty() {
        let is_packed = destination
            .manifest
            .generations
            .last()
            .is_some_and(|last| last.options == recorded);
        return if is_packed {
            Ok(report.unchanged(found))
        } else {
            Err(no_plan())
        };
    }
    // Parts work only under the plan's claim. Under that of a last run, they would get in its way.
    let has_plan = |claim: &&Claim| work.has(&outline_name(&claim.run));
    let Some(claim) = destination.claims.iter().find(has_plan) else {
        return Err(destination.refuse(
            "another run has begun there, and has made no plan for parts".into(),
            "let that one finish, or run the same command with --plan-only again",
        ));
    };
    let outline: Outline = work.read(&outline_name(&claim.run))?.ok_or_else(no_plan)?;
    let planned: Map<String, Value> =
        serde_json::from_str(&outline.options).map_err(Error::data)?;
    let differing = planned
        .keys()
        .chain(recorded.keys())
        .find(|&name| planned.get(name) != recorded.get(name))
        .map(|name| name.replace('_', "-"));
    if let Some(name) = differing
        .or_else(|| (outline.check != format!("{:?}", options.check)).then(|| "check".into()))
    {
        return Err(destination.refuse(
            format!(
                "its plan was made with another --{name}: {}",
                outline.options
            ),
            "give every part the options that the plan had",
        ));
    }

    (edition.style, edition.generation.options) = (outline.style, planned);
    let folders = outline
        .outside
        .iter()
        .map(|&at| Store::with_options(&options.source.with[at].1, source.options()));
    let stores: Vec<Store> = [shardpack_source::open_tree(source, progress)]
        .into_iter()
        .chain(folders)
        .collect::<Result<_>>()?;
    for (store, planned) in stores.iter().zip(&outline.marks) {
        if mark(store)? != *planned {
            let error = Error::data(format!(
                "it is not what the plan was made of, which is {planned}"
            ));
            return Err(error
                .at(store.to_string())
                .remedy("give every part the same source, or plan again"));
        }
    }
    let mut plan = Plan::empty(stores, edition, options);
    plan.is_from_afar = true;
    for (number, (path, bytes)) in outline
        .shards
        .iter()
        .enumerate()
        .skip(part.number)
        .step_by(part.count)
    {
        let samples: Option<serde_bytes::ByteBuf> = work.read(&samples_name(&claim.run, number))?;
        samples
            .and_then(|samples| plan.samples.extend_from_bytes(&samples))
            .ok_or_else(no_plan)?;
        plan.end_shard(path, *bytes);
    }
    let plan = Arc::new(plan);
    let builder = Builder::new(&plan, progress);
    let mut packed = Packed::default();
    let run = destination.join(claim);
    let built = builder
        .build(&plan.shards, &run)
        .and_then(|built| run.finish_part().map(|()| built));
    for (file, contents) in run.end_if_failed(built)? {
        (packed.samples, packed.shards, packed.bytes) = (
            packed.samples + contents.index.samples(),
            packed.shards + 1,
            packed.bytes + file.bytes,
        );
        found.skipped.extend(contents.bad);
    }
    if bad_files::stop_the_run(&found.skipped, options) {
        return Err(bad_files::refuse(
            &plan.stores[0],
            &mut found.skipped,
            options,
        ));
    }
    (report.packed, report.resumed_shards) = (packed, builder.resumed.load(Ordering::Relaxed));
    Ok(report.with_remarks(found))
}
