//! `--repair`: builds the damaged files of a dataset again from its source, to the manifest's hashes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;
use shardpack_format::manifest::{Generation, Segment, StoredFile};
use shardpack_format::{content_hash, index, order_hash};
use shardpack_reader::{Catalog, SegmentIndex};
use shardpack_source::{Sample, Samples, Source};
use shardpack_storage::{Error, ErrorKind, Progress, Result, Store, Unit, parallel_map, printable};

use crate::Options;
use crate::build::Builder;
use crate::claim::Job;
use crate::destination::{Destination, Outcome};
use crate::edition::{Edition, Mode, Wish, nowhere, write_index};
use crate::plan::{Plan, PlannedShard, stores};
use crate::staging::{Output, Written, has_content};

const SOURCE_DIFFERS: &str = "the source has other files than were packed, or they have changed";

struct Repair<'a> {
    tree: &'a Store,
    source: &'a Source,
    destination: &'a Destination,
    catalog: &'a Catalog,
    options: &'a Options,
    progress: &'a dyn Progress,
    damaged: &'a HashSet<String>,
    /// Each sample of the source by the hash of its first file's path.
    by_path: HashMap<u128, (&'a Samples, usize)>,
}

/// Returns the names of the files that were rebuilt. Each is first built for its hash alone, so that what
/// is left of a damaged file goes only when a whole one can take its place.
pub(crate) fn repair(
    tree: &Store,
    source: &Source,
    destination: &mut Destination,
    options: &Options,
    progress: &dyn Progress,
) -> Result<Vec<String>> {
    let Some(catalog) = destination.catalog.clone() else {
        return Err(destination.refuse("it holds no dataset to repair".into(), "pack it without --repair"));
    };
    let job = Job { work: "a repair".into(), input: tree.identity(), ..Job::default() };
    destination.admit(&job)?;
    let damaged = find_damaged(&catalog, options.source.split.as_deref(), progress)?;
    let mut names = Vec::from_iter(damaged.iter().cloned());
    names.sort_unstable();
    if options.dry_run || names.is_empty() {
        return if options.dry_run { Ok(()) } else { destination.keep() }.map(|()| names);
    }
    destination.claim(Some(job), Vec::new())?;
    let lists = source.splits.iter().map(|split| &split.samples);
    let by_path = lists
        .flat_map(|list| {
            list.iter().enumerate().map(move |(at, sample)| (content_hash(&sample.files[0].path), (list, at)))
        })
        .collect();
    let repair = Repair {
        tree,
        source,
        destination,
        catalog: &catalog,
        options,
        progress,
        damaged: &damaged,
        by_path,
    };
    let mut files = Vec::new();
    let mut failure = None;
    for (split, record) in &catalog.manifest().splits {
        for segment in record
            .segments
            .iter()
            .filter(|segment| segment.stored_files().any(|file| damaged.contains(file.path)))
        {
            match repair.segment(split, segment, &mut files) {
                Err(error) if error.kind() == ErrorKind::Data => failure = failure.or(Some(error)),
                done => destination.release_if_hopeless(done)?,
            }
        }
    }
    // What could be rebuilt is kept, even if something else could not.
    destination.commit(Outcome {
        manifest: catalog.manifest().clone(),
        manifest_bytes: catalog.manifest_bytes().into(),
        files,
    })?;
    failure.map_or(Ok(names), Err)
}

fn find_damaged(catalog: &Catalog, split: Option<&str>, progress: &dyn Progress) -> Result<HashSet<String>> {
    let segments = catalog.splits(split)?.into_iter().flat_map(|(_, split)| &split.segments);
    let files: Vec<StoredFile<'_>> = segments.flat_map(Segment::stored_files).collect();
    progress.begin("checking", Unit::Bytes(files.iter().map(|file| file.bytes).fold(0, u64::saturating_add)));
    let damaged = parallel_map(&files, catalog.store().concurrency().min(8), |file| {
        let is_sound = has_content(catalog.store(), file.path, file.bytes, file.blake3)?;
        progress.advance(file.bytes);
        Ok((!is_sound).then(|| file.path.to_owned()))
    })?;
    Ok(damaged.into_iter().flatten().collect())
}

