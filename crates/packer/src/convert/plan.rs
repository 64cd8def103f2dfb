//! The shards of a conversion, from the inputs' indexes alone.

use std::hash::{DefaultHasher, Hash, Hasher};

use shardpack_format::image_field;
use shardpack_reader_core::DatasetExt;
use shardpack_runtime::{Progress, Result};
use shardpack_source::Source;
use shardpack_storage::{Store, StoreExt};

use super::choose::Chosen;
use super::inputs::{self, Input};
use crate::destination::claim::Job;
use crate::draft::ManifestDraft;
use crate::key_list::Pick;
use crate::options::Options;
use crate::plan::{Partition, SampleSize, made_bytes};
use crate::shard::images::{ImageProcessor, expected_bytes, named_format};
use crate::shard::piece::is_label_field;

pub(super) struct ConversionPlan {
    pub(super) options: Options,
    pub(super) images: ImageProcessor,
    pub(super) draft: ManifestDraft,
    /// Its splits have gone into `samples`.
    pub(super) chosen: Chosen,
    /// The dataset's id for each of the source's classes.
    ids: Vec<u32>,
    pub(super) stores: Vec<Store>,
    /// A hash of all that the shards depend on.
    pub(super) digest: u64,
    /// Those of all splits, in stored order.
    pub(super) samples: Vec<Pick>,
    pub(super) partition: Partition,
}

impl ConversionPlan {
    pub(super) fn new(
        mut chosen: Chosen,
        found: &Source,
        mut draft: ManifestDraft,
        options: &Options,
        job: &Job,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let mut hasher = DefaultHasher::new();
        (&job.work, options.check, &draft.schema.classes).hash(&mut hasher);
        let ids = draft.add_classes(&found.classes, found.numbered)?;
        fetch_reordered(&mut chosen, progress)?;
        let shard_store = |input: &Input| input.dataset.catalog().shard_store().clone();
        let stores = chosen.inputs.iter().map(shard_store).collect();
        let splits = std::mem::take(&mut chosen.splits);
        let mut plan = Self {
            options: options.clone(),
            images: ImageProcessor::new(options, &draft.schema),
            draft,
            chosen,
            ids,
            stores,
            digest: hasher.finish(),
            samples: Vec::new(),
            partition: Partition::default(),
        };
        for (name, picks) in splits {
            plan.add_split(name, picks)?;
        }
        Ok(plan)
    }

    fn add_split(&mut self, name: String, picks: Vec<Pick>) -> Result<()> {
        for pick in picks {
            let size = self.measure(pick)?;
            self.samples.push(pick);
            self.partition.sizes.push(size);
        }
        let max_shard_bytes = self.options.shard_size;
        self.partition.end_split(name, &self.draft, max_shard_bytes);
        Ok(())
    }

    /// The dataset's ids of a sample's classes.
    pub(super) fn labels(&self, pick: Pick) -> Result<Vec<u32>> {
        let mut labels = self.chosen.labels(pick)?;
        for label in &mut labels {
            *label = self.ids[*label as usize];
        }
        labels.sort_unstable();
        labels.dedup();
        Ok(labels)
    }

    fn measure(&self, pick: Pick) -> Result<SampleSize> {
        let (index, position, _) = self.chosen.dataset(pick).entry(pick.index)?;
        let mut fields = index.fields(position)?;
        fields.retain(|(name, _)| !is_label_field(name));
        let key_bytes = index.key(position)?.len();
        let path_bytes = match index.sources(position)?.first() {
            Some(source) => source.path.len(),
            None => key_bytes,
        };
        let labels = self.labels(pick)?;

        let main = image_field(fields.iter().map(|(name, _)| name.as_str()));
        let carried = fields
            .iter()
            .enumerate()
            .map(|(at, (name, bytes))| self.field_bytes(name, u64::from(*bytes), Some(at) == main));
        let made = self.chosen.made_fields(pick).iter().map(made_bytes);
        let schema = &self.draft.schema;
        let stored_bytes =
            schema.extent_bytes(key_bytes + path_bytes, &labels, carried.chain(made));
        let read_bytes = fields.iter().map(|&(_, bytes)| u64::from(bytes)).sum();
        Ok(SampleSize::new(read_bytes, stored_bytes))
    }

    /// What a field is expected to take in its new shard.
    fn field_bytes(&self, name: &str, bytes: u64, is_main: bool) -> u64 {
        match named_format(name) {
            Some(_) => expected_bytes(&self.options, name.as_bytes(), bytes, is_main),
            None => bytes,
        }
    }
}

/// Downloads each remote input that is to be read out of order, which would take a request a
/// sample.
fn fetch_reordered(chosen: &mut Chosen, progress: &dyn Progress) -> Result<()> {
    for at in 0..chosen.inputs.len() {
        let dataset = &chosen.inputs[at].dataset;
        let is_its_own = |pick: &&Pick| pick.input as usize == at;
        let is_remote = dataset.catalog().shard_store().is_remote();
        if is_remote && !chosen.picks().filter(is_its_own).is_sorted() {
            chosen.inputs[at].dataset = inputs::fetch(dataset, progress)?;
        }
    }
    Ok(())
}
