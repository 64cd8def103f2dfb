//! The lists that come with a dataset, and the images that they name.

use shardpack_runtime::{Result, printable};

use crate::builder::SourceBuilder;
use crate::finder::{Entry, ImageFinder};
use crate::matcher::{KnownFiles, Matcher};
use crate::table::is_known_name;
use crate::text::{self, unquote};
use crate::{SkipKind, SourceFile};

const SEPARATORS: [char; 4] = [' ', '\t', ',', ';'];

pub(super) struct Line {
    pub(super) number: usize,
    /// There is at least one.
    pub(super) words: Vec<String>,
}

/// The lines of one of a dataset's own lists, each cut into at most so many words.
pub(super) fn read_lines(
    builder: &mut SourceBuilder<'_>,
    file: &SourceFile,
    max_words: usize,
) -> Result<Vec<Line>> {
    let text = builder.read_text(file)?;
    let mut lines = Vec::new();
    for (number, line) in text::lines(&text) {
        if !line.trim_matches(SEPARATORS).is_empty() {
            let words = split_words(line, max_words);
            lines.push(Line { number, words });
        }
    }
    Ok(lines)
}

/// Spaces only pad, but two other separators in a row have an empty word between them.
fn split_words(mut line: &str, max_words: usize) -> Vec<String> {
    let mut words = Vec::new();
    while words.len() + 1 < max_words
        && let Some(end) = line.find(SEPARATORS)
    {
        words.push(unquote(&line[..end]).into());
        let rest = line[end..].trim_start_matches(' ');
        let rest = rest.strip_prefix(SEPARATORS).unwrap_or(rest);
        line = rest.trim_start_matches(' ');
    }
    words.push(unquote(line).into());
    words
}

/// Labels the images of a folder from a list whose lines begin with an image's name and its class.
pub(super) fn label_from_list(
    builder: &mut SourceBuilder<'_>,
    folder: &[u8],
    list: &SourceFile,
) -> Result<()> {
    let finder = ImageFinder::new(builder, folder);
    let lines = read_lines(builder, list, 3)?;
    let wants_labels = !builder.options.no_labels;
    let list_name = printable(&list.path);
    for Line { number, words } in below_header(&lines, &finder.matcher) {
        let Some(image) = finder.find(builder, &words[0], Entry::line(&list.path, *number)) else {
            continue;
        };
        let class = words.get(1).map_or("", String::as_str);
        if !class.is_empty() {
            builder.label(image, class);
        } else if wants_labels {
            let reason = format!("line {number} of {list_name} gives it no class");
            builder.reject(image, SkipKind::BadLabel, &reason);
        }
    }
    if !wants_labels {
        return Ok(());
    }
    for image in builder.listing.images_under(folder) {
        let reason = match builder.sample(image).map(|sample| sample.labels().len()) {
            Some(0) => format!("it has no line in {list_name}"),
            Some(2..) => format!("it has lines that disagree in {list_name}"),
            _ => continue,
        };
        builder.reject(image, SkipKind::BadLabel, &reason);
    }
    Ok(())
}

/// A header is passed over, with all above it. It comes before any line that names an image.
fn below_header<'l>(lines: &'l [Line], matcher: &Matcher<'_>) -> &'l [Line] {
    for (at, line) in lines.iter().enumerate() {
        if matcher.names_file(&line.words[0], "") {
            break;
        }
        if is_known_name(&line.words[0]) {
            return &lines[at + 1..];
        }
    }
    lines
}
