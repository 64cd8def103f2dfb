//! `--repair`: builds the damaged files of a dataset again from its source, to the manifest's
//! hashes.

mod planner;
mod segment;

use std::collections::HashSet;

use shardpack_format::manifest::{Segment, StoredFile};
use shardpack_reader_core::Catalog;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result, Unit, parallel_map};
use shardpack_source::Source;
use shardpack_storage::{Store, StoreExt};

use self::planner::Planner;
use self::segment::SegmentRepair;
use crate::destination::claim::Job;
use crate::destination::output::{Written, has_content};
use crate::destination::{Destination, NewFile, Outcome, Run};
use crate::kept;
use crate::options::Options;

/// Returns the names of the files that were rebuilt.
pub(super) fn repair(
    tree: &Store,
    source: &Source,
    destination: &Destination,
    options: &Options,
    progress: &dyn Progress,
) -> Result<Vec<String>> {
    let Some(catalog) = destination.catalog() else {
        let error = destination.refuse("it holds no dataset to repair");
        return Err(error.remedy("pack it without --repair"));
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
    if options.dry_run {
        return Ok(names);
    }
    if names.is_empty() {
        destination.keep()?;
        return Ok(names);
    }

    let run = destination.claim(Some(job), &[])?;
    let planner = Planner {
        tree,
        source,
        destination,
        catalog,
        options,
        damaged: &damaged,
        by_path: planner::by_path(source),
    };
    let mut files = Vec::new();
    let mut failure = None;
    for (name, split) in &catalog.manifest().splits {
        for segment in &split.segments {
            if planner.first_damaged(segment).is_none() {
                continue;
            }
            let repair = SegmentRepair::new(&planner, &run, name, segment);
            match repair.rebuild(&mut files, progress) {
                Err(error) if error.kind() == ErrorKind::Data => failure = failure.or(Some(error)),
                done => run.end_if_failed(done)?,
            }
        }
    }
    let kept_files = restore_kept_files(catalog, source, &damaged, &run, &mut files);
    match kept_files {
        Err(error) if error.kind() == ErrorKind::Data => failure = failure.or(Some(error)),
        done => run.end_if_failed(done)?,
    }
    // What could be rebuilt is kept, even if something else could not.
    let outcome = Outcome {
        manifest: catalog.manifest().clone(),
        sealed: Some(catalog.manifest_bytes().into()),
        files,
    };
    destination.commit(&run, outcome)?;
    failure.map_or(Ok(names), Err)
}

fn restore_kept_files(
    catalog: &Catalog,
    source: &Source,
    damaged: &HashSet<String>,
    run: &Run,
    files: &mut Vec<Written>,
) -> Result<()> {
    for input in catalog
        .manifest()
        .generations
        .iter()
        .flat_map(|it| &it.inputs)
    {
        let Some(copy) = input
            .kept
            .as_ref()
            .filter(|copy| damaged.contains(&copy.path))
        else {
            continue;
        };
        if files.iter().any(|file| file.path == copy.path) {
            continue;
        }
        let Some(bytes) = kept::read_again(source, input)? else {
            let cause = format!(
                "it cannot be rebuilt, as the source has no {} as it was",
                input.path
            );
            let remedy = "give the source and the options that it was packed with";
            return Err(Error::data(cause)
                .at(catalog.store().describe(&copy.path))
                .remedy(remedy));
        };
        files.push(kept::write(
            run,
            NewFile::fixed(&copy.path, &copy.blake3),
            &bytes,
        )?);
    }
    Ok(())
}

fn find_damaged(
    catalog: &Catalog,
    split: Option<&str>,
    progress: &dyn Progress,
) -> Result<HashSet<String>> {
    let mut files: Vec<StoredFile<'_>> = Vec::new();
    for (_, split) in catalog.splits(split)? {
        files.extend(split.segments.iter().flat_map(Segment::stored_files));
    }
    files.extend(catalog.manifest().kept_files().filter(|_| split.is_none()));
    let sizes = files.iter().map(|file| file.bytes);
    progress.begin("checking", Unit::Bytes(sizes.fold(0, u64::saturating_add)));
    let store = catalog.store();
    let damaged = parallel_map(&files, store.concurrency().min(8), |file| {
        let is_sound = has_content(store, file.path, file.bytes, file.blake3)?;
        progress.advance(file.bytes);
        Ok((!is_sound).then(|| file.path.to_owned()))
    })?;
    Ok(damaged.into_iter().flatten().collect())
}
