//! Gives the samples what their rows say, and reports those that have none.

use std::collections::BTreeMap;

use shardpack_objects::Format;
use shardpack_runtime::{Error, ErrorExt, Result};

use super::annotations::NO_CLASS;
use super::row_values::{RowValues, Tally};
use super::rows::TableKind;
use crate::SkipKind;
use crate::builder::{ClassOrder, SourceBuilder, SplitName, SplitNames, category_id, object_table};
use crate::paths::examples;
use crate::text::is_u32;

/// The row that an image has.
pub(super) struct JoinedRow {
    /// Which of the tables has it.
    pub(super) table: usize,
    pub(super) number: usize,
    pub(super) values: RowValues,
}

/// What all the tables say.
pub(super) struct Joined {
    pub(super) kind: TableKind,
    /// The tables' paths, for messages.
    names: String,
    /// One for each of the listing's images.
    pub(super) rows: Vec<Option<JoinedRow>>,
    /// The classes that the tables list, and what their order is.
    pub(super) classes: Vec<String>,
    pub(super) order: ClassOrder,
    pub(super) has_labels: bool,
    /// Whether any column goes into the JSON.
    pub(super) has_values: bool,
    pub(super) has_row_per_box: bool,
    /// How boxes or vectors were read.
    pub(super) reading: Option<String>,
    pub(super) tally: Tally,
}

impl Joined {
    pub(super) fn new(kind: TableKind, names: String, images: usize) -> Self {
        Self {
            kind,
            names,
            rows: (0..images).map(|_| None).collect(),
            classes: Vec::new(),
            order: ClassOrder::Numbers,
            has_labels: false,
            has_values: false,
            has_row_per_box: false,
            reading: None,
            tally: Tally::default(),
        }
    }

    pub(super) fn apply(mut self, builder: &mut SourceBuilder<'_>) -> Result<()> {
        let is_for_splits = !builder.options.split_labels.is_empty();
        // Images that a split's own table does not name stay in the splits that they were in.
        let mut covered = self.splits_with_rows(builder);
        self.move_to_splits(builder);
        if is_for_splits {
            covered = self.splits_with_rows(builder);
        } else {
            covered.extend(self.splits_with_rows(builder));
        }
        if self.has_labels {
            self.replace_labels(builder, is_for_splits.then_some(&covered))?;
        }
        self.describe_objects(builder);
        self.warn(builder);
        self.apply_rows(builder, &covered);

        let verb = if self.has_labels {
            "labelled"
        } else {
            "described"
        };
        builder.source.description += &format!(", {verb} by {}", self.names);
        if let Some(reading) = &self.reading {
            builder.source.description += &format!(", with {reading}");
        }
        Ok(())
    }

    fn has_objects(&self) -> bool {
        !self.tally.object_classes.is_empty()
    }

    fn splits_with_rows(&self, builder: &SourceBuilder<'_>) -> SplitNames {
        builder.splits_of((0..self.rows.len()).filter(|&image| self.rows[image].is_some()))
    }

    fn move_to_splits(&self, builder: &mut SourceBuilder<'_>) {
        for (image, row) in self.rows.iter().enumerate() {
            let Some(name) = row.as_ref().and_then(|row| row.values.split.as_deref()) else {
                continue;
            };
            let split = builder.intern_split(Some(name));
            if let Some(sample) = builder.sample_mut(image) {
                sample.split = split;
            }
        }
    }

    /// The tables' labels take the place of the layout's: in all splits, or `only` in some.
    fn replace_labels(
        &self,
        builder: &mut SourceBuilder<'_>,
        only: Option<&SplitNames>,
    ) -> Result<()> {
        let mut kept = Vec::new();
        for image in 0..builder.image_count() {
            if only.is_some_and(|only| !builder.is_in_splits(image, only)) {
                kept.extend(
                    builder
                        .class_names(image)
                        .map(|name| (image, name.to_owned())),
                );
            }
        }
        let mut in_tables = self
            .rows
            .iter()
            .flatten()
            .flat_map(|row| &row.values.labels);
        if let Some((_, name)) = kept.iter().find(|(_, name)| !is_u32(name))
            && !builder.options.lists_classes()
            && in_tables.all(|label| is_u32(label))
        {
            let cause =
                format!("its labels are numbers, and other splits have names such as {name:?}");
            return Err(Error::usage(cause)
                .at(&self.names)
                .remedy("say which number is which name with --classes"));
        }
        builder.reset_labels(self.order);
        if builder.options.no_labels {
            return Ok(());
        }
        builder.classes.intern_all(&self.classes);
        builder.source.multi_label = self.tally.multi_label;
        for (image, name) in kept {
            builder.label(image, &name);
        }
        Ok(())
    }

