//! Says which samples a conversion takes, in which order, and with which labels.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};

use shardpack_format::order_hash;
use shardpack_reader_core::{Catalog, Dataset, DatasetExt};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result, printable};
use shardpack_source::{MadeField, OptionsExt, PackedSample, Skip, SkipKind, Source};
use shardpack_storage::{Store, StoreExt};

use crate::Options;

pub(super) struct Input {
    pub(super) dataset: Dataset,
    /// The position of each of its classes among those of all inputs.
    pub(super) ids: Vec<u32>,
}

/// A sample of one of the inputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Pick {
    pub(super) input: u32,
    pub(super) index: usize,
}

pub(super) struct Chosen {
    /// One for each split of each dataset.
    pub(super) inputs: Vec<Input>,
    pub(super) splits: Vec<(String, Vec<Pick>)>,
    /// Where options give other labels than the inputs have: those, and what a table adds.
    pub(super) relabelled: HashMap<Pick, (Vec<u32>, Vec<MadeField>)>,
}

/// `found` gets the classes, and what is left out.
pub(super) fn choose(
    catalogs: &[Catalog],
    drop: Option<&OsStr>,
    options: &Options,
    found: &mut Source,
) -> Result<Chosen> {
    let (mut inputs, mut known) = (Vec::new(), HashMap::new());
    for catalog in catalogs {
        let mut id = |name: &String| {
            *known.entry(name.clone()).or_insert_with(|| {
                found.classes.push(name.clone());
                found.classes.len() as u32 - 1
            })
        };
        let ids: Vec<u32> = catalog.manifest().classes.iter().map(&mut id).collect();
        found.multi_label |= catalog.manifest().multi_label;
        for split in catalog.manifest().splits.keys().filter(|&split| {
            options
                .source
                .split
                .as_ref()
                .is_none_or(|only| only == split)
        }) {
            inputs.push(Input {
                dataset: catalog.dataset(Some(split))?,
                ids: ids.clone(),
            });
        }
    }
    if inputs.is_empty() {
        catalogs[0].splits(options.source.split.as_deref())?;
    }
    (found.layout, found.description) = ("shards", "shards".into());
    let dropped = drop
        .map(|file| dropped(&inputs, file, &catalogs[0], found))
        .transpose()?
        .unwrap_or_default();
    let mut chosen = Chosen {
        inputs,
        splits: Vec::new(),
        relabelled: HashMap::new(),
    };
    let all = chosen.inputs.iter().zip(0..).flat_map(|(input, at)| {
        (0..input.dataset.len()).map(move |index| Pick { input: at, index })
    });
    let mut picks: Vec<Pick> = all.collect();
    let is_dropped = |pick: &Pick| dropped.binary_search(pick).is_ok();
    if options.source.changes_labels() {
        chosen.relabel(&picks, is_dropped, catalogs[0].store(), options, found)?;
        picks.retain(|pick| chosen.relabelled.contains_key(pick));
    }
    let mut splits: BTreeMap<&str, Vec<(u64, Pick)>> = BTreeMap::new();
    for pick in picks.into_iter().filter(|pick| !is_dropped(pick)) {
        splits
            .entry(chosen.dataset(pick).split())
            .or_default()
            .push((order_hash(options.seed, &chosen.key(pick)?), pick));
    }
    let order = |(split, hashed): (&str, _)| {
        Ok((
            split.to_owned(),
            chosen.order(hashed, options, &mut found.skipped)?,
        ))
    };
    chosen.splits = splits.into_iter().map(order).collect::<Result<_>>()?;
    Ok(chosen)
}

impl Chosen {
    pub(super) fn dataset(&self, pick: Pick) -> &Dataset {
        &self.inputs[pick.input as usize].dataset
    }

    fn key(&self, pick: Pick) -> Result<String> {
        self.dataset(pick).key(pick.index)
    }

    /// Positions in the source's classes.
    pub(super) fn labels(&self, pick: Pick) -> Result<Vec<u32>> {
        if let Some((labels, _)) = self.relabelled.get(&pick) {
            return Ok(labels.clone());
        }
        let ((index, within, _), ids) = (
            self.dataset(pick).entry(pick.index)?,
            &self.inputs[pick.input as usize].ids,
        );
        Ok(index
            .labels(within)?
            .into_iter()
            .filter_map(|label| ids.get(label as usize).copied())
            .collect())
    }

    /// It stands for the files of keys and labels, whose content no option shows.
    pub(super) fn digest(&self) -> String {
        let mut hasher = DefaultHasher::new();
        self.splits
            .iter()
            .flat_map(|(_, picks)| picks)
            .for_each(|pick| (pick, self.relabelled.get(pick)).hash(&mut hasher));
        format!("{:016x}", hasher.finish())
    }

