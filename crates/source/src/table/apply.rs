//! Joins a table's rows with the images. Whatever does not match up is reported, in both directions.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use shardpack_runtime::{ErrorExt, Result, printable};

use super::columns::Columns;
use super::finder::Finder;
use super::label_columns::Labels;
use super::{Purpose, Row, Table, cell_text, values};
use crate::class_ids::ClassOrder;
use crate::draft::Draft;
use crate::file_kinds::{field_role, is_image};
use crate::matcher::Matcher;
use crate::paths::{as_text, examples, folder};
use crate::{Role, SkipKind};

/// What a row says of its image.
struct Verdict {
    table: usize,
    row: usize,
    labels: Vec<String>,
    json: Option<String>,
    split: Option<String>,
}

struct Join<'a> {
    matcher: Matcher<'a>,
    verdicts: Vec<Option<Verdict>>,
    /// Where each table's rows are, such as `labels.csv line`.
    places: Vec<String>,
    /// The classes of 0/1 columns, in the table's order.
    flag_names: Vec<String>,
    /// The images that rows name as fields of others.
    companions: Vec<usize>,
    has_labels: bool,
    has_lists: bool,
}

/// Applies tables, each given by its path and bytes.
pub(crate) fn apply(
    draft: &mut Draft<'_>,
    tables: Vec<(Vec<u8>, Vec<u8>)>,
    purpose: Purpose,
) -> Result<()> {
    let mut join = Join {
        matcher: Matcher::new(draft.listing.images.iter().map(|image| &*image.path)),
        verdicts: draft.fates.iter().map(|_| None).collect(),
        places: Vec::new(),
        flag_names: Vec::new(),
        companions: Vec::new(),
        has_labels: false,
        has_lists: false,
    };
    let names = examples(tables.iter().map(|(path, _)| path));
    for (path, bytes) in tables {
        join.add_table(draft, &path, bytes, purpose)
            .map_err(|error| error.at(printable(&path)))?;
    }
    join.companions
        .iter()
        .filter(|&&image| join.verdicts[image].is_none())
        .for_each(|&image| draft.demote(image));
    if join.has_labels {
        draft.relabel(if join.flag_names.is_empty() {
            ClassOrder::Numbers
        } else {
            ClassOrder::Given
        });
        join.flag_names
            .iter()
            .for_each(|name| _ = draft.classes.id(name));
        draft.source.multi_label = join.has_lists;
        let mut verdicts = join.verdicts.iter().flatten().peekable();
        if verdicts.peek().is_some() && verdicts.all(|verdict| verdict.labels.is_empty()) {
            draft.warn(
                "no-labels",
                format!("no row of {names} has a label; if they are in another column, pass --label-column"),
            );
        }
    } else if purpose == Purpose::Labels && !draft.options.no_labels {
        draft.warn("no-label-column", format!("{names} has no column of classes, so all its values go into the JSON; to choose one, pass --label-column"));
    }

    // A split that no row speaks of has no labels, as test sets often have not.
    let covered: BTreeSet<_> = draft
        .entries()
        .filter(|(image, _)| join.verdicts[*image].is_some())
        .map(|(_, entry)| entry.split.clone())
        .collect();
    let mut uncovered = BTreeMap::new();
    for image in draft.images() {
        let Some(split) = draft.entry(image).map(|entry| entry.split.clone()) else {
            continue;
        };
        match join.verdicts[image].take() {
            Some(Verdict {
                labels,
                json,
                split,
                ..
            }) => {
                labels.iter().for_each(|class| draft.label(image, class));
                json.into_iter()
                    .for_each(|json| draft.add_json(image, vec![json.into()]));
                if let Some(split) = split.map(|name| draft.split(Some(&name))) {
                    draft
                        .entry(image)
                        .into_iter()
                        .for_each(|entry| entry.split = split.clone());
                }
            }
            None if covered.contains(&split) || covered.is_empty() => draft.reject(
                image,
                SkipKind::BadLabel,
                format!("it has no row in {names}"),
            ),
            None => *uncovered.entry(split).or_insert(0) += 1,
        }
    }
    for (split, count) in uncovered {
        draft.warn(
            "no-rows",
            format!("{names} has no row for any of the {count} images of {split}"),
        );
    }
    draft.source.description += &format!(
        ", {} {names}",
        if join.has_labels {
            "labelled by"
        } else {
            "described by"
        }
    );
    Ok(())
}

