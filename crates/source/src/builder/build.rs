//! The last step of discovery: every file goes into a split's samples or among the skipped.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{ImageState, SourceBuilder, keys};
use crate::file_kinds::is_image;
use crate::{Samples, Skip, SkipKind, Source, Split};

impl SourceBuilder<'_> {
    pub(crate) fn build(mut self) -> Source {
        let splits = self.group_images();
        self.report_unused_files();
        for (name, images) in splits {
            let name = name.to_string();
            let samples = self.build_samples(images);
            self.source.splits.push(Split { name, samples });
        }
        let mut source = self.source;
        source.classes = self.classes.names;
        source.skipped.sort_by(|a, b| a.path.cmp(&b.path));
        source.skipped.dedup();
        source
    }

    /// The images of each split's samples. Those that no sample has any use for are reported.
    fn group_images(&mut self) -> BTreeMap<Rc<str>, Vec<usize>> {
        let mut splits: BTreeMap<Rc<str>, Vec<usize>> = BTreeMap::new();
        let layout = self.source.layout;
        let unused = format!("it is no sample or field in this layout ({layout})");
        let excluded = "--include, --exclude or --list leaves it out";
        for (image, state) in self.states.iter().enumerate() {
            let (kind, reason) = match state {
                ImageState::Sample(sample) => {
                    splits
                        .entry(Rc::clone(&sample.split))
                        .or_default()
                        .push(image);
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

    fn build_samples(&mut self, mut images: Vec<usize>) -> Samples {
        let files = &self.listing.images;
        let clashes = keys::make_unique(files, &mut self.states, &mut images);
        self.source.skipped.extend(clashes);
        let mut samples = Samples::default();
        for image in images {
            if let Some(sample) = self.states[image].take_sample() {
                samples.push(sample.build(&files[image]));
            }
        }
        samples
    }
}
