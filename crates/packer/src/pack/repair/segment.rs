//! Rebuilds the damaged files of one segment.
//!
//! Each is first built for its hash alone, so that what is left of a damaged file goes only when a
//! whole one can take its place.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;
use shardpack_format::index::{self, Layout};
use shardpack_format::manifest::{Generation, Segment};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result, printable};
use shardpack_storage::StoreExt;

use super::planner::Planner;
use crate::build::Builder;
use crate::destination::output::{Output, Written};
use crate::destination::{NewFile, Run};
use crate::index_file;
use crate::plan::PlannedShard;

pub(super) struct SegmentRepair<'a> {
    planner: &'a Planner<'a>,
    run: &'a Run,
    split: &'a str,
    segment: &'a Segment,
    generation: Generation,
}

struct RebuiltShard {
    /// `None` if the shard is sound, and was built only for the index's sake.
    file: Option<Written>,
    index: index::Builder,
}

impl<'a> SegmentRepair<'a> {
    pub(super) fn new(
        planner: &'a Planner<'a>,
        run: &'a Run,
        split: &'a str,
        segment: &'a Segment,
    ) -> Self {
        let mut generations = planner.catalog.manifest().generations.iter();
        let generation = generations.find(|generation| generation.number == segment.generation);
        Self {
            planner,
            run,
            split,
            segment,
            generation: generation.cloned().unwrap_or_default(),
        }
    }

    /// Adds the files that it has rebuilt to `files`, even if it then fails on another.
    pub(super) fn rebuild(&self, files: &mut Vec<Written>, progress: &dyn Progress) -> Result<()> {
        self.check_has_source()?;
        let segment = self.segment;
        let (plan, left_out) = self.planner.plan(self.split, segment, &self.generation)?;
        let mut failure = left_out.map(|shard| self.cannot_rebuild(shard.path, &shard.reason));
        let plan = Arc::new(plan);
        let builder = Builder::new(plan.clone(), progress);
        let hashes: HashMap<&str, &String> = segment
            .shards
            .iter()
            .map(|shard| (shard.path.as_str(), &shard.blake3))
            .collect();
        let rebuilt = builder.map_shards("repairing", &plan.partition.shards, |_, shard| {
            // A shard that the source cannot give does not stop the others.
            match self.rebuild_shard(&builder, shard, hashes[shard.path.as_str()]) {
                Err(error) if error.kind() != ErrorKind::Data => Err(error),
                rebuilt => Ok(rebuilt),
            }
        })?;

        let mut index = index::Builder::default();
        for shard in rebuilt {
            match shard {
                Ok(shard) => {
                    files.extend(shard.file);
                    index.append(shard.index, 0);
                }
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        if !self.planner.is_damaged(&segment.index.path) {
            return failure.map_or(Ok(()), Err);
        }
        if failure.is_some() {
            // It may be about a shard that is sound, so the error names the index.
            let reason = "the source has other files than were packed, or they have changed";
            return Err(self.cannot_rebuild(&segment.index.path, reason));
        }
        files.push(self.write_index(&index.finish()?)?);
        Ok(())
    }

    /// Fails unless the segment was packed from a source.
    fn check_has_source(&self) -> Result<()> {
        if let Some(shard) = self.segment.shards.iter().find(|shard| !shard.owned) {
            let cause = "another program wrote it, so it cannot be rebuilt";
            let remedy = "restore it, and run `shardpack index`";
            return Err(self.error(&shard.path, cause).remedy(remedy));
        }
        if self.generation.options.contains_key("writer") {
            let path = self.planner.first_damaged(self.segment).unwrap_or("");
            return Err(self
                .error(path, "a Writer wrote it, so no source can rebuild it")
                .remedy("copy it from a good copy, or write the split again")
                .remedy("`shardpack index` rebuilds an index"));
        }
        Ok(())
    }

    fn rebuild_shard(
        &self,
        builder: &Builder<'_>,
        shard: &PlannedShard,
        blake3: &str,
    ) -> Result<RebuiltShard> {
        // It is checked before it is closed too, in case the source changes in between.
        let fill = |output: &mut Output| {
            let contents = builder.fill(shard, output)?;
            if let Some(skip) = contents.bad.first() {
                let path = printable(&skip.path);
                let reason = format!("{path} cannot be packed ({})", skip.reason);
                return Err(self.cannot_rebuild(&shard.path, &reason));
            }
            if output.blake3()? != blake3 {
                return Err(self.cannot_rebuild(&shard.path, "the source has changed"));
            }
            Ok(contents.index)
        };
        let mut index = fill(&mut Output::default())?;
        builder.set_aside(&mut index)?;
        let mut file = None;
        if self.planner.is_damaged(&shard.path) {
            let target = self.run.prepare_one(NewFile::fixed(&shard.path, blake3))?;
            let (written, _) = self.run.write(&target, &fill)?;
            file = Some(written);
        }
        Ok(RebuiltShard { file, index })
    }

    fn write_index(&self, layout: &Layout) -> Result<Written> {
        let lost = &self.segment.index;
        if index_file::describe(&lost.path, layout)?.blake3 != lost.blake3 {
            return Err(self.cannot_rebuild(&lost.path, "the source's names have changed"));
        }
        index_file::write(self.run, NewFile::fixed(&lost.path, &lost.blake3), layout)
    }

    fn cannot_rebuild(&self, path: &str, reason: &str) -> Error {
        let options = Value::from(self.generation.options.clone());
        let cause = format!("it cannot be rebuilt, as {reason}");
        let remedy = format!("give the source and the options that it was packed with: {options}");
        self.error(path, &cause).remedy(remedy)
    }

    fn error(&self, path: &str, cause: &str) -> Error {
        Error::data(cause).at(self.planner.catalog.store().describe(path))
    }
}
