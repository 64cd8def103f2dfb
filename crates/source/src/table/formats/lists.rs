//! Lists with blanks between their words, such as those of Caffe, MXNet, CelebA and Keras.

use std::borrow::Cow;

use serde_json::{Value, json};
use shardpack_runtime::{Error, ErrorExt, Result};

use super::collector::RowCollector;
use super::documents::name_class;
use crate::file_kinds::is_image;
use crate::matcher::KnownFiles;
use crate::table::annotations::cornered;
use crate::table::headings::is_label_name;
use crate::table::rows::{MAX_COLUMNS, Row, Table};
use crate::text;

/// The kind of a list is told by so many lines.
const SNIFFED_LINES: usize = 200;

/// A label a line, and nothing else.
pub(super) fn read_labels(text: &str) -> Result<Table> {
    let mut collector = RowCollector::new(None);
    for (number, line) in text::lines(text) {
        let cells = vec![text::unquote(line).into()];
        collector.push(Row { number, cells })?;
    }
    if collector
        .rows
        .first()
        .is_some_and(|row| is_label_name(&row.text(0)))
    {
        collector.rows.remove(0);
    }
    Ok(Table {
        columns: vec!["label".into()],
        ..into_table(collector)
    })
}

/// A line's image, whose name may have blanks, and the words after it.
fn image_and_words(line: &str) -> Option<(&str, Vec<&str>)> {
    let blanks = line.match_indices([' ', '\t']).map(|(at, _)| at);
    let end = blanks
        .chain([line.len()])
        .find(|&end| is_image(line[..end].as_bytes()))?;
    Some((&line[..end], line[end..].split_whitespace().collect()))
}

/// A box as Keras has it: four corners and the number of a class, with commas between them.
fn keras_box(word: &str) -> Option<Value> {
    let numbers: Option<Vec<f64>> = word.split(',').map(|part| part.parse().ok()).collect();
    let [left, top, right, bottom, class] = numbers?.try_into().ok()?;
    let mut record = cornered([left, top, right, bottom]);
    record.insert("label".into(), json!(class));
    (left <= right && top <= bottom && right.max(bottom) > 1.0).then_some(record.into())
}

/// A list in which an image is followed by its boxes, or by several numbers. `None` for any other.
pub(super) fn read_words(text: &str, known: &dyn KnownFiles) -> Result<Option<Table>> {
    let sniffed = Vec::from_iter(text::lines(text).take(SNIFFED_LINES).map(|(_, line)| line));
    let Some(first_data) = sniffed
        .iter()
        .position(|line| image_and_words(line).is_some())
    else {
        return Ok(None);
    };
    let lines = sniffed[first_data..]
        .iter()
        .filter_map(|line| image_and_words(line));
    let words = Vec::from_iter(lines.map(|(_, words)| words));
    let has_boxes = words.iter().any(|words| !words.is_empty())
        && words.iter().flatten().all(|word| keras_box(word).is_some());
    let width = words[0].len();
    let has_numbers = (2..MAX_COLUMNS).contains(&width)
        && !sniffed[first_data].contains('\t')
        && words[0].iter().all(|word| word.parse::<f64>().is_ok());
    if !has_boxes && !has_numbers {
        return Ok(None);
    }

    let mut collector = RowCollector::new(Some(known));
    for (number, line) in text::lines(text).skip(first_data) {
        let (image, words) = image_and_words(line).unwrap_or((line, Vec::new()));
        let mut cells = vec![Value::from(image)];
        if has_boxes {
            let Some(boxes) = words.into_iter().map(keras_box).collect() else {
                return Err(Error::data(format!(
                    "line {number} has a box that is not five numbers"
                )));
            };
            cells.push(boxes);
        } else if words.len() == width {
            cells.extend(words.into_iter().map(Value::from));
        } else {
            let cause = format!(
                "line {number} has {} values, and the first has {width}",
                words.len()
            );
            return Err(Error::data(cause));
        }
        collector.push(Row { number, cells })?;
    }
    let mut table = into_table(collector);
    if has_numbers {
        name_columns(&mut table, sniffed[..first_data].last().copied(), width);
    }
    Ok(Some(table))
}

