//! The ways in which datasets lie on disk. Each is one file that defines a [`Layout`].

mod captions;
mod cityscapes;
mod coco;
mod cub;
mod folders;
mod hugging_face;
mod kaggle_imagenet;
mod masks;
mod tiny_imagenet;
mod voc;
mod yolo;

use shardpack_storage::{Error, Result};

use crate::draft::Draft;
use crate::matcher::{Match, Matcher};
use crate::{SkipKind, SourceFile, text};

pub(crate) struct Layout {
    /// What `--layout` calls it.
    name: &'static str,
    /// What the summary calls it.
    description: &'static str,
    /// What a tree must have to be in this layout, in words that follow "it needs".
    needs: &'static str,
    /// Whether the tree has that. It goes by names, and reads little or nothing.
    fits: fn(&Draft<'_>) -> bool,
    /// Makes samples of the images, with their splits, labels and fields.
    arrange: fn(&mut Draft<'_>) -> Result<()>,
}

/// In the order in which they are tried: those with the surest signs first.
const LAYOUTS: [Layout; 11] = [
    tiny_imagenet::LAYOUT,
    kaggle_imagenet::LAYOUT,
    cub::LAYOUT,
    cityscapes::LAYOUT,
    voc::LAYOUT,
    coco::LAYOUT,
    hugging_face::LAYOUT,
    yolo::LAYOUT,
    masks::LAYOUT,
    captions::LAYOUT,
    folders::LAYOUT,
];

pub(crate) fn arrange(draft: &mut Draft<'_>) -> Result<()> {
    let layout = match draft.options.layout.as_deref() {
        Some("classes") => return folders::arrange_as_classes(draft),
        Some(name) => {
            let Some(layout) = LAYOUTS.iter().find(|layout| layout.name.eq_ignore_ascii_case(name)) else {
                let names: Vec<&str> = LAYOUTS.iter().map(|layout| layout.name).chain(["classes"]).collect();
                return Err(Error::usage(format!("there is no layout {name:?}"))
                    .remedy(format!("choose one of {}", names.join(", "))));
            };
            if !(layout.fits)(draft) {
                return Err(Error::usage(format!(
                    "it is not in the layout {name}, which needs {}",
                    layout.needs
                )));
            }
            layout
        }
        None => LAYOUTS.iter().find(|layout| (layout.fits)(draft)).unwrap_or(&folders::LAYOUT),
    };
    (draft.source.layout, draft.source.description) = (layout.name, layout.description.into());
    (layout.arrange)(draft)
}

/// The lines of one of a dataset's own lists, each with its number and cut into at most so many words.
fn read_words(
    draft: &mut Draft<'_>,
    file: &SourceFile,
    most_words: usize,
) -> Result<Vec<(usize, Vec<String>)>> {
    let words = |mut line: &str| {
        let mut words = Vec::new();
        while let Some((word, rest)) =
            line.split_once([' ', '\t', ',']).filter(|_| words.len() + 1 < most_words)
        {
            words.push(word.trim_matches('"').to_owned());
            line = rest.trim_start();
        }
        words.push(line.trim_matches('"').to_owned());
        words
    };
    Ok(text::lines(&text::decode(&draft.read(file)?)).map(|(number, line)| (number, words(line))).collect())
}

/// Finds the images of one folder by the names that a dataset's own lists give them.
struct Images<'a> {
    first: usize,
    matcher: Matcher<'a>,
}

impl<'a> Images<'a> {
    fn under(draft: &Draft<'a>, folder: &[u8]) -> Self {
        let range = draft.listing.images_under(folder);
        Self {
            first: range.start,
            matcher: Matcher::new(
                draft.listing.images[range].iter().map(|image| &image.path[folder.len()..]),
            ),
        }
    }

    /// The image that a line of a list names. If there is none, the line is reported.
    fn find(
        &self,
        draft: &mut Draft<'_>,
        reference: &str,
        list: &SourceFile,
        place: impl FnOnce() -> String,
    ) -> Option<usize> {
        match self.matcher.find(reference, "") {
            Match::One(at) => Some(self.first + at),
            other => {
                draft.report(
                    &list.path,
                    SkipKind::BadRow,
                    format!("{}: {}", place(), self.matcher.complaint(reference, &other)),
                );
                None
            }
        }
    }
}

/// Labels the images of a folder from a list whose lines begin with an image's name and its class.
fn label_from_list(
    draft: &mut Draft<'_>,
    folder: &[u8],
    list: &SourceFile,
    header_lines: usize,
) -> Result<()> {
    let images = Images::under(draft, folder);
    for (number, words) in read_words(draft, list, 3)?.into_iter().skip(header_lines) {
        if let (Some(image), Some(class)) =
            (images.find(draft, &words[0], list, || format!("line {number}")), words.get(1))
        {
            draft.label(image, class);
        }
    }
    for image in draft.listing.images_under(folder).filter(|_| !draft.options.no_labels) {
        let lines = match draft.sample(image).map(|sample| sample.labels.len()) {
            Some(0) => "no line",
            Some(2..) => "lines that disagree",
            _ => continue,
        };
        draft.reject(
            image,
            SkipKind::BadLabel,
            format!("it has {lines} in {}", shardpack_storage::printable(&list.path)),
        );
    }
    Ok(())
}
