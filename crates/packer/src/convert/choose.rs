//! Says which samples a conversion takes, in which order, and with which labels.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};

use shardpack_format::{image_field, order_hash};
use shardpack_reader_core::{Catalog, Dataset, DatasetExt};
use shardpack_runtime::{Result, printable};
use shardpack_source::{MadeField, OptionsExt, PackedSample, Skip, SkipKind, Source};
use shardpack_storage::{Store, StoreExt};

use super::drop_list;
use super::inputs::{Input, Pick};
use crate::draft::merge_classes;
use crate::options::Options;
use crate::shard::images::extension;

pub(super) struct Chosen {
    /// One for each split of each dataset.
    pub(super) inputs: Vec<Input>,
    pub(super) splits: Vec<(String, Vec<Pick>)>,
    /// Where options give other labels than the inputs have.
    relabelled: HashMap<Pick, Relabelled>,
}

#[derive(Hash)]
struct Relabelled {
    labels: Vec<u32>,
    /// What a table adds.
    made: Vec<MadeField>,
}

/// `found` gets the classes, and what is left out.
pub(super) fn choose(
    catalogs: &[Catalog],
    drop_list: Option<&OsStr>,
    options: &Options,
    found: &mut Source,
) -> Result<Chosen> {
    let inputs = open_splits(catalogs, options.source.split.as_deref(), found)?;
    found.layout = "shards";
    found.description = "shards".into();
    let store = catalogs[0].store();
    let encoding = options.source.encoding.as_deref();
    let dropped = match drop_list {
        Some(file) => drop_list::read(file, store.options(), encoding, &inputs, found)?,
        None => Vec::new(),
    };
    let mut picks = Vec::new();
    for (Input { dataset, .. }, input) in inputs.iter().zip(0..) {
        picks.extend((0..dataset.len()).map(|index| Pick { input, index }));
    }
    let mut chosen = Chosen {
        inputs,
        splits: Vec::new(),
        relabelled: HashMap::new(),
    };
    if options.source.changes_labels() {
        chosen.relabel(&picks, &dropped, store, options, found)?;
        picks.retain(|pick| chosen.relabelled.contains_key(pick));
    }
    picks.retain(|pick| dropped.binary_search(pick).is_err());

    let mut by_split: BTreeMap<&str, Vec<(u64, Pick)>> = BTreeMap::new();
    for pick in picks {
        let split = chosen.dataset(pick).split();
        let hash = order_hash(options.seed, &chosen.key(pick)?);
        by_split.entry(split).or_default().push((hash, pick));
    }
    let mut splits = Vec::new();
    for (split, hashed) in by_split {
        let ordered = chosen.order(hashed, options, &mut found.skipped)?;
        splits.push((split.to_owned(), ordered));
    }
    chosen.splits = splits;
    Ok(chosen)
}

/// Opens every split of the datasets, or `only` one, and gives their classes to `found`.
fn open_splits(catalogs: &[Catalog], only: Option<&str>, found: &mut Source) -> Result<Vec<Input>> {
    let mut inputs = Vec::new();
    for catalog in catalogs {
        let manifest = catalog.manifest();
        let ids = merge_classes(&mut found.classes, &manifest.classes);
        found.multi_label |= manifest.multi_label;
        for split in manifest.splits.keys() {
            if only.is_none_or(|only| only == split) {
                inputs.push(Input {
                    dataset: catalog.dataset(Some(split))?,
                    ids: ids.clone(),
                });
            }
        }
    }
    if inputs.is_empty() {
        // Its error says which splits there are.
        catalogs[0].splits(only)?;
    }
    Ok(inputs)
}

impl Chosen {
    pub(super) fn dataset(&self, pick: Pick) -> &Dataset {
        &self.inputs[pick.input as usize].dataset
    }

    fn key(&self, pick: Pick) -> Result<String> {
        self.dataset(pick).key(pick.index)
    }

    /// Those of all splits, in stored order.
    pub(super) fn picks(&self) -> impl Iterator<Item = &Pick> {
        self.splits.iter().flat_map(|(_, picks)| picks)
    }

