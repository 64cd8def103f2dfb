//! CUB-200-2011: `images/`, and lists that are joined by an image's number.

use std::collections::HashMap;

use shardpack_runtime::Result;

use super::layout::Layout;
use super::lists::read_lines;
use crate::builder::SourceBuilder;
use crate::finder::{Entry, ImageFinder};
use crate::paths::folder;
use crate::{SkipKind, SourceFile};

pub(super) const LAYOUT: Layout = Layout {
    name: "cub",
    description: "CUB-200-2011",
    needs: "images.txt, image_class_labels.txt, classes.txt and train_test_split.txt",
    fits: |builder| Ok(lists(builder).is_some()),
    arrange,
};

/// Each line of each is a number and a value.
struct Lists<'a> {
    paths: &'a SourceFile,
    labels: &'a SourceFile,
    classes: &'a SourceFile,
    splits: &'a SourceFile,
}

fn lists<'a>(builder: &SourceBuilder<'a>) -> Option<Lists<'a>> {
    let listing = builder.listing;
    let labels = listing.named("image_class_labels.txt").next()?;
    let beside = |name: &str| listing.file(&[folder(&labels.path), name.as_bytes()].concat());
    Some(Lists {
        paths: beside("images.txt")?,
        labels,
        classes: beside("classes.txt")?,
        splits: beside("train_test_split.txt")?,
    })
}

fn arrange(builder: &mut SourceBuilder<'_>) -> Result<()> {
    let Some(lists) = lists(builder) else {
        return Ok(());
    };
    let labels = without_conflicts(read_pairs(builder, lists.labels)?);
    let splits = without_conflicts(read_pairs(builder, lists.splits)?);
    let classes = read_pairs(builder, lists.classes)?;
    builder.set_classes(classes.iter().map(|(_, name)| name));
    let classes = without_conflicts(classes);

    let root = [folder(&lists.paths.path), b"images/"].concat();
    let finder = ImageFinder::new(builder, &root);
    for line in read_lines(builder, lists.paths, 2)? {
        let id = &line.words[0];
        let reference = line.words.get(1).map_or("", String::as_str);
        let entry = Entry::line(&lists.paths.path, line.number);
        let Some(image) = finder.find(builder, reference, entry) else {
            continue;
        };
        let class = labels.get(id).and_then(|label| classes.get(label));
        let split = match splits.get(id).map(String::as_str) {
            Some("1") => Some("train"),
            Some("0") => Some("test"),
            _ => None,
        };
        if builder.sample(image).is_some() {
            let reason = "it has several lines in images.txt";
            builder.reject(image, SkipKind::BadLabel, reason);
        } else if let (Some(class), Some(split)) = (class, split) {
            builder.add(image, Some(split), root.len());
            builder.label(image, class);
        } else {
            let reason = format!("the lists give no one class and split for its number {id:?}");
            builder.reject(image, SkipKind::BadLabel, &reason);
        }
    }
    for image in builder.unassigned(&root) {
        builder.reject(image, SkipKind::BadLabel, "it has no line in images.txt");
    }
    Ok(())
}

fn read_pairs(builder: &mut SourceBuilder<'_>, list: &SourceFile) -> Result<Vec<(String, String)>> {
    let mut pairs = Vec::new();
    for line in read_lines(builder, list, 2)? {
        if let Ok([number, value]) = <[String; 2]>::try_from(line.words) {
            pairs.push((number, value));
        }
    }
    Ok(pairs)
}

/// Leaves out the numbers whose lines disagree.
fn without_conflicts(pairs: Vec<(String, String)>) -> HashMap<String, String> {
    let mut all: HashMap<String, String> = pairs.iter().cloned().collect();
    for (number, value) in pairs {
        if all.get(&number) != Some(&value) {
            all.remove(&number);
        }
    }
    all
}
