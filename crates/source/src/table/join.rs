//! Joins a table's rows with the images. Whatever does not match up is reported, in both
//! directions.

use std::collections::BTreeMap;
use std::rc::Rc;

use shardpack_runtime::{ErrorExt, Result, printable};

use super::columns::Columns;
use super::finder::FileFinder;
use super::formats;
use super::label_columns::LabelColumns;
use super::row_values::RowValues;
use super::rows::{Row, Table, TableKind};
use super::values::{self, References};
use crate::builder::{ClassOrder, ImageState, SourceBuilder};
use crate::file_kinds::{field_role, is_image};
use crate::matcher::Matcher;
use crate::paths::{as_text, examples, folder};
use crate::{Role, SkipKind};

/// The row that an image has.
struct JoinedRow {
    /// A position in [`Join::places`].
    table: usize,
    number: usize,
    values: RowValues,
}

struct Join {
    kind: TableKind,
    /// The tables' paths, for messages.
    names: String,
    /// One for each of the listing's images.
    rows: Vec<Option<JoinedRow>>,
    /// Where each table's rows are, such as `labels.csv line`.
    places: Vec<String>,
    /// The classes of 0/1 columns, in the table's order.
    flag_names: Vec<String>,
    /// The images that rows name as fields of others.
    companions: Vec<usize>,
    has_labels: bool,
    multi_label: bool,
}

/// Applies tables, each given by its path and bytes.
pub(crate) fn apply(
    builder: &mut SourceBuilder<'_>,
    tables: Vec<(Vec<u8>, Vec<u8>)>,
    kind: TableKind,
) -> Result<()> {
    let matcher = Matcher::new(&builder.listing.images, 0);
    let mut join = Join {
        kind,
        names: examples(tables.iter().map(|(path, _)| path)),
        rows: builder.states.iter().map(|_| None).collect(),
        places: Vec::new(),
        flag_names: Vec::new(),
        companions: Vec::new(),
        has_labels: false,
        multi_label: false,
    };
    for (path, bytes) in tables {
        join.add_table(builder, &matcher, &path, bytes)
            .map_err(|error| error.at(printable(&path)))?;
    }
    // An image that is a field of another is a sample too only if it has a row of its own.
    for &image in &join.companions {
        if join.rows[image].is_none() {
            builder.states[image] = ImageState::Field;
        }
    }
    join.prepare_classes(builder);
    join.apply_rows(builder);
    let verb = if join.has_labels {
        "labelled"
    } else {
        "described"
    };
    builder.source.description += &format!(", {verb} by {}", join.names);
    Ok(())
}

impl Join {
    fn add_table(
        &mut self,
        builder: &mut SourceBuilder<'_>,
        matcher: &Matcher<'_>,
        path: &[u8],
        bytes: Vec<u8>,
    ) -> Result<()> {
        let mut table = formats::read(path, bytes, matcher)?;
        let table_folder = as_text(folder(path));
        let columns = Columns::find(&table, matcher, &table_folder, builder.options, self.kind)?;
        values::infer_types(&mut table, &columns.json);
        self.places
            .push(format!("{} {}", printable(path), table.unit));
        self.has_labels |= !matches!(columns.labels, LabelColumns::None);
        if let LabelColumns::Flags(flags) = &columns.labels {
            let name_of = |&column: &usize| table.columns[column].clone();
            self.flag_names = flags.iter().map(name_of).collect();
        }
        let mut finder = FileFinder::new(builder, matcher, path, &table, columns.split, self.kind);
        for row in &table.rows {
            if let Some(image) = self.match_files(builder, &mut finder, &columns, row)
                && let Err(reason) = self.record(image, &table, &columns, row)
            {
                builder.reject(image, SkipKind::BadLabel, &reason);
            }
        }
        let dropped = table.dropped_rows;
        if dropped > 0 {
            let reason = format!("{dropped} more rows name no file, and are not listed");
            builder.report(path, SkipKind::BadRow, reason);
            builder.source.unlisted_bad_rows += dropped - 1;
        }
        if finder.assumed_training {
            let message = format!(
                "{} names files that several splits have; those of the training split were taken",
                printable(path)
            );
            builder.warn("same-names", message);
        }
        Ok(())
    }

