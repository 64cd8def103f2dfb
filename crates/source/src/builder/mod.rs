//! The samples as they take shape. Each step of discovery works on one [`SourceBuilder`].
//!
//! An `image: usize` is a position in the listing's images, here and in all the steps.

mod build;
mod class_ids;
mod inputs;
mod keys;
mod sample;
mod split_name;

use std::collections::BTreeSet;

use bytes::Bytes;
use shardpack_runtime::printable;
use shardpack_storage::Store;

pub(crate) use self::class_ids::{ClassIds, ClassOrder, category_id, object_table};
pub(crate) use self::inputs::peek;
pub(crate) use self::sample::{ImageState, SampleBuilder};
pub(crate) use self::split_name::SplitName;
use crate::listing::{Listing, position};
use crate::{Options, Role, Skip, SkipKind, Source, SourceFile, Warning};

/// The names of some splits, in order. Add to it with `insert`: `collect` would first copy and sort
/// a name for each sample.
pub(crate) type SplitNames = BTreeSet<SplitName>;

pub(crate) struct SourceBuilder<'a> {
    pub(crate) store: &'a Store,
    pub(crate) listing: &'a Listing,
    pub(crate) options: &'a Options,
    pub(crate) threads: usize,
    /// What has become of each of the listing's images.
    pub(crate) states: Vec<ImageState>,
    /// Which of its other files have been put to use.
    used: Vec<bool>,
    pub(crate) classes: ClassIds,
    interned_splits: SplitNames,
    /// What will be returned, but for its classes and splits.
    pub(crate) source: Source,
}

impl<'a> SourceBuilder<'a> {
    pub(crate) fn new(
        store: &'a Store,
        listing: &'a Listing,
        options: &'a Options,
        threads: usize,
    ) -> Self {
        let states = listing.images.iter().map(|_| ImageState::Unassigned);
        Self {
            store,
            listing,
            options,
            threads,
            states: states.collect(),
            used: vec![false; listing.others.len()],
            classes: ClassIds::default(),
            interned_splits: SplitNames::new(),
            source: Source {
                skipped: listing.skipped.clone(),
                ..Source::default()
            },
        }
    }

    pub(crate) fn image_count(&self) -> usize {
        self.states.len()
    }

