//! The lists of Caffe and MXNet, which have no header.

use serde_json::Value;

use super::{Row, Table};
use crate::text;

/// A path, blanks and a label. The path may hold blanks too, so the line is cut at the last.
pub(super) fn caffe(text: &str) -> Table {
    let row = |(number, line): (usize, &str)| {
        let cells = line
            .rsplit_once([' ', '\t'])
            .map_or_else(|| vec![line], |(path, label)| vec![path.trim_end(), label]);
        Row { number, cells: cells.into_iter().map(|cell| cell.trim_matches('"').into()).collect() }
    };
    Table::of_pairs(text::lines(text).map(row).collect(), "line")
}

/// An index, one or more labels and a path, with tabs between them.
pub(super) fn mxnet(text: &str) -> Result<Table, String> {
    let row = |(number, line)| match str::split(line, '\t').map(text::trim).collect::<Vec<_>>()[..] {
        [_, ref labels @ .., path] if !labels.is_empty() => {
            let labels: Vec<_> = labels.iter().map(|label| text::without_zero_fraction(label)).collect();
            if labels.iter().any(|label| label.parse::<i64>().is_err()) {
                return Err(format!(
                    "line {number} has labels that are not whole numbers; lists of boxes cannot be read"
                ));
            }
            Ok((number, path, labels))
        }
        _ => Err(format!("line {number} is not an index, labels and a path with tabs between them")),
    };
    let lines = text::lines(text).map(row).collect::<Result<Vec<_>, _>>()?;
    // Several numbers that are only ever 0 or 1 are a flag for each class, not a list of classes.
    let are_flags = lines
        .iter()
        .all(|(.., labels)| labels.len() > 1 && labels.iter().all(|label| label == "0" || label == "1"));
    let several = lines.iter().any(|(.., labels)| labels.len() > 1);
    let rows = lines.into_iter().map(|(number, path, labels)| {
        let labels = match () {
            () if are_flags => labels
                .iter()
                .zip(0..)
                .filter(|(flag, _)| *flag == "1")
                .map(|(_, class)| class)
                .collect::<Value>(),
            () if several => labels.into_iter().collect(),
            () => labels.concat().into(),
        };
        Row { number, cells: vec![path.into(), labels] }
    });
    Ok(Table::of_pairs(rows.collect(), "line"))
}
