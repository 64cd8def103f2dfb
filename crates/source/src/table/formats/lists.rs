//! The lists of Caffe and MXNet, which have no header.

use std::borrow::Cow;

use serde_json::Value;
use shardpack_runtime::{Error, ErrorExt, Result};

use super::collector::RowCollector;
use crate::matcher::Matcher;
use crate::table::rows::{Row, Table};
use crate::text;

pub(super) fn read_caffe(text: &str, matcher: &Matcher<'_>) -> Result<Table> {
    let mut collector = RowCollector::new(Some(matcher));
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

pub(super) fn read_mxnet(text: &str, matcher: &Matcher<'_>) -> Result<Table> {
    // Several numbers that are only ever 0 or 1 are a flag for each class, not a list of classes.
    let mut are_flags = true;
    let mut has_several = false;
    for (number, line) in text::lines(text) {
        let (_, labels) = parse_mxnet_line(number, line)?;
        are_flags &= labels.len() > 1 && labels.iter().all(|label| label == "0" || label == "1");
        has_several |= labels.len() > 1;
    }
    let mut collector = RowCollector::new(Some(matcher));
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
    }
}