impl Repair<'_> {
    fn segment(&self, split: &str, segment: &Segment, files: &mut Vec<Written>) -> Result<()> {
        let generations = &self.catalog.manifest().generations;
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
                .at(self.catalog.store().describe(path))
                .remedy(remedy)
        };
        if let Some(shard) = segment.shards.iter().find(|shard| !shard.owned) {
            return Err(Error::data("another program wrote it, so it cannot be rebuilt")
                .at(self.catalog.store().describe(&shard.path))
                .remedy("restore it, and run `shardpack index`"));
        }
        let needs_index = self.damaged.contains(&segment.index.path);
        let (plan, mut failure) = self.plan(split, segment, &generation, needs_index, &fail)?;
        let plan = Arc::new(plan);
        let (builder, staging) = (Builder::new(&plan, self.progress), self.destination.staging());
        let hashes: HashMap<&String, &String> =
            segment.shards.iter().map(|shard| (&shard.path, &shard.blake3)).collect();
        let rebuild = |shard: &PlannedShard| {
            // It is checked before it is closed too, in case the source changes in between.
            let fill = |output: &mut Output| {
                let contents = builder.fill(shard, output)?;
                let cause = match contents.bad.first() {
                    Some(skip) => format!("{} cannot be packed ({})", printable(&skip.path), skip.reason),
                    None if output.blake3()? == *hashes[&shard.path] => return Ok(contents.index),
                    None => "the source has changed".into(),
                };
                Err(fail(&shard.path, cause))
            };
            let part = fill(&mut Output::default())?;
            let written = self.damaged.contains(&shard.path).then(|| staging.write(&shard.path, fill));
            Ok::<_, Error>((written.transpose()?.map(|(file, _)| file), part))
        };
        let built =
            builder.each("repairing", &Vec::from_iter(&plan.shards), |shard| match rebuild(shard) {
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
            return Err(if needs_index { fail(&segment.index.path, SOURCE_DIFFERS.into()) } else { error });
        }
        if needs_index {
            let checked = |path: &str, fill: &dyn Fn(&mut _) -> Result<()>| match nowhere(path, fill)?.blake3
                == segment.index.blake3
            {
                true => Ok(staging.write(path, fill)?.0),
                false => Err(fail(path, "the source's names have changed".into())),
            };
            files.push(write_index(&segment.index.path, &index.finish(), checked)?.0);
        }
        Ok(())
    }

    /// The segment's damaged shards, or all of them if its index must be made again. With them comes the reason
    /// for leaving one out.
    fn plan(
        &self,
        split: &str,
        segment: &Segment,
        generation: &Generation,
        needs_index: bool,
        fail: &dyn Fn(&str, String) -> Error,
    ) -> Result<(Plan, Option<Error>)> {
        let options = self.options.as_recorded(&generation.options);
        let wish = Wish {
            mode: Mode::Append,
            splits: &[split],
            format: None,
            zstd: false,
            multi_label: false,
            mixed: segment.mixed,
        };
        let mut plan = Plan::empty(
            stores(self.tree, self.source),
            Edition::new(self.destination, &wish, &[])?,
            &options,
        );
        let ids = plan.edition.add_classes(&self.source.classes, self.source.numbered)?;
        let mut replanned =
            if needs_index { self.replan(split, segment, generation, &options, &ids)? } else { Vec::new() }
                .into_iter();
        let (index, mut first) = ((!needs_index).then(|| self.catalog.index(segment)).transpose()?, 0);
        let mut failure = None;
        for shard in &segment.shards {
            let positions = first..first + shard.samples;
            first = positions.end;
            match &index {
                None => plan.samples.extend(replanned.by_ref().take(shard.samples as usize)),
                Some(_) if !self.damaged.contains(&shard.path) => continue,
                Some(index) => match positions.map(|at| self.sample(index, at)).collect::<Result<_>>()? {
                    Ok::<Vec<_>, _>(samples) => plan.samples.extend(samples),
                    Err(cause) => {
                        failure = failure.or(Some(fail(&shard.path, cause)));
                        continue;
                    }
                },
            }
            plan.end_shard(&shard.path, shard.bytes);
        }
        Ok((plan, failure))
    }

    /// The source's sample for a position, or why there is none.
    fn sample(&self, index: &SegmentIndex, position: u64) -> Result<Result<Sample, String>> {
        let Some(first) = index.sources(position)?.into_iter().next() else {
            return Ok(Err("a program wrote its samples, which have no source".into()));
        };
        let Some(&(list, at)) = self.by_path.get(&content_hash(&first.path)) else {
            return Ok(Err(format!("the source has no sample {}", printable(&first.path))));
        };
        Ok(Ok(Sample { key: index.key(position)?, labels: index.labels(position)?, ..list.get(at) }))
    }

    /// With no index to say which they were: the split's samples that no other segment has, in stored order.
    fn replan(
        &self,
        split: &str,
        segment: &Segment,
        generation: &Generation,
        options: &Options,
        ids: &[u32],
    ) -> Result<Vec<Sample>> {
        let mut elsewhere: HashSet<Vec<u8>> =
            generation.skipped.iter().map(|skip| skip.path.clone().into()).collect();
        let mut later = HashSet::new();
        let others = self.catalog.manifest().splits[split].segments.iter();
        for other in others.filter(|other| *other != segment && !self.damaged.contains(&other.index.path)) {
            let index = self.catalog.index(other)?;
            for position in 0..other.samples() {
                let path = index.sources(position)?.into_iter().next().map(|source| source.path);
                later.extend(path.clone().filter(|_| other.generation > segment.generation));
                elsewhere.extend(path);
            }
        }
        let all = self
            .source
            .splits
            .iter()
            .filter(|found| found.name == split)
            .flat_map(|found| found.samples.iter());
        let mut namesakes = HashMap::<String, usize>::new();
        for sample in all.clone().filter(|sample| !later.contains(&sample.files[0].path)) {
            *namesakes.entry(bare_key(&sample).into()).or_default() += 1;
        }
        let mut samples: Vec<Sample> =
            all.filter(|sample| sample.files.iter().all(|file| !elsewhere.contains(&file.path))).collect();
        for sample in &mut samples {
            crate::job::renumber(sample, ids);
            // A file of the same stem that was appended later has not changed this one's key.
            if namesakes[bare_key(sample)] == 1 {
                sample.key = bare_key(sample).into();
            }
        }
        samples.sort_by(|a, b| a.key.cmp(&b.key));
        samples.sort_by_cached_key(|sample| segment.mixed.then(|| order_hash(options.seed, &sample.key)));
        Ok(samples)
    }
}

/// A sample's key without the extension that it keeps when another file has the same stem.
fn bare_key(sample: &Sample) -> &str {
    let name = sample.files[0].path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    let has_extension = sample.key.rsplit('/').next().is_some_and(|last| last.as_bytes() == name);
    sample.key.rsplit_once('.').filter(|_| has_extension).map_or(&sample.key, |(stem, _)| stem)
}
