//! Joins a table's rows with the images. Whatever does not match up is reported, in both
//! directions.

use shardpack_runtime::{Error, ErrorExt, Result, printable};

use super::columns::Columns;
use super::finder::FileFinder;
use super::label_columns::LabelColumns;
use super::outcome::{Joined, JoinedRow};
use super::row_values::RowValues;
use super::rows::{Row, Table, TableKind};
use super::values::{self, References};
use super::{formats, numbers};
use crate::builder::{ClassOrder, ImageState, SourceBuilder};
use crate::file_kinds::{field_role, is_image};
use crate::finder::{Entry, ImageFinder};
use crate::paths::{as_text, examples, file_name, folder, is_same_split, split_in_name};
use crate::{Role, SkipKind, SourceFile};

pub(crate) struct TableFile {
    pub(crate) path: Vec<u8>,
    pub(crate) bytes: Vec<u8>,
    /// The split that the user says its images are in.
    pub(crate) split: Option<String>,
}

impl TableFile {
    pub(crate) fn of(file: &SourceFile, bytes: Vec<u8>) -> Self {
        let path = file.path.clone();
        Self {
            path,
            bytes,
            split: None,
        }
    }
}

struct Join {
    joined: Joined,
    /// Where each table's rows are, such as `labels.csv line`.
    places: Vec<String>,
    /// The images that rows name as fields of others.
    companions: Vec<usize>,
}

pub(crate) fn apply(
    builder: &mut SourceBuilder<'_>,
    tables: Vec<TableFile>,
    kind: TableKind,
) -> Result<()> {
    let images = ImageFinder::new(builder, b"");
    let names = examples(tables.iter().map(|table| &table.path));
    let mut join = Join {
        joined: Joined::new(kind, names, builder.image_count()),
        places: Vec::new(),
        companions: Vec::new(),
    };
    for table in tables {
        let place = printable(&table.path);
        let outcome = join.add_table(builder, &images, table);
        outcome.map_err(|error| match kind {
            TableKind::Export => error
                .at(place)
                .remedy("to pack the images without it, pass --layout folders"),
            _ => error.at(place),
        })?;
    }
    // An image that is a field of another is a sample too only if it has a row of its own.
    for &image in &join.companions {
        if join.joined.rows[image].is_none() {
            builder.states[image] = ImageState::Field;
        }
    }
    join.joined.apply(builder)
}

impl Join {
    fn add_table(
        &mut self,
        builder: &mut SourceBuilder<'_>,
        images: &ImageFinder<'_>,
        TableFile { path, bytes, split }: TableFile,
    ) -> Result<()> {
        let kind = self.joined.kind;
        let mut table = formats::read(builder, &path, bytes, &images.matcher)?;
        let table_folder = as_text(folder(&path));
        let columns = Columns::find(
            &table,
            &images.matcher,
            &table_folder,
            builder.options,
            kind,
        )?;
        numbers::infer_types(&mut table, &[&columns.json[..], &columns.box_json].concat());
        self.places
            .push(format!("{} {}", printable(&path), table.unit));
        self.note_columns(builder, &path, &table, &columns);

        let in_order = match columns.path {
            Some(_) => Vec::new(),
            None => images_in_order(builder, split.as_deref(), table.rows.len())?,
        };
        let own_split = split.clone().or_else(|| split_in_name(file_name(&path)));
        let mut finder = FileFinder::new(builder, images, &path, kind);
        for (at, row) in table.rows.iter().enumerate() {
            let in_row = columns.split.map(|column| row.text(column).to_lowercase());
            let entry = Entry {
                path: &path,
                unit: table.unit,
                number: row.number,
                split: in_row.as_deref().or(own_split.as_deref()),
            };
            let image = match columns.path {
                Some(column) => {
                    self.match_files(builder, &mut finder, &columns, row, column, entry)
                }
                None => Some(in_order[at]),
            };
            if let Some(image) = image
                && let Err(reason) = self.record(image, &table, &columns, row, split.as_deref())
            {
                builder.reject(image, SkipKind::BadLabel, &reason);
            }
        }
        let dropped = table.dropped_rows;
        if dropped > 0 {
            let reason = format!("{dropped} more rows name no file, and are not listed");
            builder.report(&path, SkipKind::BadRow, reason);
            builder.source.unlisted_bad_rows += dropped - 1;
        }
        if finder.assumed_training {
            let message = format!(
                "{} names files that several splits have; those of the training split were taken",
                printable(&path)
            );
            builder.warn("same-names", message);
        }
        Ok(())
    }

