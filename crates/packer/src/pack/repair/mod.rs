//! `--repair`: builds the damaged files of a dataset again from its source, to the manifest's hashes.

mod planner;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;
use shardpack_format::index;
use shardpack_format::manifest::{Segment, StoredFile};
use shardpack_reader_core::Catalog;
use shardpack_runtime::{
    Error, ErrorExt, ErrorKind, Progress, Result, Unit, parallel_map, printable,
};
use shardpack_source::Source;
use shardpack_storage::{Store, StoreExt};

use self::planner::Planner;
use crate::Options;
use crate::build::Builder;
use crate::destination::claim::Job;
use crate::destination::output::{Output, Written, has_content};
use crate::destination::{Destination, NewFile, Outcome, Run};
use crate::edition::{describe_index, write_index};
use crate::recipe::PlannedShard;

const SOURCE_DIFFERS: &str = "the source has other files than were packed, or they have changed";

/// Returns the names of the files that were rebuilt. Each is first built for its hash alone, so that what
/// is left of a damaged file goes only when a whole one can take its place.
pub(super) fn repair(
    tree: &Store,
    source: &Source,
    destination: &Destination,
    options: &Options,
    progress: &dyn Progress,
) -> Result<Vec<String>> {
    let Some(catalog) = destination.catalog() else {
        return Err(destination.refuse(
            "it holds no dataset to repair".into(),
            "pack it without --repair",
        ));
    };
    let job = Job {
        work: "a repair".into(),
        input: tree.identity(),
        ..Job::default()
    };
    destination.admit(&job)?;
    let damaged = find_damaged(catalog, options.source.split.as_deref(), progress)?;
    let mut names = Vec::from_iter(damaged.iter().cloned());
    names.sort_unstable();
    if options.dry_run || names.is_empty() {
        return if options.dry_run {
            Ok(())
        } else {
            destination.keep()
        }
        .map(|()| names);
    }
    let run = destination.claim(Some(job), &[])?;
    let by_path = planner::by_path(source);
    let planner = Planner {
        tree,
        source,
        destination,
        catalog,
        options,
        damaged: &damaged,
        by_path,
    };
    let mut files = Vec::new();
    let mut failure = None;
    for (split, record) in &catalog.manifest().splits {
        for segment in record.segments.iter().filter(|segment| {
            segment
                .stored_files()
                .any(|file| damaged.contains(file.path))
        }) {
            match rebuild_segment(&planner, &run, split, segment, &mut files, progress) {
                Err(error) if error.kind() == ErrorKind::Data => failure = failure.or(Some(error)),
                done => run.end_if_failed(done)?,
            }
        }
    }
    // What could be rebuilt is kept, even if something else could not.
    let sealed = Some(catalog.manifest_bytes().into());
    destination.commit(
        &run,
        Outcome {
            manifest: catalog.manifest().clone(),
            sealed,
            files,
        },
    )?;
    failure.map_or(Ok(names), Err)
}

fn find_damaged(
    catalog: &Catalog,
    split: Option<&str>,
    progress: &dyn Progress,
) -> Result<HashSet<String>> {
    let segments = catalog
        .splits(split)?
        .into_iter()
        .flat_map(|(_, split)| &split.segments);
    let files: Vec<StoredFile<'_>> = segments.flat_map(Segment::stored_files).collect();
    progress.begin(
        "checking",
        Unit::Bytes(
            files
                .iter()
                .map(|file| file.bytes)
                .fold(0, u64::saturating_add),
        ),
    );
    let damaged = parallel_map(&files, catalog.store().concurrency().min(8), |file| {
        let is_sound = has_content(catalog.store(), file.path, file.bytes, file.blake3)?;
        progress.advance(file.bytes);
        Ok((!is_sound).then(|| file.path.to_owned()))
    })?;
    Ok(damaged.into_iter().flatten().collect())
}

/// Adds the files that it has rebuilt to `files`, even if it then fails on another.
fn rebuild_segment(
    planner: &Planner<'_>,
    run: &Run,
    split: &str,
    segment: &Segment,
    files: &mut Vec<Written>,
    progress: &dyn Progress,
) -> Result<()> {
    let Planner {
        catalog, damaged, ..
    } = planner;
    let generations = &catalog.manifest().generations;
    let generation = generations
        .iter()
        .find(|generation| generation.number == segment.generation)
        .cloned()
        .unwrap_or_default();
    let fail = |path: &str, cause: String| {
        let remedy = format!(
            "give the source and the options that it was packed with: {}",
            Value::from(generation.options.clone())
        );
        Error::data(format!("it cannot be rebuilt, as {cause}"))
            .at(catalog.store().describe(path))
            .remedy(remedy)
    };
    if let Some(shard) = segment.shards.iter().find(|shard| !shard.owned) {
        return Err(
            Error::data("another program wrote it, so it cannot be rebuilt")
                .at(catalog.store().describe(&shard.path))
                .remedy("restore it, and run `shardpack index`"),
        );
    }
    if generation.options.contains_key("writer") {
        let lost = segment
            .stored_files()
            .find(|file| damaged.contains(file.path));
        return Err(Error::data("a Writer wrote it, so no source can rebuild it")
            .at(catalog.store().describe(lost.map_or("", |file| file.path)))
            .remedy(
                "copy it from a good copy, or write the split again; `shardpack index` rebuilds an index",
            ));
    }
    let needs_index = damaged.contains(&segment.index.path);
    let (plan, mut failure) = planner.plan(split, segment, &generation, needs_index, &fail)?;
    let plan = Arc::new(plan);
    let builder = Builder::new(&plan, progress);
    let hashes: HashMap<&String, &String> = segment
        .shards
        .iter()
        .map(|shard| (&shard.path, &shard.blake3))
        .collect();
    let rebuild = |shard: &PlannedShard| {
        // It is checked before it is closed too, in case the source changes in between.
        let fill = |output: &mut Output| {
            let contents = builder.fill(shard, output)?;
            let cause = match contents.bad.first() {
                Some(skip) => format!(
                    "{} cannot be packed ({})",
                    printable(&skip.path),
                    skip.reason
                ),
                None if output.blake3()? == *hashes[&shard.path] => return Ok(contents.index),
                None => "the source has changed".into(),
            };
            Err(fail(&shard.path, cause))
        };
        let part = fill(&mut Output::default())?;
        if !damaged.contains(&shard.path) {
            return Ok::<_, Error>((None, part));
        }
        let target = run.prepare_one(NewFile::fixed(&shard.path, hashes[&shard.path]))?;
        let (file, _) = run.write(&target, fill)?;
        Ok((Some(file), part))
    };
    let built = builder.each("repairing", &plan.shards, |_, shard| match rebuild(shard) {
        Err(error) if error.kind() != ErrorKind::Data => Err(error),
        built => Ok(built),
    })?;
    let mut index = index::Builder::default();
    for shard in built {
        match shard {
            Ok((file, part)) => {
                files.extend(file);
                index.append(part, 0);
            }
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    if let Some(error) = failure {
        // It may be about a shard that is sound, and was built only for the index's sake.
        return Err(if needs_index {
            fail(&segment.index.path, SOURCE_DIFFERS.into())
        } else {
            error
        });
    }
    if needs_index {
        let (layout, record) = (index.finish(), &segment.index);
        if describe_index(&record.path, &layout)?.blake3 != record.blake3 {
            return Err(fail(&record.path, "the source's names have changed".into()));
        }
        files.push(write_index(
            run,
            NewFile::fixed(&record.path, &record.blake3),
            &layout,
        )?);
    }
    Ok(())
}
