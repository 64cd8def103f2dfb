//! Finds the file that a row names, where several splits may have one of that name.

use super::rows::{Row, Table, TableKind};
use crate::builder::SourceBuilder;
use crate::file_kinds::is_image;
use crate::listing::position;
use crate::matcher::{Match, Matcher};
use crate::paths::{as_text, file_name, folder, split_in_name};
use crate::{Listing, SkipKind, SourceFile};

pub(super) struct FileFinder<'a> {
    matcher: &'a Matcher<'a>,
    table_path: &'a [u8],
    table_folder: String,
    unit: &'static str,
    kind: TableKind,
    split_column: Option<usize>,
    /// The split that the table's name speaks of.
    own_split: Option<String>,
    is_for_training: bool,
    /// Whether a name that several splits have was taken for the training split's, with nothing to
    /// say so.
    pub(super) assumed_training: bool,
}

impl<'a> FileFinder<'a> {
    pub(super) fn new(
        builder: &SourceBuilder<'_>,
        matcher: &'a Matcher<'a>,
        table_path: &'a [u8],
        table: &Table,
        split_column: Option<usize>,
        kind: TableKind,
    ) -> Self {
        let name = file_name(table_path);
        let own_split = split_in_name(name);
        let is_training = |split: &str| split.starts_with("train");
        let is_for_training = own_split.as_deref().is_some_and(is_training)
            && !as_text(name).to_lowercase().contains("test")
            && builder
                .samples()
                .any(|(_, sample)| is_training(&sample.split));
        Self {
            matcher,
            table_path,
            table_folder: as_text(folder(table_path)),
            unit: table.unit,
            kind,
            split_column,
            own_split,
            is_for_training,
            assumed_training: false,
        }
    }

    /// The image that a reference in a row names. If there is none, the row is reported.
    pub(super) fn image(
        &mut self,
        builder: &mut SourceBuilder<'_>,
        row: &Row,
        reference: &str,
    ) -> Option<usize> {
        let found = match self.find_without_fields(builder, reference) {
            Match::One(image) if self.is_of_another_split(builder, image, reference) => Match::None,
            Match::Several(all) => match self.in_own_split(builder, row, &all) {
                Some(image) => Match::One(image),
                None => Match::Several(all),
            },
            found => found,
        };
        if let Match::One(image) = found {
            return Some(image);
        }
        let failure = self.matcher.failure_reason(reference, &found);
        let reason = format!("{} {}: {failure}", self.unit, row.number);
        builder.report(self.table_path, SkipKind::BadRow, reason);
        None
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

    /// A mask often has its image's name, so among several matches the fields count only if nothing
    /// else does.
    fn find_without_fields(&self, builder: &SourceBuilder<'_>, reference: &str) -> Match {
        let is_no_field = |&image: &usize| !builder.states[image].is_for_field();
        match self.matcher.find(reference, &self.table_folder) {
            Match::Several(mut all) if all.iter().any(is_no_field) => {
                all.retain(is_no_field);
                all.into()
            }
            found => found,
        }
    }

    /// A row whose file is missing must not label another split's file of that name.
    fn is_of_another_split(
        &self,
        builder: &SourceBuilder<'_>,
        image: usize,
        reference: &str,
    ) -> bool {
        match self.kind {
            TableKind::Metadata => {
                let is_below_table = builder.path(image).starts_with(folder(self.table_path));
                !is_below_table && !reference.contains("..")
            }
            TableKind::Labels => {
                self.is_for_training
                    && is_in_split(builder, image, "test")
                    && !reference.contains(['/', '\\'])
            }
        }
    }

    /// Training and test images often have the same names.
    fn in_own_split(
        &mut self,
        builder: &SourceBuilder<'_>,
        row: &Row,
        images: &[usize],
    ) -> Option<usize> {
        let in_row = self
            .split_column
            .map(|column| row.text(column).to_lowercase());
        let named = in_row.as_deref().or(self.own_split.as_deref());
        let split = named.unwrap_or("train");
        let mut found = images
            .iter()
            .filter(|&&image| is_in_split(builder, image, split));
        let first = found.next()?;
        if found.next().is_some() {
            return None;
        }
        self.assumed_training |= named.is_none();
        Some(*first)
    }
}

/// Whether an image is a sample of a split whose name begins so.
fn is_in_split(builder: &SourceBuilder<'_>, image: usize, prefix: &str) -> bool {
    let sample = builder.sample(image);
    sample.is_some_and(|sample| sample.split.starts_with(prefix))
}