    /// Positions in the source's classes.
    pub(super) fn labels(&self, pick: Pick) -> Result<Vec<u32>> {
        if let Some(relabelled) = self.relabelled.get(&pick) {
            return Ok(relabelled.labels.clone());
        }
        let Input { dataset, ids } = &self.inputs[pick.input as usize];
        let (index, position, _) = dataset.entry(pick.index)?;
        let id = |label: u32| ids.get(label as usize).copied();
        Ok(index.labels(position)?.into_iter().filter_map(id).collect())
    }

    /// The fields that a table adds to a sample.
    pub(super) fn made_fields(&self, pick: Pick) -> &[MadeField] {
        match self.relabelled.get(&pick) {
            Some(relabelled) => &relabelled.made,
            None => &[],
        }
    }

    /// It stands for the files of keys and labels, whose content no option shows.
    pub(super) fn digest(&self) -> String {
        let mut hasher = DefaultHasher::new();
        for pick in self.picks() {
            (pick, self.relabelled.get(pick)).hash(&mut hasher);
        }
        format!("{:016x}", hasher.finish())
    }

    /// One split's samples as they will be stored. Of those that share a key, all but the first are
    /// reported.
    fn order(
        &self,
        mut hashed: Vec<(u64, Pick)>,
        options: &Options,
        skips: &mut Vec<Skip>,
    ) -> Result<Vec<Pick>> {
        hashed.sort_unstable();
        let mut picks = Vec::with_capacity(hashed.len());
        for same_hash in hashed.chunk_by(|(a, _), (b, _)| a == b) {
            if let [(_, pick)] = same_hash {
                picks.push(*pick);
                continue;
            }
            let mut seen: Vec<(String, Pick)> = Vec::new();
            for &(_, pick) in same_hash {
                let key = self.key(pick)?;
                match seen.iter().find(|(other, _)| *other == key) {
                    Some(&(_, first)) => skips.push(self.clash(&key, first, pick)),
                    None => seen.push((key, pick)),
                }
            }
            picks.extend(seen.into_iter().map(|(_, pick)| pick));
        }
        if options.no_shuffle {
            picks.sort_unstable();
        }
        Ok(picks)
    }

    fn clash(&self, key: &str, first: Pick, second: Pick) -> Skip {
        let reason = format!(
            "both {} and {} have this key in {}, and --skip-bad keeps the first",
            self.dataset(first).catalog().store(),
            self.dataset(second).catalog().store(),
            self.dataset(second).split()
        );
        Skip::new(key.as_bytes(), SkipKind::Clash, reason)
    }

    fn relabel(
        &mut self,
        picks: &[Pick],
        dropped: &[Pick],
        store: &Store,
        options: &Options,
        found: &mut Source,
    ) -> Result<()> {
        let mut known = Vec::with_capacity(picks.len());
        for &pick in picks {
            known.push(PackedSample {
                split: self.dataset(pick).split().into(),
                extension: self.extension(pick)?,
                key: self.key(pick)?,
                labels: self.labels(pick)?,
                is_excluded: dropped.binary_search(&pick).is_ok(),
            });
        }
        let samples = shardpack_source::relabel(store, &known, &options.source, found)?;
        self.relabelled.reserve(samples.len());
        for (at, sample) in samples {
            let relabelled = Relabelled {
                labels: sample.labels,
                made: sample.made,
            };
            self.relabelled.insert(picks[at], relabelled);
        }
        Ok(())
    }

    /// That of the file which the sample came from, or else of its main field.
    fn extension(&self, pick: Pick) -> Result<String> {
        let dataset = self.dataset(pick);
        let (index, position, _) = dataset.entry(pick.index)?;
        let path = dataset.source_path(pick.index)?.unwrap_or_default();
        let fields = index.fields(position)?;
        if path.contains(&b'.') {
            return Ok(printable(extension(&path)));
        }
        let main = image_field(fields.iter().map(|(name, _)| name.as_str())).unwrap_or(0);
        let name = fields.get(main).map_or("", |(name, _)| name);
        Ok(name.rsplit('.').next().unwrap_or(name).into())
    }
}