    fn note_columns(
        &mut self,
        builder: &mut SourceBuilder<'_>,
        path: &[u8],
        table: &Table,
        columns: &Columns,
    ) {
        let joined = &mut self.joined;
        joined.has_labels |= !matches!(columns.labels, LabelColumns::None);
        joined.has_values |= !columns.json.is_empty();
        joined.has_row_per_box |= columns.has_row_per_box;
        let (classes, order) = match &columns.labels {
            LabelColumns::Flags(flags) if flags.are_numbered => {
                (&flags.classes, ClassOrder::Numbers)
            }
            LabelColumns::Flags(flags) => (&flags.classes, ClassOrder::Given),
            _ => (&table.classes, ClassOrder::Given),
        };
        if !classes.is_empty() {
            joined.classes.extend_from_slice(classes);
            joined.order = order;
        }
        if matches!(&columns.labels, LabelColumns::Flags(flags) if flags.are_numbered) {
            joined.reading = Some(format!(
                "each row's numbers as flags for {} classes",
                classes.len()
            ));
        }
        let Some(boxes) = &columns.boxes else { return };
        joined.reading = Some(format!("boxes as {}", boxes.describe()));
        let path = printable(path);
        if let Some(doubt) = boxes.doubt() {
            builder.warn("box-format", format!("the boxes of {path} {doubt}"));
        }
        let mut of_text = [&columns.json[..], &columns.box_json].concat();
        of_text.retain(|column| !boxes.columns.contains(column));
        of_text.retain(|&column| table.rows[0].cell(column).is_string());
        let wants_classes = joined.kind != TableKind::Metadata && !builder.options.no_labels;
        if wants_classes && !joined.has_labels && !of_text.is_empty() {
            let names = table.names_of(&of_text);
            let message = format!(
                "the boxes of {path} all have one class; if their classes are in one of the columns \
                 {names}, name it with --label-column"
            );
            builder.warn("no-label-column", message);
        }
    }

    /// Finds a row's image, and gives it the further files that the row names.
    fn match_files(
        &mut self,
        builder: &mut SourceBuilder<'_>,
        finder: &mut FileFinder<'_>,
        columns: &Columns,
        row: &Row,
        path_column: usize,
        entry: Entry<'_>,
    ) -> Option<usize> {
        let mut own = match columns.path_field {
            Some(_) => values::references(row.cell(path_column)),
            None => References::one(row.text(path_column).into()),
        };
        // A blank takes its place, so that the rest of a list keep their numbers.
        let first = own.paths.first_mut().map(std::mem::take);
        let image = finder.image(builder, &first.unwrap_or_default(), entry)?;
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
                } else if let Some(companion) = finder.image(builder, path, entry) {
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
        split: Option<&str>,
    ) -> Result<(), String> {
        let latest = self.places.len() - 1;
        let mut values = RowValues::read(table, columns, row, &mut self.joined.tally)
            .map_err(|reason| format!("{} {}: {reason}", self.places[latest], row.number))?;
        values.split = split.map(String::from).or(values.split);
        let later = JoinedRow {
            table: latest,
            number: row.number,
            values,
        };
        let Some(earlier) = &mut self.joined.rows[image] else {
            self.joined.rows[image] = Some(later);
            return Ok(());
        };
        if columns.has_row_per_box
            && earlier.table == latest
            && earlier.values.split == later.values.split
        {
            earlier.values.add_box(later.values);
            return Ok(());
        }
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
}

/// The images that rows without paths stand for: those of a split, or all.
fn images_in_order(
    builder: &SourceBuilder<'_>,
    split: Option<&str>,
    rows: usize,
) -> Result<Vec<usize>> {
    let only = split.or(builder.options.split.as_deref());
    let mut images = Vec::new();
    for (image, sample) in builder.samples() {
        if only.is_none_or(|only| is_same_split(only, &sample.split)) {
            images.push(image);
        }
    }
    if images.len() != rows {
        let cause = format!(
            "it has {rows} rows, in the order of {} images",
            images.len()
        );
        return Err(
            Error::data(cause).remedy("if it is for one split, name that, as in --labels val=FILE")
        );
    }
    Ok(images)
}

/// With `--ext`, what the listing counts as an image need not be one.
fn companion_role(field: String, path: &[u8]) -> Role {
    if is_image(path) {
        Role::Companion(field.into())
    } else {
        field_role(&field, path)
    }
}
