//! Says which samples a conversion takes, in which order, and with which labels.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};

use shardpack_format::manifest::Edit;
use shardpack_format::{image_field, order_hash};
use shardpack_reader_core::{Catalog, Dataset, DatasetExt};
use shardpack_runtime::{Result, printable};
use shardpack_source::{MadeField, OptionsExt, PackedSample, Skip, SkipKind, Source};
use shardpack_storage::{Store, StoreExt};

use super::inputs::Input;
use crate::draft::merge_classes;
use crate::edits;
use crate::key_list::{GivenFile, Line, Pick};
use crate::options::Options;
use crate::shard::images::extension;

pub(super) struct Chosen {
    /// One for each split of each dataset.
    pub(super) inputs: Vec<Input>,
    pub(super) splits: Vec<(String, Vec<Pick>)>,
    /// Where options give other labels than the inputs have.
    relabelled: HashMap<Pick, Relabelled>,
    /// The record of the samples that `--drop` leaves out.
    pub(super) edits: Vec<Edit>,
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
        Some(file) => read_drop_list(
            &GivenFile::read(file, store.options())?,
            encoding,
            &inputs,
            found,
        )?,
        None => Vec::new(),
    };
    let mut picks = Vec::new();
    for (Input { dataset, .. }, input) in inputs.iter().zip(0..) {
        picks.extend((0..dataset.len()).map(|index| Pick { input, index }));
    }
    let mut edits = Vec::new();
    for pick in &dropped {
        let dataset = &inputs[pick.input as usize].dataset;
        let (index, position, _) = dataset.entry(pick.index)?;
        edits.push(edits::of_sample(dataset.split(), index, position, None)?);
    }
    let mut chosen = Chosen {
        edits,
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

/// The samples that the file names, sorted. `found` gets them as skips, and the lines that name
/// none.
fn read_drop_list(
    file: &GivenFile,
    encoding: Option<&str>,
    inputs: &[Input],
    found: &mut Source,
) -> Result<Vec<Pick>> {
    let datasets = Vec::from_iter(inputs.iter().map(|input| &input.dataset));
    let mut dropped = Vec::new();
    for Line {
        number,
        text,
        picks,
    } in file.keys(&datasets, encoding, &mut found.warnings)?
    {
        if picks.is_empty() {
            let reason = format!("line {number}: there is no key {text:?} to drop");
            found
                .skipped
                .push(Skip::new(&file.name, SkipKind::BadRow, reason));
        }
        dropped.extend(picks);
    }
    dropped.sort_unstable();
    dropped.dedup();
    for pick in &dropped {
        let dataset = datasets[pick.input as usize];
        let path = match dataset.source_path(pick.index)? {
            Some(path) => path,
            None => dataset.key(pick.index)?.into_bytes(),
        };
        found
            .skipped
            .push(Skip::new(&path, SkipKind::Excluded, "--drop leaves it out"));
    }
    Ok(dropped)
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

/// Where new labels use classes that the inputs have, those keep their ids, unless the user gives
/// others. Returns the id for each of the new labels' classes.
fn keep_class_ids(mut old_classes: Vec<String>, found: &mut Source, options: &Options) -> Vec<u32> {
    let given = &options.source;
    let has_own_ids = found.numbered || given.classes.is_some() || !given.class_names.is_empty();
    let old: HashSet<&String> = old_classes.iter().collect();
    if has_own_ids || !found.classes.iter().any(|name| old.contains(name)) {
        return (0..found.classes.len() as u32).collect();
    }
    let ids = merge_classes(&mut old_classes, &found.classes);
    found.classes = old_classes;
    ids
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
        let old_classes = found.classes.clone();
        let samples = shardpack_source::relabel(store, &known, &options.source, found)?;
        let ids = keep_class_ids(old_classes, found, options);
        self.relabelled.reserve(samples.len());
        for (at, sample) in samples {
            let relabelled = Relabelled {
                labels: sample
                    .labels
                    .iter()
                    .map(|&label| ids[label as usize])
                    .collect(),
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
