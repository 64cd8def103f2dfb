//! `--include`, `--exclude`, `--list` and `--split`: which images may become samples.

use std::collections::BTreeSet;

use globset::{Glob, GlobSet};
use shardpack_runtime::{Error, ErrorExt, Result, printable};

use crate::draft::{Draft, Fate};
use crate::matcher::{Match, Matcher};
use crate::paths::as_text;
use crate::{SkipKind, paths, text};

pub(crate) fn apply(draft: &mut Draft<'_>) -> Result<()> {
    let options = draft.options;
    let mut wanted = vec![options.include.is_empty(); draft.fates.len()];
    for pattern in &options.include {
        let images = matching(draft, pattern)?;
        if images.is_empty() {
            let remedy = format!(
                "it is matched with paths below the source, such as {}",
                paths::examples([draft.path(0)])
            );
            return Err(
                Error::usage(format!("--include {pattern:?} matches no image")).remedy(remedy),
            );
        }
        images.into_iter().for_each(|image| wanted[image] = true);
    }
    for pattern in &options.exclude {
        let images = matching(draft, pattern)?;
        if images.is_empty() {
            draft.warn(
                "idle-pattern",
                format!("--exclude {pattern:?} matches no image"),
            );
        }
        images.into_iter().for_each(|image| wanted[image] = false);
    }
    if let Some(list) = &options.list {
        let (path, bytes) = draft.read_option(list)?;
        if text::trim(&text::decode(&bytes)).is_empty() {
            return Err(
                Error::usage("it is empty, where --list expects an image a line")
                    .at(printable(&path)),
            );
        }
        let mut listed = vec![false; wanted.len()];
        listed_images(draft, &path, &bytes)
            .into_iter()
            .for_each(|image| listed[image] = true);
        wanted
            .iter_mut()
            .zip(listed)
            .for_each(|(wanted, listed)| *wanted &= listed);
    }
    for (fate, _) in draft
        .fates
        .iter_mut()
        .zip(wanted)
        .filter(|(fate, wanted)| !wanted && matches!(fate, Fate::Open))
    {
        *fate = Fate::Excluded;
    }
    if draft.open_images(b"").is_empty() {
        let cause = match draft
            .source
            .skipped
            .iter()
            .find(|skip| skip.kind == SkipKind::BadRow)
        {
            Some(skip) => format!("no line of --list names an image ({})", skip.reason),
            None => "--include, --exclude, --list and --with leave no image to pack".into(),
        };
        return Err(Error::usage(cause).at(draft.store.to_string()));
    }
    Ok(())
}

/// Drops the splits that `--split` does not name.
pub(crate) fn keep_split(draft: &mut Draft<'_>) -> Result<()> {
    let Some(only) = draft.options.split.as_deref() else {
        return Ok(());
    };
    let names: BTreeSet<&str> = draft.entries().map(|(_, entry)| &*entry.split).collect();
    if !names.is_empty() && !names.contains(only) {
        let cause = format!(
            "its splits are {}, and none is {only:?}",
            paths::examples(&names)
        );
        return Err(Error::usage(cause)
            .suggest(only, names)
            .at(draft.store.to_string())
            .remedy("leave out --split, or give one split's folder as the source"));
    }
    for fate in &mut draft.fates {
        if matches!(fate, Fate::Sample(entry) if *entry.split != *only) {
            *fate = Fate::Settled;
        }
    }
    Ok(())
}

/// A pattern takes in all below a folder that it matches. One with no slash may match at any depth.
fn matching(draft: &Draft<'_>, pattern: &str) -> Result<Vec<usize>> {
    let bare = pattern.trim_start_matches("./").trim_matches('/');
    let depths: &[&str] = if bare.contains('/') || pattern.starts_with(['/', '.']) {
        &[""]
    } else {
        &["", "**/"]
    };
    let forms = depths
        .iter()
        .flat_map(|depth| ["", "/**"].map(|below| Glob::new(&format!("{depth}{bare}{below}"))));
    let globs = forms.collect::<Result<Vec<_>, _>>().and_then(GlobSet::new);
    let globs = globs
        .map_err(|error| Error::usage(format!("{pattern:?} is not a glob: {}", error.kind())))?;
    Ok((0..draft.fates.len())
        .filter(|&image| globs.is_match(as_text(draft.path(image))))
        .collect())
}

/// The images that a file names, one a line. Lines that name none are reported.
pub(crate) fn listed_images(draft: &mut Draft<'_>, list_path: &[u8], bytes: &[u8]) -> Vec<usize> {
    let (text, folder) = (text::decode(bytes), as_text(paths::folder(list_path)));
    let matcher = Matcher::new(draft.listing.images.iter().map(|image| &*image.path));
    let image = |(number, line): (usize, &str)| match matcher.find(line.trim_matches('"'), &folder)
    {
        Match::One(image) => Some(image),
        Match::None if line.starts_with('#') => None,
        other => {
            draft.report(
                list_path,
                SkipKind::BadRow,
                format!("line {number}: {}", matcher.complaint(line, &other)),
            );
            None
        }
    };
    text::lines(&text).filter_map(image).collect()
}
