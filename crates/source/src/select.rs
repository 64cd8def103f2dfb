//! `--include`, `--exclude`, `--list` and `--split`: which images may become samples.

use std::ffi::OsStr;

use globset::{Glob, GlobSet};
use shardpack_runtime::{Error, ErrorExt, Result, printable};

use crate::builder::{ImageState, SourceBuilder};
use crate::file_kinds::is_image;
use crate::finder::{Entry, ImageFinder};
use crate::matcher::Match;
use crate::paths::{as_text, examples, split_of_file};
use crate::{SkipKind, text};

/// Excludes the images that `--include`, `--exclude` and `--list` leave out. Fails if that is all.
pub(crate) fn filter_images(builder: &mut SourceBuilder<'_>) -> Result<()> {
    let mut wanted = wanted_by_patterns(builder)?;
    if let Some(list) = &builder.options.list {
        let listed = wanted_by_list(builder, list)?;
        for (wanted, listed) in wanted.iter_mut().zip(listed) {
            *wanted &= listed;
        }
    }
    for (state, wanted) in builder.states.iter_mut().zip(wanted) {
        if !wanted && state.is_unassigned() {
            *state = ImageState::Excluded;
        }
    }
    if builder.states.iter().any(ImageState::is_unassigned) {
        return Ok(());
    }
    let skipped = &builder.source.skipped;
    let cause = match skipped.iter().find(|skip| skip.kind == SkipKind::BadRow) {
        Some(skip) => format!("no line of --list names an image ({})", skip.reason),
        None => "--include, --exclude, --list and --with leave no image to pack".into(),
    };
    Err(Error::usage(cause).at(builder.store.to_string()))
}

fn wanted_by_patterns(builder: &mut SourceBuilder<'_>) -> Result<Vec<bool>> {
    let options = builder.options;
    let mut wanted = vec![options.include.is_empty(); builder.image_count()];
    let mut included = Vec::new();
    for pattern in &options.include {
        let globs = parse(pattern)?;
        let images = matching(builder, &globs);
        if images.is_empty() {
            let cause = format!("--include {pattern:?} matches no image");
            let example = printable(builder.path(0));
            let remedy = format!("it is matched with paths below the source, such as {example}");
            return Err(Error::usage(cause).remedy(remedy));
        }
        for image in images {
            wanted[image] = true;
        }
        included.push(globs);
    }
    if !included.is_empty() {
        // What is not named as an image may be a folder that holds included ones.
        exclude_unreadable(builder, |path| {
            is_image(path) && !included.iter().any(|globs| globs.is_match(as_text(path)))
        });
    }
    for pattern in &options.exclude {
        let globs = parse(pattern)?;
        let images = matching(builder, &globs);
        let unreadable = exclude_unreadable(builder, |path| globs.is_match(as_text(path)));
        if images.is_empty() && unreadable == 0 {
            let message = format!("--exclude {pattern:?} matches no image");
            builder.warn("idle-pattern", message);
        }
        for image in images {
            wanted[image] = false;
        }
    }
    Ok(wanted)
}

/// What cannot be read is no fault if it is not wanted. Says how many such paths match.
fn exclude_unreadable(builder: &mut SourceBuilder<'_>, matches: impl Fn(&[u8]) -> bool) -> usize {
    let mut count = 0;
    for skip in &mut builder.source.skipped {
        if matches!(skip.kind, SkipKind::Unreadable | SkipKind::Excluded) && matches(&skip.path) {
            skip.kind = SkipKind::Excluded;
            count += 1;
        }
    }
    count
}

fn wanted_by_list(builder: &mut SourceBuilder<'_>, given: &OsStr) -> Result<Vec<bool>> {
    let (path, bytes) = builder.read_option(given)?;
    let text = builder.decode(&path, &bytes)?;
    if text::trim(&text).is_empty() {
        let cause = "it is empty, where --list expects an image a line";
        return Err(Error::usage(cause).at(printable(&path)));
    }
    let mut wanted = vec![false; builder.image_count()];
    for image in listed_images(builder, &path, &text) {
        wanted[image] = true;
    }
    Ok(wanted)
}

/// Drops the splits that `--split` does not name.
pub(crate) fn filter_splits(builder: &mut SourceBuilder<'_>) -> Result<()> {
    let Some(only) = builder.options.split.as_deref() else {
        return Ok(());
    };
    let splits = builder.split_names();
    if !splits.is_empty() && !splits.contains(only) {
        let names: Vec<&str> = splits.iter().map(|name| &**name).collect();
        let cause = format!("its splits are {}, and none is {only:?}", examples(&names));
        return Err(Error::usage(cause)
            .suggest(only, names)
            .at(builder.store.to_string())
            .remedy("leave out --split, or give one split's folder as the source"));
    }
    for state in &mut builder.states {
        if state.sample().is_some_and(|sample| *sample.split != *only) {
            *state = ImageState::Dropped;
        }
    }
    Ok(())
}

fn parse(pattern: &str) -> Result<GlobSet> {
    globs_of(pattern)
        .map_err(|error| Error::usage(format!("{pattern:?} is not a glob: {}", error.kind())))
}

fn matching(builder: &SourceBuilder<'_>, globs: &GlobSet) -> Vec<usize> {
    let matches = |&image: &usize| globs.is_match(as_text(builder.path(image)));
    (0..builder.image_count()).filter(matches).collect()
}

/// A pattern takes in all below a folder that it matches. One with no slash may match at any depth.
fn globs_of(pattern: &str) -> Result<GlobSet, globset::Error> {
    let bare = pattern.trim_start_matches("./").trim_matches('/');
    let is_anchored = bare.contains('/') || pattern.starts_with(['/', '.']);
    let prefixes: &[&str] = if is_anchored { &[""] } else { &["", "**/"] };
    let mut globs = GlobSet::builder();
    for prefix in prefixes {
        globs.add(Glob::new(&format!("{prefix}{bare}"))?);
        globs.add(Glob::new(&format!("{prefix}{bare}/**"))?);
    }
    globs.build()
}

/// The images that a file names, one a line. Lines that name none are reported.
pub(crate) fn listed_images(
    builder: &mut SourceBuilder<'_>,
    list_path: &[u8],
    text: &str,
) -> Vec<usize> {
    let finder = ImageFinder::new(builder, b"");
    let split = split_of_file(list_path);
    let mut images = Vec::new();
    for (number, line) in text::lines(text) {
        let entry = Entry {
            split: split.as_deref(),
            ..Entry::line(list_path, number)
        };
        let found = finder.look_up(builder, line.trim_matches('"'), entry);
        let is_comment = found == Match::None && line.starts_with('#');
        if !is_comment {
            images.extend(finder.accept(builder, line, entry, found));
        }
    }
    images
}
