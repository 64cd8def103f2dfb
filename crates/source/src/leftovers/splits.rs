//! Splits that lack the annotations that others have.

use std::collections::{BTreeMap, BTreeSet};

use crate::builder::SourceBuilder;
use crate::paths::{SplitKind, split_kind};

/// A split for testing often has none, and gets no warning.
pub(super) fn check(builder: &mut SourceBuilder<'_>) {
    let mut splits: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (_, sample) in builder.samples() {
        let kinds = splits.entry(&sample.split).or_default();
        kinds.extend((!sample.labels().is_empty()).then_some("labels"));
        // The empty text that stands for a missing YOLO file is no annotation.
        let has_files = !sample.other_files().is_empty();
        kinds.extend(
            sample
                .field_names()
                .filter(|&name| has_files || name != "txt"),
        );
    }
    let mut messages = Vec::new();
    for (&split, kinds) in &splits {
        let is_exempt =
            split_kind(split.as_bytes()) == Some(SplitKind::Test) || split == "unlabeled";
        let ending = format!(" images of {split}");
        let is_told = builder
            .source
            .warnings
            .iter()
            .any(|warning| warning.message.ends_with(&ending));
        let richer = splits.iter().find(|(_, others)| !others.is_subset(kinds));
        if let Some((other, others)) = richer.filter(|_| !is_exempt && !is_told) {
            let lacking = Vec::from_iter(others.difference(kinds).copied()).join(" or ");
            messages.push(format!(
                "no sample of {split} has {lacking}, as those of {other} have"
            ));
        }
    }
    for message in messages {
        builder.warn("unannotated-split", message);
    }
}
