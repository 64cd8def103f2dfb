//! The last step of discovery: every file goes into a split's samples or among the skipped.

use std::collections::BTreeMap;

use shardpack_runtime::memory::drain_releasing;

use super::{ImageState, SourceBuilder, SplitName, keys};
use crate::file_kinds::is_image;
use crate::{Samples, Skip, SkipKind, Source, SourceFile, Split};

/// A source whose samples are settled, and have yet to take their images out of the listing.
pub(crate) struct Settled {
    source: Source,
    states: Vec<ImageState>,
    /// The images of each split's samples, by key.
    splits: BTreeMap<SplitName, Vec<usize>>,
}

impl Settled {
    /// The listing's images and their states make way as the samples come, since the three together
    /// would be the most memory that a pack takes.
    pub(crate) fn build(self, images: Vec<SourceFile>) -> Source {
        let mut by_split: BTreeMap<SplitName, Samples> = BTreeMap::new();
        // For each image, the position of its sample as it is added to its split.
        let mut positions = Vec::with_capacity(images.len());
        for (state, image) in drain_releasing(self.states).zip(drain_releasing(images)) {
            let ImageState::Sample(sample) = state else {
                positions.push(0);
                continue;
            };
            let samples = by_split.entry(sample.split.clone()).or_default();
            positions.push(samples.len());
            samples.push(sample.build(image));
        }
        let mut source = self.source;
        for (name, images) in self.splits {
            let added = by_split.remove(&name).unwrap_or_default();
            let mut samples = Samples::default();
            samples.take_from(added, images.into_iter().map(|image| positions[image]));
            let name = name.to_string();
            source.splits.push(Split { name, samples });
        }
        source
    }
}

impl SourceBuilder<'_> {
    pub(crate) fn settle(mut self) -> Settled {
        let mut splits = self.group_images();
        self.report_unused_files();
        let mut source = self.source;
        for images in splits.values_mut() {
            let clashes = keys::make_unique(&self.listing.images, &mut self.states, images);
            source.skipped.extend(clashes);
        }
        source.classes = self.classes.names;
        source.skipped.sort_by(|a, b| a.path.cmp(&b.path));
        source.skipped.dedup();
        Settled {
            source,
            states: self.states,
            splits,
        }
    }

    /// The images of each split's samples. Those that no sample has any use for are reported.
    fn group_images(&mut self) -> BTreeMap<SplitName, Vec<usize>> {
        let mut splits: BTreeMap<SplitName, Vec<usize>> = BTreeMap::new();
        let layout = self.source.layout;
        let unused = format!("it is no sample or field in this layout ({layout})");
        let excluded = "--include, --exclude or --list leaves it out";
        for (image, state) in self.states.iter().enumerate() {
            let (kind, reason) = match state {
                ImageState::Sample(sample) => {
                    splits.entry(sample.split.clone()).or_default().push(image);
                    continue;
                }
                ImageState::Field | ImageState::Dropped => continue,
                ImageState::Excluded => (SkipKind::Excluded, excluded),
                ImageState::Unassigned => (SkipKind::Unused, unused.as_str()),
                ImageState::Reserved => (SkipKind::Unused, "no image that is packed has its stem"),
            };
            let skip = Skip::new(self.path(image), kind, reason);
            self.source.skipped.push(skip);
        }
        splits
    }

    fn report_unused_files(&mut self) {
        for file in Vec::from_iter(self.unused_files()) {
            let skip = if is_image(&file.path) && self.options.ext.is_empty() {
                let reason = "an image in another format has its stem";
                Skip::new(&file.path, SkipKind::Unused, reason)
            } else if is_image(&file.path) {
                Skip::new(&file.path, SkipKind::Excluded, "--ext leaves it out")
            } else {
                let reason =
                    "it is neither an image of a type that can be packed nor a field of one";
                Skip::new(&file.path, SkipKind::NotImage, reason)
            };
            self.source.skipped.push(skip);
        }
    }
}