    /// One split's samples as they will be stored. Of those that share a key, all but the first are reported.
    fn order(
        &self,
        mut hashed: Vec<(u64, Pick)>,
        options: &Options,
        skipped: &mut Vec<Skip>,
    ) -> Result<Vec<Pick>> {
        hashed.sort_unstable();
        let mut picks = Vec::with_capacity(hashed.len());
        for same in hashed.chunk_by(|a, b| a.0 == b.0) {
            let mut seen: Vec<(String, Pick)> = Vec::new();
            for &(_, pick) in same {
                let key = if same.len() > 1 {
                    self.key(pick)?
                } else {
                    String::new()
                };
                match seen.iter().find(|(other, _)| *other == key) {
                    Some(&(_, first)) => {
                        let [first, second] =
                            [first, pick].map(|pick| self.dataset(pick).catalog().store());
                        let reason = format!(
                            "both {first} and {second} have this key in {}, and --skip-bad keeps the first",
                            self.dataset(pick).split()
                        );
                        skipped.push(Skip::new(key.as_bytes(), SkipKind::Clash, reason));
                    }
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

    fn relabel(
        &mut self,
        picks: &[Pick],
        is_dropped: impl Fn(&Pick) -> bool,
        store: &Store,
        options: &Options,
        found: &mut Source,
    ) -> Result<()> {
        let known = |pick: &Pick| {
            let (dataset, (index, within, _)) =
                (self.dataset(*pick), self.dataset(*pick).entry(pick.index)?);
            let path = dataset.source_path(pick.index)?.unwrap_or_default();
            let extension = path
                .rsplit(|&byte| byte == b'.')
                .next()
                .filter(|_| path.contains(&b'.'))
                .map(printable);
            let fields = index.fields(within)?;
            let main = shardpack_format::image_field(fields.iter().map(|(name, _)| name.as_str()))
                .unwrap_or(0);
            let extension = extension
                .or_else(|| Some(fields.get(main)?.0.rsplit('.').next()?.into()))
                .unwrap_or_default();
            Ok(PackedSample {
                split: dataset.split().into(),
                key: self.key(*pick)?,
                extension,
                labels: self.labels(*pick)?,
                is_excluded: is_dropped(pick),
            })
        };
        let known = picks.iter().map(known).collect::<Result<Vec<_>>>()?;
        let samples = shardpack_source::relabel(store, &known, &options.source, found)?;
        self.relabelled = samples
            .into_iter()
            .map(|(at, sample)| (picks[at], (sample.labels, sample.made)))
            .collect();
        Ok(())
    }
}

/// The samples that a file names, sorted. A line is a key, or a split, a tab and a key as `ls --long` prints them.
fn dropped(
    inputs: &[Input],
    file: &OsStr,
    catalog: &Catalog,
    found: &mut Source,
) -> Result<Vec<Pick>> {
    let (folder, name) = Store::of_file(file, catalog.store().options())?;
    let bytes = folder.read(&name, 4 << 30)?.ok_or_else(|| {
        Error::new(ErrorKind::NotFound, "it does not exist").at(folder.describe(&name))
    })?;
    let (mut picks, mut unknown) = (Vec::new(), Vec::new());
    for (number, line) in shardpack_source::text_lines(&bytes) {
        let (before, mut cells) = (picks.len(), line.split('\t'));
        let readings = [
            Some((None, line.as_str())),
            Some((None, line.trim_matches('"'))),
            cells.next().map(Some).zip(cells.next()),
        ];
        for (input, at) in inputs.iter().zip(0..) {
            for (_, key) in readings
                .into_iter()
                .flatten()
                .filter(|(split, _)| split.is_none_or(|split| split == input.dataset.split()))
            {
                picks.extend(
                    input
                        .dataset
                        .find(key)?
                        .map(|index| Pick { input: at, index }),
                );
            }
        }
        unknown.extend(
            (picks.len() == before && !line.starts_with('#'))
                .then(|| format!("line {number}: there is no key {line:?} to drop")),
        );
    }
    picks.sort_unstable();
    picks.dedup();
    found.skipped.extend(
        unknown
            .into_iter()
            .map(|reason| Skip::new(&name, SkipKind::BadRow, reason)),
    );
    for pick in &picks {
        let dataset = &inputs[pick.input as usize].dataset;
        let path = dataset
            .source_path(pick.index)?
            .map_or_else(|| dataset.key(pick.index).map(Vec::from), Ok)?;
        found
            .skipped
            .push(Skip::new(&path, SkipKind::Excluded, "--drop leaves it out"));
    }
    Ok(picks)
}
