//! The samples as they take shape. Each step of discovery works on one [`Draft`].

use std::collections::HashSet;
use std::rc::Rc;

use bytes::Bytes;
use shardpack_runtime::printable;
use shardpack_storage::Store;

use crate::class_ids::{ClassOrder, Classes};
use crate::listing::{Listing, position};
use crate::sketch::{More, Sketch};
use crate::{MadeField, Options, Role, Skip, SkipKind, Source, SourceFile, Warning};

pub(crate) struct Draft<'a> {
    pub(crate) store: &'a Store,
    pub(crate) listing: &'a Listing,
    pub(crate) options: &'a Options,
    pub(crate) threads: usize,
    /// What has become of each of the listing's images.
    pub(crate) fates: Vec<Fate>,
    /// Which of its other files have been put to use.
    pub(crate) used: Vec<bool>,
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

impl<'a> Draft<'a> {
    pub(crate) fn new(
        store: &'a Store,
        listing: &'a Listing,
        options: &'a Options,
        threads: usize,
    ) -> Self {
        Self {
            store,
            listing,
            options,
            threads,
            fates: listing.images.iter().map(|_| Fate::Open).collect(),
            used: vec![false; listing.others.len()],
            classes: Classes::default(),
            splits: HashSet::new(),
            source: Source {
                skipped: listing.skipped.clone(),
                ..Source::default()
            },
        }
    }

    pub(crate) fn path(&self, image: usize) -> &'a [u8] {
        &self.listing.images[image].path
    }

    /// The images that no step has taken and no option excludes.
    pub(crate) fn open_images(&self, prefix: &[u8]) -> Vec<usize> {
        self.listing
            .images_under(prefix)
            .filter(|&image| matches!(self.fates[image], Fate::Open))
            .collect()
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
        self.fates[image] = Fate::Sample(Entry {
            split: self.split(split),
            sample: Sketch::new(root_bytes),
        });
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
        if let Fate::Sample(entry) = &mut self.fates[image] {
            Some(entry)
        } else {
            None
        }
    }

    pub(crate) fn sample(&mut self, image: usize) -> Option<&mut Sketch> {
        self.entry(image).map(|entry| &mut entry.sample)
    }

    /// The samples so far, each with its image's position in the listing.
    pub(crate) fn entries(&self) -> impl Iterator<Item = (usize, &Entry)> + Clone {
        self.fates.iter().enumerate().filter_map(|(image, fate)| {
            if let Fate::Sample(entry) = fate {
                Some((image, entry))
            } else {
                None
            }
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
        if let Some(sample) = self
            .sample(image)
            .filter(|sample| !sample.labels.contains(&id))
        {
            sample.labels.push(id);
        }
    }

    /// Makes these the classes, in this order, for a dataset that lists its own.
    pub(crate) fn give_classes(&mut self, names: impl IntoIterator<Item = impl AsRef<str>>) {
        self.classes = Classes::new(ClassOrder::Given);
        for name in names.into_iter().filter(|_| !self.options.no_labels) {
            self.classes.id(name.as_ref());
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
            self.sample(image)
                .into_iter()
                .for_each(|sample| sample.labels.clear());
        }
    }

    /// Gives a sample one of the listing's files as a field.
    pub(crate) fn attach(&mut self, image: usize, file: &SourceFile, role: Role) {
        self.put_to_use(file);
        let first = &self.listing.images[image];
        let Some(sample) = self.sample(image) else {
            return;
        };
        let taken = [first]
            .into_iter()
            .chain(sample.other_files())
            .find(|other| other.role == role)
            .map(|other| other.path.clone());
        match taken {
            Some(other) if other == file.path => {}
            Some(other) => {
                let reason = format!(
                    "it would be the same field as {}; remove one",
                    printable(other)
                );
                self.report(&file.path, SkipKind::Clash, reason);
            }
            None => sample.more().files.push(SourceFile {
                role,
                ..file.clone()
            }),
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

    pub(crate) fn report(&mut self, path: &[u8], kind: SkipKind, reason: impl Into<String>) {
        self.source.skipped.push(Skip::new(path, kind, reason));
    }

    pub(crate) fn warn(&mut self, code: &'static str, message: String) {
        self.source.warnings.push(Warning { code, message });
    }
}