    /// Objects have the samples' classes, if those are theirs.
    fn describe_objects(&self, builder: &mut SourceBuilder<'_>) {
        if !self.has_objects() || builder.source.objects.is_some() {
            return;
        }
        let names = &self.tally.object_classes;
        if self.has_labels && !builder.options.no_labels && !names.contains(NO_CLASS) {
            builder.classes.are_of_objects = true;
            return;
        }
        let classes = names.iter().map(|name| (Some(category_id(name)), name));
        builder.source.objects = Some(object_table(Format::Coco, classes));
    }

    fn warn(&self, builder: &mut SourceBuilder<'_>) {
        let names = &self.names;
        if !self.tally.unread.is_empty() {
            let kinds = self
                .tally
                .unread
                .iter()
                .map(|(kind, count)| format!("{kind} ({count})"));
            let message = format!(
                "{names} has annotations that are not read: {}; export them as COCO's polygons or \
                 keypoints to keep them",
                examples(kinds)
            );
            builder.warn("unused-annotations", message);
        }
        if builder.options.no_labels {
            return;
        }
        let is_split_list = !self.has_values && !builder.options.split_labels.is_empty();
        if !self.has_labels
            && self.kind != TableKind::Metadata
            && !is_split_list
            && !self.has_objects()
        {
            let message = format!(
                "{names} has no column of classes, so all its values go into the JSON; \
                 to choose one, pass --label-column"
            );
            builder.warn("no-label-column", message);
        }
        let mut rows = self.rows.iter().flatten().peekable();
        if self.has_labels && rows.peek().is_some() && rows.all(|row| row.values.labels.is_empty())
        {
            let message = format!(
                "no row of {names} has a label; if they are in another column, pass --label-column"
            );
            builder.warn("no-labels", message);
        }
    }

    /// Gives each sample its row's values. A split that no row speaks of has no labels, as test
    /// sets often have not.
    fn apply_rows(&mut self, builder: &mut SourceBuilder<'_>, covered: &SplitNames) {
        let has_objects = self.has_objects();
        let names = &self.names;
        let mut uncovered: BTreeMap<SplitName, usize> = BTreeMap::new();
        let mut without_boxes = Vec::new();
        for (image, row) in self.rows.iter_mut().enumerate() {
            let Some(sample) = builder.sample(image) else {
                continue;
            };
            let is_covered = covered.contains(&sample.split);
            if let Some(JoinedRow { values, .. }) = row.take() {
                for class in &values.labels {
                    builder.label(image, class);
                }
                let json = if has_objects {
                    Some(values.json_with_objects())
                } else {
                    values.json
                };
                if let Some(json) = json {
                    builder.add_json(image, vec![json.into()]);
                }
            } else if is_covered && self.has_row_per_box {
                without_boxes.push(builder.path(image));
                builder.add_json(image, vec![r#"{"annotations":[]}"#.into()]);
            } else if is_covered || covered.is_empty() {
                let reason = format!("it has no row in {names}");
                builder.reject(image, SkipKind::BadLabel, &reason);
            } else if sample.labels().is_empty() || builder.options.split_labels.is_empty() {
                *uncovered.entry(sample.split.clone()).or_default() += 1;
            }
        }
        for (split, count) in &uncovered {
            let message = format!("{names} has no row for any of the {count} images of {split}");
            builder.warn("no-rows", message);
        }
        if !without_boxes.is_empty() && self.kind != TableKind::Export {
            let paths = examples(without_boxes);
            let message =
                format!("images with no row in {names} are taken to show no object: {paths}");
            builder.warn("no-rows", message);
        }
    }
}
