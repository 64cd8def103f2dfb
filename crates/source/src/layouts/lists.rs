//! The lists that come with a dataset, and the images that they name.

use shardpack_runtime::{Result, printable};

use crate::draft::Draft;
use crate::matcher::{Match, Matcher};
use crate::table::is_known_name;
use crate::{SkipKind, SourceFile, text};

const MARKS: [char; 4] = [' ', '\t', ',', ';'];

/// The lines of one of a dataset's own lists, each with its number and cut into at most so many words.
pub(super) fn read_words(
    draft: &mut Draft<'_>,
    file: &SourceFile,
    most_words: usize,
) -> Result<Vec<(usize, Vec<String>)>> {
    let bytes = draft.read(file)?;
    let text = text::decode(&bytes);
    let lines = text::lines(&text).filter(|(_, line)| !line.trim_matches(MARKS).is_empty());
    Ok(lines
        .map(|(number, line)| (number, words(line, most_words)))
        .collect())
}

/// Spaces only pad, but two other marks in a row have an empty word between them.
fn words(mut line: &str, most_words: usize) -> Vec<String> {
    let bare = |word: &str| text::trim(word).trim_matches('"').to_owned();
    let mut words = Vec::new();
    while let Some(end) = line.find(MARKS).filter(|_| words.len() + 1 < most_words) {
        words.push(bare(&line[..end]));
        let rest = line[end..].trim_start_matches(' ');
        line = rest
            .strip_prefix(MARKS)
            .unwrap_or(rest)
            .trim_start_matches(' ');
    }
    words.push(bare(line));
    words
}

/// Finds the images of one folder by the names that a dataset's own lists give them.
pub(super) struct Images<'a> {
    first: usize,
    matcher: Matcher<'a>,
}

impl<'a> Images<'a> {
    pub(super) fn under(draft: &Draft<'a>, folder: &[u8]) -> Self {
        let range = draft.listing.images_under(folder);
        Self {
            first: range.start,
            matcher: Matcher::new(
                draft.listing.images[range]
                    .iter()
                    .map(|image| &image.path[folder.len()..]),
            ),
        }
    }

    /// The image that a line of a list names. If there is none, the line is reported.
    pub(super) fn find(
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
/// A header is passed over, with all above it.
pub(super) fn label_from_list(
    draft: &mut Draft<'_>,
    folder: &[u8],
    list: &SourceFile,
) -> Result<()> {
    let (images, lines) = (Images::under(draft, folder), read_words(draft, list, 3)?);
    let names_image = |words: &[String]| images.matcher.find(&words[0], "") != Match::None;
    let mut above = lines.iter().take_while(|(_, words)| !names_image(words));
    let first = above
        .position(|(_, words)| is_known_name(&words[0]))
        .map_or(0, |header| header + 1);
    for (number, words) in &lines[first..] {
        let image = images.find(draft, &words[0], list, || format!("line {number}"));
        match (image, words.get(1).filter(|class| !class.is_empty())) {
            (Some(image), Some(class)) => draft.label(image, class),
            (Some(image), None) if !draft.options.no_labels => {
                let reason = format!(
                    "line {number} of {} gives it no class",
                    printable(&list.path)
                );
                draft.reject(image, SkipKind::BadLabel, reason);
            }
            _ => {}
        }
    }
    for image in draft
        .listing
        .images_under(folder)
        .filter(|_| !draft.options.no_labels)
    {
        let lines = match draft.sample(image).map(|sample| sample.labels.len()) {
            Some(0) => "no line",
            Some(2..) => "lines that disagree",
            _ => continue,
        };
        draft.reject(
            image,
            SkipKind::BadLabel,
            format!("it has {lines} in {}", printable(&list.path)),
        );
    }
    Ok(())
}
