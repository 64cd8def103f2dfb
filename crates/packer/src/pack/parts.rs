//! A pack in parts, which may run on many machines and never talk to each other.
//!
//! The plan lies in `.work` under the claim of the run that made it: an outline, and the samples of
//! each shard. A part only builds shards and their receipts. The last run plans again from the
//! source, and keeps the shards whose receipts fit its own plan, so nothing that a part does wrong
//! can be committed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use serde_json::{Map, Value};
use shardpack_runtime::{Error, ErrorExt, Progress, Result, parallel_map};
use shardpack_source::Source;
use shardpack_storage::{EntryKind, Store, StoreExt};

use super::plan::PackPlan;
use crate::bad_files;
use crate::build::Builder;
use crate::destination::claim::Claim;
use crate::destination::{Destination, Run};
use crate::draft::{ManifestDraft, WriteRequest};
use crate::options::Options;
use crate::part::Part;
use crate::report::Report;
use crate::shard::piece::Schema;

/// Each thread that stores a shard's samples holds a copy of them.
const MAX_PUBLISHING_THREADS: usize = 16;

/// All of a plan but its samples.
#[derive(Serialize, Deserialize)]
struct Outline {
    /// The [`signature`] of each of the plan's stores.
    signatures: Vec<String>,
    schema: Schema,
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

/// What must be the same on every machine. A folder needs nothing, since each file's time is
/// compared as it is read. An object's is not, so its URL must be the same, and the last run's
/// listing shows any change.
fn signature(store: &Store) -> Result<String> {
    if store.local_path().is_some() {
        return Ok("a folder".into());
    }
    let location = Store::with_options(store.location(), store.options())?;
    if location.local_path().is_none() {
        return Ok(store.identity().trim_end_matches('/').into());
    }
    let mut hasher = DefaultHasher::new();
    for entry in store.walk(1, |_| true, &())? {
        if let EntryKind::File { bytes, stamp } = entry.kind {
            (entry.path, bytes, stamp).hash(&mut hasher);
        }
    }
    let hash = hasher.finish();
    Ok(format!(
        "an archive whose list of files has the hash {hash:016x}"
    ))
}

/// Writes the plan for the parts to read. The outline goes last.
pub(super) fn publish(destination: &Destination, run: &Run, plan: &Arc<PackPlan>) -> Result<()> {
    Builder::new(plan.clone(), &()).prepare(run)?;
    let work = destination.work();
    let shards = Vec::from_iter(plan.partition.shards.iter().enumerate());
    let threads = destination.store.concurrency().min(MAX_PUBLISHING_THREADS);
    parallel_map(&shards, threads, |&(number, shard)| {
        let samples = ByteBuf::from(plan.samples.to_bytes(shard.samples.clone()));
        work.put(&samples_name(run.id(), number), &samples, true)
    })?;
    work.put(&outline_name(run.id()), &Outline::of(plan)?, true)
}

/// Builds the part's shards that have no receipt. It neither lists the source nor changes the
/// dataset.
pub(super) fn build(
    source: &Store,
    destination: &Store,
    part: Part,
    options: &Options,
    progress: &dyn Progress,
) -> Result<Report> {
    let destination = Destination::look(destination)?;
    let mut found = Source::default();
    let mut report = Report::begin(&destination.manifest, &found, options);
    let splits = Vec::from_iter(options.source.split.as_deref());
    let request = WriteRequest::new(options, &splits, false);
    let mut draft = ManifestDraft::new(&destination, &request)?;
    let recorded = options.recorded(&draft.schema);
    if destination.claims.is_empty() {
        return match destination.manifest.generations.last() {
            Some(last) if last.options == recorded => Ok(report.unchanged(found)),
            _ => Err(no_plan(&destination)),
        };
    }

    let (claim, outline) = read_outline(&destination)?;
    draft.generation.options = outline.check_options(&destination, options, &recorded)?;
    let stores = outline.open_stores(source, options, progress)?;
    draft.schema = outline.schema;
    let mut plan = PackPlan::empty(stores, draft, options);
    plan.was_listed_elsewhere = true;
    for number in (part.number..outline.shards.len()).step_by(part.count) {
        let name = samples_name(&claim.run, number);
        let samples: Option<ByteBuf> = destination.work().read(&name)?;
        let added = samples.and_then(|bytes| plan.samples.extend_from_bytes(&bytes));
        added.ok_or_else(|| no_plan(&destination))?;
        let (path, bytes) = &outline.shards[number];
        plan.end_shard(path, *bytes);
    }

    let tree = plan.stores[0].clone();
    let builder = Builder::new(Arc::new(plan), progress);
    let run = destination.join(claim);
    let built = run.end_if_failed(builder.build(&run))?;
    run.end_if_failed(run.finish_part())?;
    for (file, contents) in built {
        report.packed.samples += contents.index.samples();
        report.packed.shards += 1;
        report.packed.bytes += file.bytes;
        found.skipped.extend(contents.bad);
    }
    if bad_files::stop_the_run(&found.skipped, options) {
        return Err(bad_files::refuse(&tree, &mut found.skipped, options));
    }
    report.resumed_shards = builder.resumed_shards();
    Ok(report.with_skips_and_warnings(found))
}

fn no_plan(destination: &Destination) -> Error {
    destination
        .refuse("it holds no plan that this version of shardpack has made")
        .remedy("run the same command with --plan-only first")
}

/// Parts work only under the plan's claim. Under that of a last run, they would get in its way.
fn read_outline(destination: &Destination) -> Result<(&Claim, Outline)> {
    let work = destination.work();
    for claim in &destination.claims {
        let name = outline_name(&claim.run);
        if work.has(&name) {
            let outline = work.read(&name)?.ok_or_else(|| no_plan(destination))?;
            return Ok((claim, outline));
        }
    }
    Err(destination
        .refuse("another run has begun there, and has made no plan for parts")
        .remedy("let that one finish, or run the same command with --plan-only again"))
}

impl Outline {
    fn of(plan: &PackPlan) -> Result<Self> {
        let position = |folder| position_in_with(folder, &plan.options);
        let shards = plan.partition.shards.iter();
        Ok(Self {
            signatures: plan.stores.iter().map(signature).collect::<Result<_>>()?,
            schema: plan.draft.schema.clone(),
            options: Value::from(plan.draft.generation.options.clone()).to_string(),
            check: format!("{:?}", plan.options.check),
            outside: plan.stores[1..].iter().filter_map(position).collect(),
            shards: shards
                .map(|shard| (shard.path.clone(), shard.bytes))
                .collect(),
        })
    }

