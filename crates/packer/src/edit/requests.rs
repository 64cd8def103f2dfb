//! Reads the files that say what to edit, and finds the samples that they name.

use std::cell::OnceCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use shardpack_codec::Format;
use shardpack_format::content_hash;
use shardpack_reader_core::{Catalog, Dataset, DatasetExt};
use shardpack_runtime::{Error, ErrorExt, Result, nearest, printable};
use shardpack_source::{Correction, Warning, corrections, examples, new_warning};
use shardpack_storage::StoreExt;
use unicode_normalization::UnicodeNormalization;

use super::EditOptions;
use super::classes::Classes;
use crate::key_list::{GivenFile, Line, Pick};

const MAX_FAULTS_NAMED: usize = 20;

pub(super) struct Requests {
    /// The splits that may be edited.
    pub(super) datasets: Vec<Dataset>,
    /// The new labels of the samples that are to change, or `None` for those to drop.
    pub(super) labels: BTreeMap<Pick, Option<Vec<u32>>>,
    pub(super) classes: Classes,
    pub(super) warnings: Vec<Warning>,
    /// Each row that cannot be followed.
    faults: Vec<String>,
    /// The keys and paths that earlier edits have dropped. Naming one again is no fault.
    dropped: HashSet<String>,
    /// Made only for a row that has no key.
    by_path: OnceCell<HashMap<u128, Vec<Pick>>>,
}

impl Requests {
    pub(super) fn read(catalog: &Catalog, options: &EditOptions) -> Result<Self> {
        let manifest = catalog.manifest();
        let mut datasets = Vec::new();
        for (name, _) in catalog.splits(options.split.as_deref())? {
            datasets.push(catalog.dataset(Some(name))?);
        }
        let mut dropped = HashSet::new();
        for edit in manifest.edits.iter().filter(|edit| edit.classes.is_none()) {
            dropped.extend([edit.key.clone(), format!("{}\t{}", edit.split, edit.key)]);
            dropped.extend(edit.paths.first().cloned());
        }
        let mut requests = Self {
            datasets,
            labels: BTreeMap::new(),
            classes: Classes::new(&manifest.classes, manifest.multi_label),
            warnings: Vec::new(),
            faults: Vec::new(),
            dropped,
            by_path: OnceCell::new(),
        };
        let encoding = options.encoding.as_deref();
        let read = |given| GivenFile::read(given, catalog.store().options());
        if let Some(given) = &options.labels {
            requests.add_labels(&read(given)?, encoding)?;
        }
        if let Some(given) = &options.drop {
            requests.add_drops(&read(given)?, encoding)?;
        }
        requests.check()?;
        Ok(requests)
    }

    fn rows(&mut self, file: &GivenFile, encoding: Option<&str>) -> Result<Vec<Correction>> {
        let mut warnings = Vec::new();
        let is_key = |text: &str| self.by_key(text, None).is_ok_and(|picks| !picks.is_empty());
        let rows = corrections(&file.name, &file.bytes, encoding, &is_key, &mut warnings);
        self.warnings.extend(warnings);
        rows.map_err(|error| error.or_at(printable(&file.name)))
    }

    fn add_labels(&mut self, file: &GivenFile, encoding: Option<&str>) -> Result<()> {
        let mut earlier_rows: HashMap<Pick, (String, Vec<u32>)> = HashMap::new();
        for row in self.rows(file, encoding)? {
            let place = format!("{} {}", printable(&file.name), row.place);
            if row.names.is_none() && row.number.is_none() && row.all_numbers.is_none() {
                let error = Error::data("it has no column of classes").at(printable(&file.name));
                return Err(error.remedy("call that column class or label"));
            }
            let Some(pick) = self.find(&place, &row)? else {
                continue;
            };
            let (index, position, _) = self.datasets[pick.input as usize].entry(pick.index)?;
            let present = index.labels(position)?;
            let labels = match self.classes.labels(&row, &present) {
                Ok(labels) => labels,
                Err(fault) => {
                    self.faults.push(format!("{place}: {fault}"));
                    continue;
                }
            };
            match earlier_rows.insert(pick, (row.place, labels.clone())) {
                Some((other, other_labels)) if other_labels != labels => {
                    self.faults.push(format!(
                        "{place}: {other} gives the same sample another class"
                    ));
                }
                _ if labels != present => drop(self.labels.insert(pick, Some(labels))),
                _ => {}
            }
        }
        self.warn_of_new_classes();
        Ok(())
    }

    /// A list of keys, or if its first line is none, a table with a column of them.
    fn add_drops(&mut self, file: &GivenFile, encoding: Option<&str>) -> Result<()> {
        let name = printable(&file.name);
        let datasets = Vec::from_iter(&self.datasets);
        let mut warnings = Vec::new();
        let lines = file.keys(&datasets, encoding, &mut warnings)?;
        let is_key = |line: &Line| !line.picks.is_empty() || self.dropped.contains(&line.text);
        let rows = match lines.first() {
            Some(first) if !is_key(first) => self.rows(file, encoding).ok(),
            _ => None,
        };
        // Only a header that says so makes it a table, or a mistyped first key would pass for one.
        if let Some(rows) = rows.filter(|rows| rows.iter().all(|row| row.has_heading)) {
            for row in rows {
                let pick = self.find(&format!("{name} {}", row.place), &row)?;
                self.labels.extend(pick.map(|pick| (pick, None)));
            }
            return Ok(());
        }
        self.warnings.extend(warnings);
        for Line {
            number,
            text,
            mut picks,
        } in lines
        {
            if picks.is_empty() && !self.dropped.contains(&text) {
                picks = self.by_any_name(&text, None)?;
            }
            let pick = self.only(&format!("{name} line {number}"), &text, picks);
            self.labels.extend(pick.map(|pick| (pick, None)));
        }
        Ok(())
    }

