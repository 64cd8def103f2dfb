//! The shards of a conversion, from the inputs' indexes alone.

use shardpack_format::{LABEL_FIELD, LABELS_FIELD, image_field};
use shardpack_reader_core::DatasetExt;
use shardpack_runtime::{Progress, Result};
use shardpack_source::Source;
use shardpack_storage::{Store, StoreExt};

use super::choose::{Chosen, Pick};
use super::inputs;
use crate::Options;
use crate::edition::Edition;
use crate::recipe::{PlannedShard, PlannedSplit, cut};
use crate::shard::images::Treatment;
use crate::shard::images::{expected_bytes, named_format};

pub(super) struct Conversion {
    pub(super) options: Options,
    pub(super) treatment: Treatment,
    pub(super) edition: Edition,
    pub(super) chosen: Chosen,
    /// The dataset's id for each of the source's classes.
    ids: Vec<u32>,
    pub(super) stores: Vec<Store>,
    pub(super) digest: u64,
    /// Those of all splits in stored order, each with what it takes there and as it is.
    pub(super) samples: Vec<(Pick, [u32; 2])>,
    pub(super) splits: Vec<PlannedSplit>,
    pub(super) shards: Vec<PlannedShard>,
}

impl Conversion {
    pub(super) fn new(
        mut chosen: Chosen,
        found: &Source,
        mut edition: Edition,
        options: &Options,
        digest: u64,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let ids = edition.add_classes(&found.classes, found.numbered)?;
        let picks = std::mem::take(&mut chosen.splits);
        for (at, input) in (0..)
            .zip(&mut chosen.inputs)
            .filter(|(_, input)| input.dataset.catalog().shard_store().is_remote())
        {
            let order = picks
                .iter()
                .flat_map(|(_, picks)| picks)
                .filter(|pick| pick.input == at)
                .map(|pick| pick.index);
            if !order.is_sorted() {
                input.dataset = inputs::fetch(&input.dataset, progress)?;
            }
        }
        let stores = chosen
            .inputs
            .iter()
            .map(|input| input.dataset.catalog().shard_store().clone())
            .collect();
        let mut conversion = Self {
            options: options.clone(),
            treatment: Treatment::new(options),
            edition,
            chosen,
            ids,
            stores,
            digest,
            samples: Vec::new(),
            splits: Vec::new(),
            shards: Vec::new(),
        };
        for (name, picks) in picks {
            let (first, first_shard) = (conversion.samples.len(), conversion.shards.len());
            for pick in picks {
                conversion.samples.push((pick, conversion.measure(pick)?));
            }
            let sizes = conversion
                .samples
                .iter()
                .map(|(_, [stored, _])| u64::from(*stored))
                .enumerate()
                .skip(first);
            conversion
                .shards
                .extend(cut(&conversion.edition, &name, sizes, options.shard_size));
            conversion.splits.push(PlannedSplit {
                name,
                shards: first_shard..conversion.shards.len(),
            });
        }
        Ok(conversion)
    }

    pub(super) fn labels(&self, pick: Pick) -> Result<Vec<u32>> {
        let mut labels: Vec<u32> = self
            .chosen
            .labels(pick)?
            .into_iter()
            .map(|label| self.ids[label as usize])
            .collect();
        labels.sort_unstable();
        labels.dedup();
        Ok(labels)
    }

    fn measure(&self, pick: Pick) -> Result<[u32; 2]> {
        let (index, within, _) = self.chosen.dataset(pick).entry(pick.index)?;
        let mut fields = index.fields(within)?;
        fields.retain(|(name, _)| ![LABEL_FIELD, LABELS_FIELD].contains(&name.as_str()));
        let (main, key_bytes) = (
            image_field(fields.iter().map(|(name, _)| name.as_str())),
            index.key(within)?.len(),
        );
        let stored =
            |(at, (name, bytes)): (usize, &(String, u32))| match named_format(name).is_some() {
                true => expected_bytes(
                    &self.options,
                    name.as_bytes(),
                    (*bytes).into(),
                    Some(at) == main,
                ),
                false => (*bytes).into(),
            };
        let made = self
            .chosen
            .relabelled
            .get(&pick)
            .into_iter()
            .flat_map(|(_, made)| made)
            .map(|made| made.parts.iter().map(|part| part.len() as u64).sum());
        let path_bytes = index
            .sources(within)?
            .first()
            .map_or(key_bytes, |source| source.path.len());
        let stored = self.edition.style.extent_bytes(
            key_bytes + path_bytes,
            &self.labels(pick)?,
            fields.iter().enumerate().map(stored).chain(made),
        );
        Ok([
            stored,
            stored.max(fields.iter().map(|&(_, bytes)| u64::from(bytes)).sum()),
        ]
        .map(|bytes| bytes.try_into().unwrap_or(u32::MAX)))
    }
}