    /// Finds a row's image, and gives it the further files that the row names.
    fn match_files(
        &mut self,
        builder: &mut SourceBuilder<'_>,
        finder: &mut FileFinder<'_>,
        columns: &Columns,
        row: &Row,
    ) -> Option<usize> {
        let mut own = match columns.path_field {
            Some(_) => values::references(row.cell(columns.path)),
            None => References::one(row.text(columns.path).into()),
        };
        // A blank takes its place, so that the rest of a list keep their numbers.
        let first = own.paths.first_mut().map(std::mem::take);
        let image = finder.image(builder, row, &first.unwrap_or_default())?;
        let mut attach = |field: &str, references: References| {
            for (at, path) in references.paths.iter().enumerate() {
                if path.is_empty() {
                    continue;
                }
                let field = if references.is_list {
                    format!("{field}_{at}")
                } else {
                    field.into()
                };
                if let Some(file) = finder.other_file(builder.listing, path) {
                    builder.attach(image, file, field_role(&field, &file.path));
                } else if let Some(companion) = finder.image(builder, row, path) {
                    self.companions.push(companion);
                    let file = &builder.listing.images[companion];
                    builder.attach(image, file, companion_role(field, &file.path));
                }
            }
        };
        if let Some(field) = &columns.path_field {
            attach(field, own);
        }
        for file in &columns.files {
            attach(&file.field, values::references(row.cell(file.column)));
        }
        Some(image)
    }

    /// Keeps a row of the latest table for its image. The error is the reason to skip that image.
    fn record(
        &mut self,
        image: usize,
        table: &Table,
        columns: &Columns,
        row: &Row,
    ) -> Result<(), String> {
        let latest = self.places.len() - 1;
        let values = RowValues::read(table, columns, row, &mut self.multi_label)
            .map_err(|reason| format!("{} {}: {reason}", self.places[latest], row.number))?;
        let later = JoinedRow {
            table: latest,
            number: row.number,
            values,
        };
        let Some(earlier) = &self.rows[image] else {
            self.rows[image] = Some(later);
            return Ok(());
        };
        if earlier.values.agrees_with(&later.values) {
            return Ok(());
        }
        let describe = |row: &JoinedRow, other: &JoinedRow| {
            let difference = row.values.difference_from(&other.values);
            format!("{} {} has {difference}", self.places[row.table], row.number)
        };
        let first = describe(earlier, &later);
        let second = describe(&later, earlier);
        Err(format!("its rows disagree: {first}, but {second}"))
    }

    /// Has the tables' labels take the place of the layout's, and warns if they have none.
    fn prepare_classes(&self, builder: &mut SourceBuilder<'_>) {
        let names = &self.names;
        if !self.has_labels {
            if self.kind == TableKind::Labels && !builder.options.no_labels {
                let message = format!(
                    "{names} has no column of classes, so all its values go into the JSON; \
                     to choose one, pass --label-column"
                );
                builder.warn("no-label-column", message);
            }
            return;
        }
        let order = if self.flag_names.is_empty() {
            ClassOrder::Numbers
        } else {
            ClassOrder::Given
        };
        builder.reset_labels(order);
        builder.classes.intern_all(&self.flag_names);
        builder.source.multi_label = self.multi_label;
        let mut rows = self.rows.iter().flatten().peekable();
        if rows.peek().is_some() && rows.all(|row| row.values.labels.is_empty()) {
            let message = format!(
                "no row of {names} has a label; if they are in another column, pass --label-column"
            );
            builder.warn("no-labels", message);
        }
    }

    /// Gives each sample its row's values. A split that no row speaks of has no labels, as test
    /// sets often have not.
    fn apply_rows(&mut self, builder: &mut SourceBuilder<'_>) {
        let names = &self.names;
        let with_rows = (0..self.rows.len()).filter(|&image| self.rows[image].is_some());
        let covered = builder.splits_of(with_rows);
        let mut uncovered: BTreeMap<Rc<str>, usize> = BTreeMap::new();
        for (image, row) in self.rows.iter_mut().enumerate() {
            let Some(sample) = builder.sample(image) else {
                continue;
            };
            if let Some(row) = row.take() {
                apply_values(builder, image, row.values);
            } else if covered.is_empty() || covered.contains(&sample.split) {
                let reason = format!("it has no row in {names}");
                builder.reject(image, SkipKind::BadLabel, &reason);
            } else {
                *uncovered.entry(Rc::clone(&sample.split)).or_default() += 1;
            }
        }
        for (split, count) in &uncovered {
            let message = format!("{names} has no row for any of the {count} images of {split}");
            builder.warn("no-rows", message);
        }
    }
}

fn apply_values(builder: &mut SourceBuilder<'_>, image: usize, values: RowValues) {
    for class in &values.labels {
        builder.label(image, class);
    }
    if let Some(json) = values.json {
        builder.add_json(image, vec![json.into()]);
    }
    if let Some(name) = values.split {
        let split = builder.intern_split(Some(&name));
        if let Some(sample) = builder.sample_mut(image) {
            sample.split = split;
        }
    }
}

/// With `--ext`, what the listing counts as an image need not be one.
fn companion_role(field: String, path: &[u8]) -> Role {
    if is_image(path) {
        Role::Companion(field.into())
    } else {
        field_role(&field, path)
    }
}
