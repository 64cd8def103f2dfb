//! The samples as they take shape. Each step of discovery works on one [`Draft`].

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::rc::Rc;

use bytes::Bytes;
use shardpack_storage::{Error, ErrorKind, Result, Store, printable};
use twox_hash::XxHash3_128;
use unicode_normalization::UnicodeNormalization;

use crate::listing::{Listing, position};
use crate::sketch::{More, Sketch};
use crate::{Input, MadeField, Options, Role, Skip, SkipKind, Source, SourceFile, Split, Warning, keys};

/// A table or a file of annotations is read whole.
const MOST_TEXT_BYTES: u64 = 4 << 30;

pub(crate) struct Draft<'a> {
    pub(crate) store: &'a Store,
    pub(crate) listing: &'a Listing,
    pub(crate) options: &'a Options,
    pub(crate) threads: usize,
    /// What has become of each of the listing's images.
    pub(crate) fates: Vec<Fate>,
    /// Which of its other files have been put to use.
    used: Vec<bool>,
    pub(crate) classes: Classes,
    splits: HashSet<Rc<str>>,
    /// What will be returned, but for its classes and splits.
    pub(crate) source: Source,
}

pub(crate) enum Fate {
    /// No step has taken it so far.
    Open,
    /// The user's options leave it out.
    Excluded,
    /// It lies in a folder of paired fields, and no sample has taken it so far.
    Reserved,
    /// It is a field of a sample.
    Field,
    /// It has been reported as bad, or is in a split that was not asked for.
    Settled,
    Sample(Entry),
}

pub(crate) struct Entry {
    pub(crate) split: Rc<str>,
    pub(crate) sample: Sketch,
}

/// Class names in the order in which they were met, which labels count in until they are settled.
#[derive(Default)]
pub(crate) struct Classes {
    pub(crate) names: Vec<String>,
    ids: HashMap<String, u32>,
    pub(crate) order: ClassOrder,
    /// What to call the classes that are numbers.
    pub(crate) names_of_numbers: BTreeMap<u32, String>,
}

#[derive(Default, Clone, Copy, PartialEq, Eq)]
pub(crate) enum ClassOrder {
    /// By code point.
    #[default]
    Sorted,
    /// As they were met, because the dataset has an order of its own.
    Given,
    /// By the numbers that they are, if they all are numbers.
    Numbers,
}

impl Classes {
    pub(crate) fn new(order: ClassOrder) -> Self {
        Self { order, ..Self::default() }
    }

    /// The label for a name. A name is the same class in NFC and in NFD.
    pub(crate) fn id(&mut self, name: &str) -> u32 {
        if let Some(&id) = self.ids.get(name) {
            return id;
        }
        *self.ids.entry(name.nfc().collect()).or_insert_with(|| {
            self.names.push(name.into());
            self.names.len() as u32 - 1
        })
    }
}

impl<'a> Draft<'a> {
    pub(crate) fn new(store: &'a Store, listing: &'a Listing, options: &'a Options, threads: usize) -> Self {
        Self {
            store,
            listing,
            options,
            threads,
            fates: listing.images.iter().map(|_| Fate::Open).collect(),
            used: vec![false; listing.others.len()],
            classes: Classes::default(),
            splits: HashSet::new(),
            source: Source { skipped: listing.skipped.clone(), ..Source::default() },
        }
    }