    /// A spreadsheet may have changed a key such as `007`, so a row's path counts for more.
    fn find(&mut self, place: &str, row: &Correction) -> Result<Option<Pick>> {
        let split = row.split.as_deref();
        // It is for another split than `--split` names.
        let has_split = |split: &str| {
            self.datasets[0]
                .catalog()
                .manifest()
                .splits
                .contains_key(split)
        };
        if split.is_some_and(has_split) && self.in_split(split).next().is_none() {
            return Ok(None);
        }
        let Some(path) = row.source_path.as_deref() else {
            let picks = self.by_any_name(&row.key, split)?;
            return Ok(self.only(place, &row.key, picks));
        };
        let mut picks = Vec::new();
        for pick in self.by_key(&row.key, split)? {
            let own = self.datasets[pick.input as usize].source_path(pick.index)?;
            picks.extend(
                own.is_none_or(|own| printable(own) == printable(path))
                    .then_some(pick),
            );
        }
        if picks.is_empty() && !self.dropped.contains(path) {
            picks = self.by_path(path, split)?;
        }
        Ok(self.only(place, path, picks))
    }

    /// The sample that a row means, if that is clear.
    fn only(&mut self, place: &str, name: &str, picks: Vec<Pick>) -> Option<Pick> {
        let fault = match picks[..] {
            [pick] => return Some(pick),
            [] if self.dropped.contains(name) => return None,
            [] => format!("there is no key {name:?}"),
            _ => {
                let splits = examples(
                    picks
                        .iter()
                        .map(|pick| self.datasets[pick.input as usize].split()),
                );
                format!("{name:?} is in {splits}; pass --split, or give each row its split")
            }
        };
        self.faults.push(format!("{place}: {fault}"));
        None
    }

    fn in_split<'s>(&'s self, split: Option<&'s str>) -> impl Iterator<Item = (&'s Dataset, u32)> {
        let is_wanted = move |dataset: &Dataset| {
            split.is_none_or(|split| split.eq_ignore_ascii_case(dataset.split()))
        };
        self.datasets
            .iter()
            .zip(0..)
            .filter(move |(dataset, _)| is_wanted(dataset))
    }

    /// `export` puts an apostrophe before text that a spreadsheet would take for a formula, and
    /// macOS may store an accent apart from its letter.
    fn by_key(&self, key: &str, split: Option<&str>) -> Result<Vec<Pick>> {
        let mut picks = Vec::new();
        let (composed, apart): (String, String) = (key.nfc().collect(), key.nfd().collect());
        let unquoted = key.strip_prefix('\'');
        for key in [key, &composed, &apart].into_iter().chain(unquoted) {
            for (dataset, input) in self.in_split(split) {
                picks.extend(dataset.find(key)?.map(|index| Pick { input, index }));
            }
            if !picks.is_empty() {
                break;
            }
        }
        Ok(picks)
    }

    fn by_path(&self, path: &str, split: Option<&str>) -> Result<Vec<Pick>> {
        if self.by_path.get().is_none() {
            let mut all: HashMap<u128, Vec<Pick>> = HashMap::new();
            for (dataset, input) in self.in_split(None) {
                for index in 0..dataset.len() {
                    if let Some(path) = dataset.source_path(index)? {
                        let hash = content_hash(printable(path).as_bytes());
                        all.entry(hash).or_default().push(Pick { input, index });
                    }
                }
            }
            self.by_path.get_or_init(|| all);
        }
        let at = |path: &str| {
            self.by_path
                .get()?
                .get(&content_hash(printable(path).as_bytes()))
        };
        let mut picks = at(path)
            .or_else(|| at(path.strip_prefix('\'')?))
            .cloned()
            .unwrap_or_default();
        picks.retain(|pick| self.in_split(split).any(|(_, input)| input == pick.input));
        Ok(picks)
    }

    /// As a key, as a path below the source, or as a key with its file's extension.
    fn by_any_name(&self, name: &str, split: Option<&str>) -> Result<Vec<Pick>> {
        let mut picks = self.by_key(name, split)?;
        let path = name.replace('\\', "/");
        if picks.is_empty() && !self.dropped.contains(name) {
            picks = self.by_path(path.trim_start_matches("./"), split)?;
        }
        match path.rsplit_once('.') {
            Some((stem, extension))
                if picks.is_empty() && Format::from_extension(extension).is_some() =>
            {
                self.by_key(stem, split)
            }
            _ => Ok(picks),
        }
    }

    /// A slip of the pen would make a class too.
    fn warn_of_new_classes(&mut self) {
        let (known, new) = self.classes.names.split_at(self.classes.known);
        let Some(first) = new.first() else { return };
        let mut message = format!("the table adds the classes {}", examples(new));
        if let Some(near) = nearest(first, known.iter().map(String::as_str)) {
            message += &format!("; is {first:?} meant to be {near:?}?");
        }
        self.warnings.push(new_warning("new-class", message));
    }

    fn check(&self) -> Result<()> {
        if self.faults.is_empty() {
            return Ok(());
        }
        let mut lines = vec!["nothing was changed, as these cannot be followed:".to_owned()];
        lines.extend(
            self.faults
                .iter()
                .take(MAX_FAULTS_NAMED)
                .map(|fault| format!("  {}", printable(fault))),
        );
        if self.faults.len() > MAX_FAULTS_NAMED {
            lines.push(format!(
                "  and {} more",
                self.faults.len() - MAX_FAULTS_NAMED
            ));
        }
        lines.push("Mend or remove them; `shardpack ls` shows the keys.".into());
        Err(Error::data(lines.join("\n")))
    }
}
