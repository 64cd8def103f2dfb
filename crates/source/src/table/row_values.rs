//! What one row says of its image.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::Value;
use shardpack_runtime::printable;

use super::annotations::{Annotations, NO_CLASS, Record};
use super::columns::Columns;
use super::label_columns::LabelColumns;
use super::numbers::coordinate;
use super::rows::{Row, Table};
use super::values;
use crate::paths::examples;
use crate::text;

pub(super) struct RowValues {
    pub(super) labels: Vec<String>,
    pub(super) json: Option<String>,
    /// COCO's records, with commas between them.
    pub(super) objects: String,
    pub(super) split: Option<String>,
}

/// What the rows show together, even those that are found to be bad.
#[derive(Default)]
pub(super) struct Tally {
    pub(super) multi_label: bool,
    pub(super) object_classes: BTreeSet<String>,
    /// How many annotations there are of each kind that is not read.
    pub(super) unread: BTreeMap<String, usize>,
}

impl RowValues {
    /// The error is the reason to skip the row's image.
    pub(super) fn read(
        table: &Table,
        columns: &Columns,
        row: &Row,
        tally: &mut Tally,
    ) -> Result<Self, String> {
        let mut found = read_labels(columns, row, tally)?;
        if let Some(boxes) = &columns.boxes
            && let Some(place) = boxes.read(row)?
        {
            // The box's own members come last, so that no column takes their names.
            let mut record = to_members(table, &columns.box_json, row);
            record.extend(place);
            let class = found.classes.first().map(|name| text::nfc(name).into());
            found.add_object(class, record);
            found.classes.dedup();
        }
        for (kind, count) in found.unread {
            *tally.unread.entry(kind).or_default() += count;
        }
        let mut objects = Vec::new();
        for record in found.objects {
            let class = record["category_id"].as_str().unwrap_or(NO_CLASS);
            if !tally.object_classes.contains(class) {
                tally.object_classes.insert(class.into());
            }
            objects.push(Value::Object(record).to_string());
        }

        let split = columns.split.map(|column| row.text(column).to_lowercase());
        if let Some(name) = &split
            && !can_name_split(name)
        {
            return Err(format!(
                "its split is {name:?}, where a name such as train is expected"
            ));
        }
        let mut members = to_members(table, &columns.json, row);
        let in_columns = || {
            let [height, width] = columns.size?.map(|column| coordinate(&row.text(column)));
            Some([height?, width?])
        };
        if let Some([height, width]) = found.size.or_else(in_columns) {
            members.insert("height".into(), (height as u64).into());
            members.insert("width".into(), (width as u64).into());
        }
        Ok(Self {
            labels: found.classes,
            json: (!members.is_empty()).then(|| Value::Object(members).to_string()),
            objects: objects.join(","),
            split,
        })
    }

    /// Takes in another row of its image, which has another box.
    pub(super) fn add_box(&mut self, other: Self) {
        if !self.objects.is_empty() && !other.objects.is_empty() {
            self.objects.push(',');
        }
        self.objects += &other.objects;
        self.labels.extend(other.labels);
    }

    /// Its JSON, with its objects as the member `annotations`.
    pub(super) fn json_with_objects(&self) -> String {
        let objects = &self.objects;
        match &self.json {
            Some(json) => format!("{{\"annotations\":[{objects}],{}", &json[1..]),
            None => format!("{{\"annotations\":[{objects}]}}"),
        }
    }

    /// The order of the labels does not count.
    pub(super) fn agrees_with(&self, other: &Self) -> bool {
        self.json == other.json
            && self.objects == other.objects
            && self.split == other.split
            && self.label_set() == other.label_set()
    }

    fn label_set(&self) -> HashSet<&str> {
        self.labels.iter().map(String::as_str).collect()
    }

    /// Its value for the first thing in which another row differs, for a message.
    pub(super) fn difference_from(&self, other: &Self) -> String {
        if self.labels != other.labels {
            format!("\"{}\"", examples(&self.labels))
        } else if self.split != other.split {
            self.split.clone().unwrap_or_default()
        } else if self.objects != other.objects {
            format!("the objects [{:.80}]", printable(&self.objects))
        } else {
            let json = self.json.as_deref().unwrap_or("no other values");
            format!("{:.80}", printable(json))
        }
    }
}

fn read_labels(columns: &Columns, row: &Row, tally: &mut Tally) -> Result<Annotations, String> {
    let mut found = Annotations::default();
    match &columns.labels {
        LabelColumns::None => {}
        LabelColumns::One { column, separator } => {
            let (labels, is_list) = values::labels(row.cell(*column), separator.as_deref())?;
            tally.multi_label |= is_list || columns.has_row_per_box;
            found.classes = labels;
        }
        LabelColumns::Flags(flags) => {
            found.classes = flags.read(row)?;
            tally.multi_label |= found.classes.len() != 1;
        }
        LabelColumns::Annotations(column) => {
            found = Annotations::of_cell(row.cell(*column));
            tally.multi_label |= found.classes.len() > 1 || !found.objects.is_empty();
        }
    }
    Ok(found)
}

fn can_name_split(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-');
    name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.chars().all(is_allowed)
}

fn to_members(table: &Table, columns: &[usize], row: &Row) -> Record {
    let member = |&column: &usize| (table.columns[column].clone(), row.cell(column).clone());
    columns.iter().map(member).collect()
}