    pub(crate) fn path(&self, image: usize) -> &'a [u8] {
        &self.listing.images[image].path
    }

    /// The images that no step has taken and no option excludes.
    pub(crate) fn open_images(&self, prefix: &[u8]) -> Vec<usize> {
        self.listing.images_under(prefix).filter(|&image| matches!(self.fates[image], Fate::Open)).collect()
    }

    /// Makes an open image a sample, keyed by its path without the first `root_bytes`. `None` stands
    /// for the one split of a source that has no others.
    pub(crate) fn add(
        &mut self,
        image: usize,
        split: Option<&str>,
        root_bytes: usize,
    ) -> Option<&mut Sketch> {
        matches!(self.fates[image], Fate::Open).then_some(())?;
        self.fates[image] = Fate::Sample(Entry { split: self.split(split), sample: Sketch::new(root_bytes) });
        self.sample(image)
    }

    pub(crate) fn split(&mut self, name: Option<&str>) -> Rc<str> {
        let name = name.or(self.options.split.as_deref()).unwrap_or("train");
        self.splits.get(name).cloned().unwrap_or_else(|| {
            let name = Rc::from(name);
            self.splits.insert(Rc::clone(&name));
            name
        })
    }

    pub(crate) fn entry(&mut self, image: usize) -> Option<&mut Entry> {
        if let Fate::Sample(entry) = &mut self.fates[image] { Some(entry) } else { None }
    }

    pub(crate) fn sample(&mut self, image: usize) -> Option<&mut Sketch> {
        self.entry(image).map(|entry| &mut entry.sample)
    }

    /// The samples so far, each with its image's position in the listing.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (usize, &Entry)> + Clone {
        self.fates.iter().enumerate().filter_map(|(image, fate)| {
            if let Fate::Sample(entry) = fate { Some((image, entry)) } else { None }
        })
    }

    pub(crate) fn images(&self) -> Vec<usize> {
        self.entries().map(|(image, _)| image).collect()
    }

    pub(crate) fn label(&mut self, image: usize, class: &str) {
        if self.options.no_labels {
            return;
        }
        let id = self.classes.id(class);
        if let Some(sample) = self.sample(image).filter(|sample| !sample.labels.contains(&id)) {
            sample.labels.push(id);
        }
    }

    /// Forgets the labels that the layout gave, because something else gives them.
    pub(crate) fn relabel(&mut self, order: ClassOrder) {
        self.classes = Classes::new(order);
        self.source.multi_label = false;
        self.source
            .warnings
            .retain(|warning| !matches!(warning.code, "no-labels" | "empty-class" | "not-a-class"));
        for image in self.images() {
            self.sample(image).into_iter().for_each(|sample| sample.labels.clear());
        }
    }

    /// Gives a sample one of the listing's files as a field.
    pub(crate) fn attach(&mut self, image: usize, file: &SourceFile, role: Role) {
        self.put_to_use(file);
        let first = &self.listing.images[image];
        let Some(sample) = self.sample(image) else { return };
        let taken = [first]
            .into_iter()
            .chain(sample.other_files())
            .find(|other| other.role == role)
            .map(|other| other.path.clone());
        match taken {
            Some(other) if other == file.path => {}
            Some(other) => {
                let reason = format!("it would be the same field as {}; remove one", printable(other));
                self.report(&file.path, SkipKind::Clash, reason);
            }
            None => sample.more().files.push(SourceFile { role, ..file.clone() }),
        }
    }

    /// Gives a sample JSON of our making: its layout's annotations, or its row of a table.
    pub(crate) fn add_json(&mut self, image: usize, parts: Vec<Bytes>) {
        if let Some(More { made, .. }) = self.sample(image).map(Sketch::more) {
            made.push(MadeField {
                name: MadeField::NAMES[usize::from(made.iter().any(|made| made.name == "json"))],
                parts,
            });
        }
    }

    pub(crate) fn put_to_use(&mut self, file: &SourceFile) {
        if file.folder != 0 {
            return;
        }
        if let Some(at) = position(&self.listing.others, &file.path) {
            self.used[at] = true;
        } else if let Some(at) = position(&self.listing.images, &file.path)
            .filter(|&at| !matches!(self.fates[at], Fate::Sample(_)))
        {
            self.fates[at] = Fate::Field;
        }
    }

    /// Takes back a sample that turns out to be a field of another.
    pub(crate) fn demote(&mut self, image: usize) {
        self.fates[image] = Fate::Field;
    }

    /// Reports an image as bad, and leaves out its sample.
    pub(crate) fn reject(&mut self, image: usize, kind: SkipKind, reason: impl Into<String>) {
        if matches!(self.fates[image], Fate::Open | Fate::Sample(_)) {
            if let Fate::Sample(entry) = std::mem::replace(&mut self.fates[image], Fate::Settled) {
                self.source.skipped.extend(
                    entry
                        .sample
                        .finish(&self.listing.images[image])
                        .left_behind(&self.listing.images[image].path),
                );
            }
            self.report(self.path(image), kind, reason);
        }
    }

    /// Drops the splits that `--split` does not name.
    pub(crate) fn keep_chosen_split(&mut self) -> Result<()> {
        let Some(only) = self.options.split.as_deref() else { return Ok(()) };
        let names: BTreeSet<&str> = self.entries().map(|(_, entry)| &*entry.split).collect();
        if !names.is_empty() && !names.contains(only) {
            let cause = format!("its splits are {}, and none is {only:?}", crate::paths::examples(names));
            return Err(Error::usage(cause)
                .at(self.store.to_string())
                .remedy("leave out --split, or give one split's folder as the source"));
        }
        for fate in &mut self.fates {
            if matches!(fate, Fate::Sample(entry) if *entry.split != *only) {
                *fate = Fate::Settled;
            }
        }
        Ok(())
    }

    pub(crate) fn report(&mut self, path: &[u8], kind: SkipKind, reason: impl Into<String>) {
        self.source.skipped.push(Skip::new(path, kind, reason));
    }

    pub(crate) fn warn(&mut self, code: &'static str, message: String) {
        self.source.warnings.push(Warning { code, message });
    }

    /// Reads one of the listing's files that describes others, such as a table.
    pub(crate) fn read(&mut self, file: &SourceFile) -> Result<Vec<u8>> {
        self.put_to_use(file);
        let removed =
            || Error::data("it was removed after it was listed").at(self.store.describe(&file.path));
        let bytes = read_whole(self.store, &file.path)?.ok_or_else(removed)?;
        self.source.inputs.push(Input { path: file.path.clone(), hash: XxHash3_128::oneshot(&bytes) });
        Ok(bytes)
    }

    /// Reads the file that an option names. Returns its path below the source, or else its bare name.
    pub(crate) fn read_option(&mut self, given: &OsStr) -> Result<(Vec<u8>, Vec<u8>)> {
        let (folder, name) = Store::of_file(given, self.store.options())?;
        let inside = self.store.path_of(&folder).map(|path| [path, name.clone()].concat());
        if let Some(file) = inside.and_then(|path| self.listing.file(&path)) {
            return Ok((file.path.clone(), self.read(file)?));
        }
        match (read_whole(&folder, &name)?, self.listing.file(given.as_encoded_bytes())) {
            (Some(bytes), _) => Ok((name, bytes)),
            (None, Some(file)) => Ok((file.path.clone(), self.read(file)?)),
            (None, None) => Err(Error::new(ErrorKind::NotFound, "it does not exist, there or in the source")
                .at(folder.describe(name))),
        }
    }

    pub(crate) fn finish(self) -> Source {
        let Self { listing, mut source, mut fates, .. } = self;
        let mut splits: BTreeMap<Rc<str>, Vec<usize>> = BTreeMap::new();
        let mut skip =
            |file: &SourceFile, kind, reason: &str| source.skipped.push(Skip::new(&file.path, kind, reason));
        let unused = format!("it is no sample or field in this layout ({})", source.layout);
        for (image, (file, fate)) in listing.images.iter().zip(&fates).enumerate() {
            match fate {
                Fate::Sample(Entry { split, .. }) => splits.entry(Rc::clone(split)).or_default().push(image),
                Fate::Excluded => {
                    skip(file, SkipKind::Excluded, "--include, --exclude or --list leaves it out")
                }
                Fate::Open => skip(file, SkipKind::Unused, &unused),
                Fate::Reserved => skip(file, SkipKind::Unused, "no image that is packed has its stem"),
                Fate::Field | Fate::Settled => {}
            }
        }
        for (file, _) in listing.others.iter().zip(self.used).filter(|(_, used)| !used) {
            let reason = "it is neither an image of a type that can be packed nor a field of one";
            match crate::listing::is_image(&file.path) {
                true => skip(file, SkipKind::Excluded, "--ext leaves it out"),
                false => skip(file, SkipKind::NotImage, reason),
            }
        }
        for (name, mut images) in splits {
            keys::make_unique(&listing.images, &mut fates, &mut images, &mut source.skipped);
            let finish = |image: usize| match std::mem::replace(&mut fates[image], Fate::Settled) {
                Fate::Sample(entry) => Some(entry.sample.finish(&listing.images[image])),
                _ => None,
            };
            source.splits.push(Split {
                name: name.to_string(),
                samples: images.into_iter().filter_map(finish).collect(),
            });
        }
        source.classes = self.classes.names;
        source.skipped.sort_by(|a, b| a.path.cmp(&b.path));
        source.skipped.dedup();
        source
    }
}

fn read_whole(store: &Store, path: &[u8]) -> Result<Option<Vec<u8>>> {
    store.read(path, MOST_TEXT_BYTES)
}