    pub(crate) fn path(&self, image: usize) -> &'a [u8] {
        &self.listing.images[image].path
    }

    /// The images whose paths begin so, that no step has taken and no option excludes.
    pub(crate) fn unassigned(&self, prefix: &[u8]) -> Vec<usize> {
        self.listing
            .images_under(prefix)
            .filter(|&image| self.states[image].is_unassigned())
            .collect()
    }

    /// Makes an unassigned image a sample, keyed by its path without the first `root_bytes`. `None`
    /// stands for the one split of a source that has no others.
    pub(crate) fn add(
        &mut self,
        image: usize,
        split: Option<&str>,
        root_bytes: usize,
    ) -> Option<&mut SampleBuilder> {
        if !self.states[image].is_unassigned() {
            return None;
        }
        let sample = SampleBuilder::new(self.intern_split(split), root_bytes);
        self.states[image] = ImageState::Sample(sample);
        self.sample_mut(image)
    }

    /// The one copy of a split's name, which all its samples share. `None` is as for [`Self::add`].
    pub(crate) fn intern_split(&mut self, name: Option<&str>) -> SplitName {
        let name = name.or(self.options.split.as_deref()).unwrap_or("train");
        if let Some(known) = self.interned_splits.get(name) {
            return known.clone();
        }
        let name = SplitName::from(name);
        self.interned_splits.insert(name.clone());
        name
    }

    pub(crate) fn sample(&self, image: usize) -> Option<&SampleBuilder> {
        self.states[image].sample()
    }

    pub(crate) fn sample_mut(&mut self, image: usize) -> Option<&mut SampleBuilder> {
        self.states[image].sample_mut()
    }

    /// The samples so far, each with its image.
    pub(crate) fn samples(&self) -> impl Iterator<Item = (usize, &SampleBuilder)> {
        let states = self.states.iter().enumerate();
        states.filter_map(|(image, state)| Some((image, state.sample()?)))
    }

    /// The images that are samples so far.
    pub(crate) fn sample_images(&self) -> Vec<usize> {
        self.samples().map(|(image, _)| image).collect()
    }

    /// The splits that have samples.
    pub(crate) fn split_names(&self) -> SplitNames {
        self.splits_of(0..self.image_count())
    }

    /// The splits of those of these images that are samples.
    pub(crate) fn splits_of(&self, images: impl Iterator<Item = usize>) -> SplitNames {
        let mut names = SplitNames::new();
        for sample in images.filter_map(|image| self.sample(image)) {
            names.insert(sample.split.clone());
        }
        names
    }

    /// Whether an image is a sample of one of these splits.
    pub(crate) fn is_in_splits(&self, image: usize, splits: &SplitNames) -> bool {
        self.sample(image)
            .is_some_and(|sample| splits.contains(&sample.split))
    }

    pub(crate) fn label(&mut self, image: usize, class: &str) {
        if self.options.no_labels {
            return;
        }
        let id = self.classes.intern(class);
        if let Some(sample) = self.sample_mut(image)
            && !sample.labels().contains(&id)
        {
            sample.add_label(id);
        }
    }

    /// Makes these the classes, in this order, for a dataset that lists its own.
    pub(crate) fn set_classes<'n>(&mut self, names: impl IntoIterator<Item = &'n String>) {
        self.classes = ClassIds::new(ClassOrder::Given);
        if !self.options.no_labels {
            self.classes.intern_all(names);
        }
    }

    /// Forgets the labels that the layout gave, because something else gives them.
    pub(crate) fn reset_labels(&mut self, order: ClassOrder) {
        self.classes = ClassIds::new(order);
        self.source.multi_label = false;
        let is_about_labels = |code| matches!(code, "no-labels" | "empty-class" | "not-a-class");
        self.source
            .warnings
            .retain(|warning| !is_about_labels(warning.code));
        for sample in self.states.iter_mut().filter_map(ImageState::sample_mut) {
            sample.set_labels(&[]);
        }
    }

    /// The names of an image's classes.
    pub(crate) fn class_names(&self, image: usize) -> impl Iterator<Item = &str> {
        let labels = self.sample(image).map_or(&[][..], |sample| sample.labels());
        labels.iter().map(|&id| &*self.classes.names[id as usize])
    }

    /// Gives a sample one of the listing's files as a field.
    pub(crate) fn attach(&mut self, image: usize, file: &SourceFile, role: Role) {
        self.mark_used(file);
        let image_file = &self.listing.images[image];
        let Some(sample) = self.states[image].sample_mut() else {
            return;
        };
        let mut present = std::iter::once(image_file).chain(sample.other_files());
        match present.find(|other| other.role == role) {
            None => sample.add_file(SourceFile {
                role,
                ..file.clone()
            }),
            Some(other) if other.path == file.path => {}
            Some(other) => {
                let other = printable(&other.path);
                let reason = format!("it would be the same field as {other}; remove one");
                self.report(&file.path, SkipKind::Clash, reason);
            }
        }
    }

    /// Gives a sample JSON of our making: its layout's annotations, or its row of a table.
    pub(crate) fn add_json(&mut self, image: usize, parts: Vec<Bytes>) {
        if let Some(sample) = self.sample_mut(image) {
            sample.add_json(parts);
        }
    }

    /// The files that are no images, and that no step has put to use.
    pub(crate) fn unused_files(&self) -> impl Iterator<Item = &'a SourceFile> {
        let files = self.listing.others.iter().zip(&self.used);
        files
            .filter(|(_, is_used)| !**is_used)
            .map(|(file, _)| file)
    }

    /// Keeps a file from being reported as unused.
    fn mark_used(&mut self, file: &SourceFile) {
        if file.folder != 0 {
            return;
        }
        if let Some(at) = position(&self.listing.others, &file.path) {
            self.used[at] = true;
        } else if let Some(image) = position(&self.listing.images, &file.path)
            && self.sample(image).is_none()
        {
            self.states[image] = ImageState::Field;
        }
    }

    /// Reports an image as bad, and leaves out its sample.
    pub(crate) fn reject(&mut self, image: usize, kind: SkipKind, reason: &str) {
        let state = &mut self.states[image];
        if !matches!(state, ImageState::Unassigned | ImageState::Sample(_)) {
            return;
        }
        let file = &self.listing.images[image];
        if let Some(sample) = state.take_sample() {
            let sample = sample.build(file.clone());
            self.source.skipped.extend(sample.left_behind(&file.path));
        }
        self.source
            .skipped
            .push(Skip::new(&file.path, kind, reason));
    }

    pub(crate) fn report(&mut self, path: &[u8], kind: SkipKind, reason: String) {
        self.source.skipped.push(Skip::new(path, kind, reason));
    }

    pub(crate) fn warn(&mut self, code: &'static str, message: String) {
        self.source.warnings.push(Warning { code, message });
    }
}
