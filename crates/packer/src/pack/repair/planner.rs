//! Finds the samples of a damaged shard in the source again.

use std::collections::{HashMap, HashSet};

use shardpack_format::manifest::{Generation, Segment};
use shardpack_format::{content_hash, order_hash};
use shardpack_reader_core::{Catalog, SegmentIndex};
use shardpack_runtime::{Error, Result, printable};
use shardpack_source::{Sample, Samples, Source};
use shardpack_storage::Store;

use crate::Options;
use crate::destination::Destination;
use crate::edition::{Edition, Wish};
use crate::options::Mode;
use crate::pack::fit::renumber;
use crate::pack::plan::{Plan, stores};

pub(super) struct Planner<'a> {
    pub(super) tree: &'a Store,
    pub(super) source: &'a Source,
    pub(super) destination: &'a Destination,
    pub(super) catalog: &'a Catalog,
    pub(super) options: &'a Options,
    pub(super) damaged: &'a HashSet<String>,
    pub(super) by_path: ByPath<'a>,
}

/// Each sample of the source by the hash of its first file's path.
type ByPath<'a> = HashMap<u128, (&'a Samples, usize)>;

pub(super) fn by_path(source: &Source) -> ByPath<'_> {
    let lists = source.splits.iter().map(|split| &split.samples);
    lists
        .flat_map(|list| {
            list.iter()
                .enumerate()
                .map(move |(at, sample)| (content_hash(&sample.files[0].path), (list, at)))
        })
        .collect()
}

impl Planner<'_> {
    /// The segment's damaged shards, or all of them if its index must be made again. With them comes the reason
    /// for leaving one out.
    pub(super) fn plan(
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
            Edition::new(self.destination, &wish)?,
            &options,
        );
        let ids = plan
            .edition
            .add_classes(&self.source.classes, self.source.numbered)?;
        let mut replanned = if needs_index {
            self.replan(split, segment, generation, &options, &ids)?
        } else {
            Vec::new()
        }
        .into_iter();
        let (index, mut first) = (
            (!needs_index)
                .then(|| self.catalog.index(segment))
                .transpose()?,
            0,
        );
        let mut failure = None;
        for shard in &segment.shards {
            let positions = first..first + shard.samples;
            first = positions.end;
            match &index {
                None => plan
                    .samples
                    .extend(replanned.by_ref().take(shard.samples as usize)),
                Some(_) if !self.damaged.contains(&shard.path) => continue,
                Some(index) => match positions
                    .map(|at| self.sample(index, at))
                    .collect::<Result<_>>()?
                {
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
            return Ok(Err(
                "a program wrote its samples, which have no source".into()
            ));
        };
        let Some(&(list, at)) = self.by_path.get(&content_hash(&first.path)) else {
            return Ok(Err(format!(
                "the source has no sample {}",
                printable(&first.path)
            )));
        };
        Ok(Ok(Sample {
            key: index.key(position)?,
            labels: index.labels(position)?,
            ..list.get(at)
        }))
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
        let mut elsewhere: HashSet<Vec<u8>> = generation
            .skipped
            .iter()
            .map(|skip| skip.path.clone().into())
            .collect();
        let mut later = HashSet::new();
        let others = self.catalog.manifest().splits[split].segments.iter();
        for other in
            others.filter(|other| *other != segment && !self.damaged.contains(&other.index.path))
        {
            let index = self.catalog.index(other)?;
            for position in 0..other.samples() {
                let path = index
                    .sources(position)?
                    .into_iter()
                    .next()
                    .map(|source| source.path);
                later.extend(
                    path.clone()
                        .filter(|_| other.generation > segment.generation),
                );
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
        for sample in all
            .clone()
            .filter(|sample| !later.contains(&sample.files[0].path))
        {
            *namesakes.entry(bare_key(&sample).into()).or_default() += 1;
        }
        let mut samples: Vec<Sample> = all
            .filter(|sample| {
                sample
                    .files
                    .iter()
                    .all(|file| !elsewhere.contains(&file.path))
            })
            .collect();
        for sample in &mut samples {
            renumber(sample, ids);
            // A file of the same stem that was appended later has not changed this one's key.
            if namesakes[bare_key(sample)] == 1 {
                sample.key = bare_key(sample).into();
            }
        }
        samples.sort_by(|a, b| a.key.cmp(&b.key));
        samples.sort_by_cached_key(|sample| {
            segment.mixed.then(|| order_hash(options.seed, &sample.key))
        });
        Ok(samples)
    }
}

/// A sample's key without the extension that it keeps when another file has the same stem.
fn bare_key(sample: &Sample) -> &str {
    let name = sample.files[0]
        .path
        .rsplit(|&byte| byte == b'/')
        .next()
        .unwrap_or_default();
    let has_extension = sample
        .key
        .rsplit('/')
        .next()
        .is_some_and(|last| last.as_bytes() == name);
    sample
        .key
        .rsplit_once('.')
        .filter(|_| has_extension)
        .map_or(&sample.key, |(stem, _)| stem)
}
