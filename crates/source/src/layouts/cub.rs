//! CUB-200-2011: `images/`, and lists that are joined by an image's number.

use std::collections::HashMap;

use shardpack_runtime::Result;

use super::Layout;
use super::lists::{Images, read_words};
use crate::draft::Draft;
use crate::paths::folder;
use crate::{SkipKind, SourceFile};

pub(super) const LAYOUT: Layout = Layout {
    name: "cub",
    description: "CUB-200-2011",
    needs: "images.txt, image_class_labels.txt, classes.txt and train_test_split.txt",
    fits: |draft| Ok(lists(draft).is_some()),
    arrange,
};

fn lists<'a>(draft: &Draft<'a>) -> Option<[&'a SourceFile; 4]> {
    let labels = draft.listing.named("image_class_labels.txt").next()?;
    let beside = |name: &str| {
        draft
            .listing
            .file(&[folder(&labels.path), name.as_bytes()].concat())
    };
    Some([
        beside("images.txt")?,
        labels,
        beside("classes.txt")?,
        beside("train_test_split.txt")?,
    ])
}

/// Leaves out the numbers whose lines disagree.
fn undisputed(pairs: Vec<(String, String)>) -> HashMap<String, String> {
    let mut all: HashMap<String, String> = pairs.iter().cloned().collect();
    for (number, value) in pairs {
        if all.get(&number) != Some(&value) {
            all.remove(&number);
        }
    }
    all
}

fn arrange(draft: &mut Draft<'_>) -> Result<()> {
    let Some([paths, labels, classes, splits]) = lists(draft) else {
        return Ok(());
    };
    let mut pairs = |file| -> Result<Vec<(String, String)>> {
        let lines = read_words(draft, file, 2)?.into_iter();
        Ok(lines
            .filter_map(|(_, words)| <[String; 2]>::try_from(words).ok())
            .map(Into::into)
            .collect())
    };
    let (labels, splits) = (undisputed(pairs(labels)?), undisputed(pairs(splits)?));
    let classes = pairs(classes)?;
    draft.give_classes(classes.iter().map(|(_, name)| name));
    let classes = undisputed(classes);

    let root = [folder(&paths.path), b"images/"].concat();
    let images = Images::under(draft, &root);
    for (number, words) in read_words(draft, paths, 2)? {
        let Some(image) = images.find(
            draft,
            words.get(1).map_or("", String::as_str),
            paths,
            || format!("line {number}"),
        ) else {
            continue;
        };
        match (
            labels.get(&words[0]).and_then(|label| classes.get(label)),
            splits.get(&words[0]).map(String::as_str),
        ) {
            _ if draft.sample(image).is_some() => draft.reject(
                image,
                SkipKind::BadLabel,
                "it has several lines in images.txt",
            ),
            (Some(class), Some(training @ ("0" | "1"))) => {
                draft.add(
                    image,
                    Some(if training == "1" { "train" } else { "test" }),
                    root.len(),
                );
                draft.label(image, class);
            }
            _ => draft.reject(
                image,
                SkipKind::BadLabel,
                format!(
                    "the lists give no one class and split for its number {:?}",
                    words[0]
                ),
            ),
        }
    }
    draft
        .open_images(&root)
        .into_iter()
        .for_each(|image| draft.reject(image, SkipKind::BadLabel, "it has no line in images.txt"));
    Ok(())
}