/// The line above the first image may name its values, and perhaps the image's column too.
fn name_columns(table: &mut Table, heading: Option<&str>, values: usize) {
    let names = Vec::from_iter(
        heading
            .unwrap_or_default()
            .split_whitespace()
            .map(String::from),
    );
    table.typed = false;
    table.columns = match names.len().checked_sub(values) {
        Some(0) => [vec!["path".into()], names].concat(),
        Some(1) => names,
        _ => {
            table.headerless = true;
            (1..=values + 1).map(|number| number.to_string()).collect()
        }
    };
}

/// Gives the boxes of a list the names of their classes, from a text with one a line.
pub(super) fn name_classes(table: &mut Table, names: &str) {
    table.classes = text::lines(names).map(|(_, name)| name.into()).collect();
    let cells = table.rows.iter_mut().flat_map(|row| &mut row.cells);
    for record in cells.filter_map(Value::as_array_mut).flatten() {
        name_class(record.get_mut("label"), &table.classes);
    }
}

pub(super) fn read_caffe(text: &str, known: &dyn KnownFiles) -> Result<Table> {
    let mut collector = RowCollector::new(Some(known));
    for row in caffe_rows(text) {
        collector.push(row)?;
    }
    Ok(into_table(collector))
}

/// A path, blanks and a label. The path may hold blanks too, so the line is cut at the last.
pub(super) fn caffe_rows(text: &str) -> impl Iterator<Item = Row> {
    let cell = |text: &str| Value::from(text.trim_matches('"'));
    text::lines(text).map(move |(number, line)| {
        let cells = match line.rsplit_once([' ', '\t']) {
            Some((path, label)) => vec![cell(path.trim_end()), cell(label)],
            None => vec![cell(line)],
        };
        Row { number, cells }
    })
}

pub(super) fn read_mxnet(text: &str, known: &dyn KnownFiles) -> Result<Table> {
    // Several numbers that are only ever 0 or 1 are a flag for each class, not a list of classes.
    let mut are_flags = true;
    let mut has_several = false;
    for (number, line) in text::lines(text) {
        let (_, labels) = parse_mxnet_line(number, line)?;
        are_flags &= labels.len() > 1 && labels.iter().all(|label| label == "0" || label == "1");
        has_several |= labels.len() > 1;
    }
    let mut collector = RowCollector::new(Some(known));
    for (number, line) in text::lines(text) {
        let (path, labels) = parse_mxnet_line(number, line)?;
        let labels: Value = if are_flags {
            (0..labels.len()).filter(|&id| labels[id] == "1").collect()
        } else if has_several {
            labels.into_iter().collect()
        } else {
            labels.concat().into()
        };
        let cells = vec![path.into(), labels];
        collector.push(Row { number, cells })?;
    }
    Ok(into_table(collector))
}

/// The path and the labels of a line that has an index, one or more labels and a path, with tabs
/// between them.
fn parse_mxnet_line(number: usize, line: &str) -> Result<(&str, Vec<Cow<'_, str>>)> {
    let cells: Vec<&str> = line.split('\t').map(text::trim).collect();
    let (labels, path) = match cells[..] {
        [_, ref labels @ .., path] if !labels.is_empty() => (labels, path),
        _ => {
            return Err(Error::data(format!(
                "line {number} is not an index, labels and a path with tabs between them"
            )));
        }
    };
    let labels: Vec<_> = labels
        .iter()
        .map(|label| text::without_zero_fraction(label))
        .collect();
    if labels.iter().any(|label| label.parse::<i64>().is_err()) {
        return Err(Error::data(format!(
            "line {number} has labels that are not whole numbers; lists of boxes cannot be read"
        )));
    }
    Ok((path, labels))
}

fn into_table(collector: RowCollector<'_>) -> Table {
    Table {
        columns: vec!["path".into(), "label".into()],
        rows: collector.rows,
        dropped_rows: collector.dropped_rows,
        typed: true,
        headerless: false,
        unit: "line",
        classes: Vec::new(),
    }
}