impl Join<'_> {
    fn add_table(
        &mut self,
        draft: &mut Draft<'_>,
        path: &[u8],
        bytes: Vec<u8>,
        purpose: Purpose,
    ) -> Result<()> {
        let (mut table, beside) = (
            Table::read(path, bytes, &self.matcher)?,
            as_text(folder(path)),
        );
        let columns = Columns::find(&table, &self.matcher, &beside, draft.options, purpose)?;
        values::give_types(&mut table, &columns.others);
        self.places
            .push(format!("{} {}", printable(path), table.unit));
        self.has_labels |= !matches!(columns.labels, Labels::None);
        if let Labels::Flags(flags) = &columns.labels {
            self.flag_names = flags
                .iter()
                .map(|&column| table.columns[column].clone())
                .collect();
        }
        let mut finder = Finder::new(draft, path, &table, columns.split, purpose);
        for row in &table.rows {
            let (mut first, is_list) = match columns.path_field {
                Some(_) => values::references(row.cell(columns.path)),
                None => (vec![cell_text(row.cell(columns.path)).into()], false),
            };
            let reference = first.first_mut().map(std::mem::take).unwrap_or_default();
            let Some(image) = finder.image(draft, &self.matcher, row, &reference) else {
                continue;
            };
            let rest = columns
                .path_field
                .as_ref()
                .map(|field| (field, (first, is_list)));
            let further = columns
                .files
                .iter()
                .map(|(column, field)| (field, values::references(row.cell(*column))));
            for (field, (references, is_list)) in rest.into_iter().chain(further) {
                for (at, reference) in references
                    .iter()
                    .enumerate()
                    .filter(|(_, it)| !it.is_empty())
                {
                    let field = if is_list {
                        format!("{field}_{at}")
                    } else {
                        field.clone()
                    };
                    if let Some(file) = finder.other_file(draft, reference) {
                        draft.attach(image, file, field_role(&field, &file.path));
                    } else if let Some(other) = finder.image(draft, &self.matcher, row, reference) {
                        self.companions.push(other);
                        let file = &draft.listing.images[other];
                        let role = if is_image(&file.path) {
                            Role::Companion(field.into())
                        } else {
                            field_role(&field, &file.path)
                        };
                        draft.attach(image, file, role);
                    }
                }
            }
            if let Err(reason) = self
                .verdict(&table, &columns, row)
                .and_then(|verdict| self.record(image, verdict))
            {
                draft.reject(image, SkipKind::BadLabel, reason);
            }
        }
        if table.dropped_rows > 0 {
            let reason = format!(
                "{} more rows name no file, and are not listed",
                table.dropped_rows
            );
            draft.report(path, SkipKind::BadRow, reason);
            draft.source.unlisted_bad_rows += table.dropped_rows - 1;
        }
        if finder.took_for_training {
            let message = format!(
                "{} names files that several splits have; those of the training split were taken",
                printable(path)
            );
            draft.warn("same-names", message);
        }
        Ok(())
    }

    fn verdict(&mut self, table: &Table, columns: &Columns, row: &Row) -> Result<Verdict, String> {
        let here = |reason: String| {
            format!(
                "{} {}: {reason}",
                self.places[self.places.len() - 1],
                row.number
            )
        };
        let labels = match &columns.labels {
            Labels::None => Vec::new(),
            Labels::Column(column, separator) => {
                let (labels, is_list) =
                    values::labels(row.cell(*column), separator.as_deref()).map_err(here)?;
                self.has_lists |= is_list;
                labels
            }
            Labels::Flags(flags) => {
                let flag = |&column: &usize| match values::flag(row.cell(column)) {
                    Some(set) => set.then(|| Ok(table.columns[column].clone())),
                    None => Some(Err(here(format!(
                        "its {:?} is {}, where 0 or 1 is expected",
                        table.columns[column],
                        row.cell(column)
                    )))),
                };
                let labels: Vec<String> =
                    flags.iter().filter_map(flag).collect::<Result<_, _>>()?;
                self.has_lists |= labels.len() != 1;
                labels
            }
        };
        let members = columns
            .others
            .iter()
            .map(|&column| (table.columns[column].clone(), row.cell(column).clone()));
        let json =
            (!columns.others.is_empty()).then(|| Value::Object(members.collect()).to_string());
        let split = columns
            .split
            .map(|column| cell_text(row.cell(column)).to_lowercase());
        let is_name = |name: &&String| {
            name.starts_with(|c: char| c.is_ascii_alphabetic())
                && name
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'))
        };
        if let Some(name) = split.as_ref().filter(|name| !is_name(name)) {
            return Err(here(format!(
                "its split is {name:?}, where a name such as train is expected"
            )));
        }
        Ok(Verdict {
            table: self.places.len() - 1,
            row: row.number,
            labels,
            json,
            split,
        })
    }

    fn record(&mut self, image: usize, verdict: Verdict) -> Result<(), String> {
        let Some(earlier) = &self.verdicts[image] else {
            self.verdicts[image] = Some(verdict);
            return Ok(());
        };
        let said = |it: &Verdict| {
            (
                it.labels.iter().cloned().collect::<BTreeSet<_>>(),
                it.json.clone(),
                it.split.clone(),
            )
        };
        if said(earlier) == said(&verdict) {
            return Ok(());
        }
        let shown = |it: &Verdict| match () {
            () if earlier.labels != verdict.labels => format!("\"{}\"", examples(&it.labels)),
            () if earlier.split != verdict.split => it.split.clone().unwrap_or_default(),
            () => format!(
                "{:.80}",
                printable(it.json.as_deref().unwrap_or("no other values"))
            ),
        };
        let [first, second] = [earlier, &verdict]
            .map(|it| format!("{} {} has {}", self.places[it.table], it.row, shown(it)));
        Err(format!("its rows disagree: {first}, but {second}"))
    }
}
