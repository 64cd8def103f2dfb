//! Finds the file that a row names, where several splits may have one of that name.

use super::{Purpose, Row, Table, cell_text};
use crate::draft::{Draft, Fate};
use crate::file_kinds::is_image;
use crate::listing::position;
use crate::matcher::{Match, Matcher};
use crate::paths::{as_text, file_name, folder, split_in_name};
use crate::{SkipKind, SourceFile};

pub(super) struct Finder<'a> {
    /// The table's path, and its folder as text.
    path: &'a [u8],
    beside: String,
    unit: &'static str,
    purpose: Purpose,
    split_column: Option<usize>,
    /// The split that the table's name speaks of.
    own_split: Option<String>,
    is_for_training: bool,
    /// Whether a name that several splits have was taken for the training split's, with nothing to say so.
    pub(super) took_for_training: bool,
}

impl<'a> Finder<'a> {
    pub(super) fn new(
        draft: &Draft<'_>,
        path: &'a [u8],
        table: &Table,
        split_column: Option<usize>,
        purpose: Purpose,
    ) -> Self {
        let own_split = split_in_name(file_name(path));
        let is_for_training = own_split
            .as_ref()
            .is_some_and(|split| split.starts_with("train"))
            && !as_text(file_name(path)).to_lowercase().contains("test")
            && draft
                .entries()
                .any(|(_, entry)| entry.split.starts_with("train"));
        let beside = as_text(folder(path));
        Self {
            path,
            beside,
            unit: table.unit,
            purpose,
            split_column,
            own_split,
            is_for_training,
            took_for_training: false,
        }
    }

    /// The image that a reference in a row names. If there is none, the row is reported.
    pub(super) fn image(
        &mut self,
        draft: &mut Draft<'_>,
        matcher: &Matcher<'_>,
        row: &Row,
        reference: &str,
    ) -> Option<usize> {
        let is_no_field =
            |image: &usize| !matches!(draft.fates[*image], Fate::Reserved | Fate::Field);
        let found = match matcher.find(reference, &self.beside) {
            Match::Several(all) if all.iter().any(is_no_field) => {
                Vec::from_iter(all.into_iter().filter(is_no_field)).into()
            }
            found => found,
        };
        let found = match found {
            Match::One(image) if self.is_of_another_split(draft, image, reference) => Match::None,
            Match::Several(all) => self
                .in_own_split(draft, row, &all)
                .map_or(Match::Several(all), Match::One),
            found => found,
        };
        if let Match::One(image) = found {
            return Some(image);
        }
        let complaint = matcher.complaint(reference, &found);
        draft.report(
            self.path,
            SkipKind::BadRow,
            format!("{} {}: {complaint}", self.unit, row.number),
        );
        None
    }

    /// The file that is no image, such as a recording, at this path from the table's folder.
    pub(super) fn other_file<'d>(
        &self,
        draft: &Draft<'d>,
        reference: &str,
    ) -> Option<&'d SourceFile> {
        let below = reference.replace('\\', "/");
        let path = [folder(self.path), below.trim_start_matches("./").as_bytes()].concat();
        position(&draft.listing.others, &path)
            .map(|at| &draft.listing.others[at])
            .filter(|file| !is_image(&file.path))
    }

    /// A row whose file is missing must not label another split's file of that name.
    fn is_of_another_split(&self, draft: &Draft<'_>, image: usize, reference: &str) -> bool {
        match (&draft.fates[image], self.purpose) {
            (_, Purpose::Metadata) => {
                !draft.path(image).starts_with(folder(self.path)) && !reference.contains("..")
            }
            (Fate::Sample(entry), _) => {
                self.is_for_training
                    && entry.split.starts_with("test")
                    && !reference.contains(['/', '\\'])
            }
            _ => false,
        }
    }

    /// Training and test images often have the same names.
    fn in_own_split(&mut self, draft: &Draft<'_>, row: &Row, images: &[usize]) -> Option<usize> {
        let in_row = self
            .split_column
            .map(|column| cell_text(row.cell(column)).to_lowercase());
        let named = in_row.as_deref().or(self.own_split.as_deref());
        let in_split = |image: &usize| matches!(&draft.fates[*image], Fate::Sample(entry) if entry.split.starts_with(named.unwrap_or("train")));
        let [only] = Vec::from_iter(images.iter().copied().filter(in_split))[..] else {
            return None;
        };
        self.took_for_training |= named.is_none();
        Some(only)
    }
}
