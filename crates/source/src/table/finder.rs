//! Finds the files that a row names, where several splits may have one of that name.

use super::rows::TableKind;
use crate::builder::SourceBuilder;
use crate::file_kinds::is_image;
use crate::finder::{Entry, ImageFinder};
use crate::listing::position;
use crate::matcher::Match;
use crate::paths::{file_name, folder, mentions, split_in_name};
use crate::{Listing, SourceFile};

pub(super) struct FileFinder<'a> {
    images: &'a ImageFinder<'a>,
    table_path: &'a [u8],
    kind: TableKind,
    is_for_training: bool,
    /// Whether a name that several splits have was taken for the training split's, with nothing to
    /// say so.
    pub(super) assumed_training: bool,
}

impl<'a> FileFinder<'a> {
    pub(super) fn new(
        builder: &SourceBuilder<'_>,
        images: &'a ImageFinder<'a>,
        table_path: &'a [u8],
        kind: TableKind,
    ) -> Self {
        let is_training = |split: &str| split.starts_with("train");
        let is_for_training = split_in_name(file_name(table_path))
            .is_some_and(|split| is_training(&split))
            && !mentions(table_path, &["test"])
            && builder
                .samples()
                .any(|(_, sample)| is_training(&sample.split));
        Self {
            images,
            table_path,
            kind,
            is_for_training,
            assumed_training: false,
        }
    }

    /// The image that a reference in a row names. If there is none, the row is reported.
    pub(super) fn image(
        &mut self,
        builder: &mut SourceBuilder<'_>,
        reference: &str,
        entry: Entry<'_>,
    ) -> Option<usize> {
        let found = match self.images.look_up(builder, reference, entry) {
            Match::One(image) if self.is_of_another_split(builder, image, reference, entry) => {
                Match::None
            }
            Match::Several(_) if entry.split.is_none() => {
                let split = Some("train");
                let found = self
                    .images
                    .look_up(builder, reference, Entry { split, ..entry });
                self.assumed_training |= matches!(found, Match::One(_));
                found
            }
            found => found,
        };
        self.images.accept(builder, reference, entry, found)
    }

    /// The file that is no image, such as a recording, at this path from the table's folder.
    pub(super) fn other_file<'l>(
        &self,
        listing: &'l Listing,
        reference: &str,
    ) -> Option<&'l SourceFile> {
        let below = reference.replace('\\', "/");
        let below = below.trim_start_matches("./");
        let path = [folder(self.table_path), below.as_bytes()].concat();
        let file = &listing.others[position(&listing.others, &path)?];
        (!is_image(&file.path)).then_some(file)
    }

    /// A row whose file is missing must not label another split's file of that name.
    fn is_of_another_split(
        &self,
        builder: &SourceBuilder<'_>,
        image: usize,
        reference: &str,
        entry: Entry<'_>,
    ) -> bool {
        if self.kind == TableKind::Metadata {
            let is_below_table = builder.path(image).starts_with(folder(self.table_path));
            return !is_below_table && !reference.contains("..");
        }
        let is_for_test = |split: &str| split.starts_with("test");
        let is_in_test = builder
            .sample(image)
            .is_some_and(|sample| is_for_test(&sample.split));
        self.is_for_training
            && is_in_test
            && !entry.split.is_some_and(is_for_test)
            && !reference.contains(['/', '\\'])
    }
}
