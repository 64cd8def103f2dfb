//! Finds the image that an entry of a table, a list or a COCO file names, or reports the entry.

use crate::SkipKind;
use crate::builder::SourceBuilder;
use crate::matcher::{Match, Matcher};
use crate::paths::{as_text, folder, folders, is_for_annotations, is_same_split, split_folder};

pub(crate) struct ImageFinder<'a> {
    /// The first of the images that the matcher knows.
    first: usize,
    root: Vec<u8>,
    pub(crate) matcher: Matcher<'a>,
}

/// Where a reference stands.
#[derive(Clone, Copy)]
pub(crate) struct Entry<'e> {
    /// That of the table or the list.
    pub(crate) path: &'e [u8],
    /// What that calls an entry, such as `line`.
    pub(crate) unit: &'static str,
    pub(crate) number: usize,
    /// The split that it is for, if something says so.
    pub(crate) split: Option<&'e str>,
}

impl<'e> Entry<'e> {
    pub(crate) fn line(path: &'e [u8], number: usize) -> Self {
        Self {
            path,
            unit: "line",
            number,
            split: None,
        }
    }
}

impl<'a> ImageFinder<'a> {
    /// For the images below a folder.
    pub(crate) fn new(builder: &SourceBuilder<'a>, root: &[u8]) -> Self {
        let range = builder.listing.images_under(root);
        Self {
            first: range.start,
            root: root.to_vec(),
            matcher: Matcher::new(&builder.listing.images[range], root.len()),
        }
    }

    /// The image that an entry names. If there is none, the entry is reported.
    pub(crate) fn find(
        &self,
        builder: &mut SourceBuilder<'_>,
        reference: &str,
        entry: Entry<'_>,
    ) -> Option<usize> {
        let found = self.look_up(builder, reference, entry);
        self.accept(builder, reference, entry, found)
    }

    /// A mask often has its image's name, and so has an image of another split.
    pub(crate) fn look_up(
        &self,
        builder: &SourceBuilder<'_>,
        reference: &str,
        entry: Entry<'_>,
    ) -> Match {
        let own_folder = folder(entry.path).strip_prefix(&self.root[..]);
        let mut found = match self
            .matcher
            .find(reference, &as_text(own_folder.unwrap_or(b"")))
        {
            Match::Several(all) => all,
            found => return found,
        };
        let mut prefer = |test: &dyn Fn(usize) -> bool| {
            if found.iter().any(|at| test(self.first + at)) {
                found.retain(|at| test(self.first + at));
            }
        };
        prefer(&|image| !builder.states[image].is_for_field());
        if let Some(split) = entry.split {
            prefer(&|image| split_of(builder, image).starts_with(split));
            prefer(&|image| is_same_split(&split_of(builder, image), split));
        }
        // Once the layout has made a sample of an image, its folder is a class like any other.
        prefer(&|image| {
            let mut names = folders(builder.path(image));
            builder.sample(image).is_some() || !names.any(|(name, _)| is_for_annotations(name))
        });
        found.into()
    }

    /// The image if it is one, and otherwise reports the entry.
    pub(crate) fn accept(
        &self,
        builder: &mut SourceBuilder<'_>,
        reference: &str,
        entry: Entry<'_>,
        found: Match,
    ) -> Option<usize> {
        if let Match::One(at) = found {
            return Some(self.first + at);
        }
        let failure = self.matcher.failure_reason(reference, &found);
        let reason = format!("{} {}: {failure}", entry.unit, entry.number);
        builder.report(entry.path, SkipKind::BadRow, reason);
        None
    }
}

/// That of its sample, or if it has none yet, that of its folder.
fn split_of(builder: &SourceBuilder<'_>, image: usize) -> String {
    match builder.sample(image) {
        Some(sample) => sample.split.to_string(),
        None => split_folder(builder.path(image)).map_or_else(String::new, |found| found.split),
    }
}