    /// Returns the plan's options as recorded, and fails unless the part has the same.
    fn check_options(
        &self,
        destination: &Destination,
        options: &Options,
        recorded: &Map<String, Value>,
    ) -> Result<Map<String, Value>> {
        let planned: Map<_, _> = serde_json::from_str(&self.options).map_err(Error::data)?;
        let mut names = planned.keys().chain(recorded.keys());
        let flag = match names.find(|&name| planned.get(name) != recorded.get(name)) {
            Some(name) => name.replace('_', "-"),
            None if self.check != format!("{:?}", options.check) => "check".into(),
            None => return Ok(planned),
        };
        let cause = format!("its plan was made with another --{flag}: {}", self.options);
        let remedy = "give every part the options that the plan had";
        Err(destination.refuse(&cause).remedy(remedy))
    }

    /// Opens the source and the folders outside it, and fails unless they are those of the plan.
    fn open_stores(
        &self,
        source: &Store,
        options: &Options,
        progress: &dyn Progress,
    ) -> Result<Vec<Store>> {
        let mut stores = vec![shardpack_source::open_tree(source, progress)?];
        for &at in &self.outside {
            let (_, folder) = &options.source.with[at];
            stores.push(Store::with_options(folder, source.options())?);
        }
        for (store, planned) in stores.iter().zip(&self.signatures) {
            if signature(store)? != *planned {
                let cause = format!("it is not what the plan was made of, which is {planned}");
                let error = Error::data(cause).at(store.to_string());
                return Err(error.remedy("give every part the same source, or plan again"));
            }
        }
        Ok(stores)
    }
}

fn position_in_with(folder: &Store, options: &Options) -> Option<usize> {
    options.source.with.iter().position(|(_, location)| {
        let given = Store::with_options(location, folder.options());
        given.is_ok_and(|given| given.identity() == folder.identity())
    })
}
