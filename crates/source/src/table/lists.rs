//! The lists of Caffe and MXNet, which have no header.

use serde_json::Value;

use super::sieve::Sieve;
use super::{Row, Table};
use crate::matcher::Matcher;
use crate::text;

pub(super) fn caffe(text: &str, matcher: &Matcher<'_>) -> Result<Table, String> {
    let mut sieve = Sieve::new(Some(matcher));
    caffe_rows(text).try_for_each(|row| sieve.push(row))?;
    Ok(Table::of_pairs(sieve))
}

/// A path, blanks and a label. The path may hold blanks too, so the line is cut at the last.
pub(super) fn caffe_rows(text: &str) -> impl Iterator<Item = Row> {
    let row = |(number, line): (usize, &str)| {
        let cells = line
            .rsplit_once([' ', '\t'])
            .map_or_else(|| vec![line], |(path, label)| vec![path.trim_end(), label]);
        Row {
            number,
            cells: cells
                .into_iter()
                .map(|cell| cell.trim_matches('"').into())
                .collect(),
        }
    };
    text::lines(text).map(row)
}

/// An index, one or more labels and a path, with tabs between them.
pub(super) fn mxnet(text: &str, matcher: &Matcher<'_>) -> Result<Table, String> {
    let row = |(number, line)| match str::split(line, '\t').map(text::trim).collect::<Vec<_>>()[..]
    {
        [_, ref labels @ .., path] if !labels.is_empty() => {
            let labels: Vec<_> = labels
                .iter()
                .map(|label| text::without_zero_fraction(label))
                .collect();
            if labels.iter().any(|label| label.parse::<i64>().is_err()) {
                return Err(format!(
                    "line {number} has labels that are not whole numbers; lists of boxes cannot be read"
                ));
            }
            Ok((number, path, labels))
        }
        _ => Err(format!(
            "line {number} is not an index, labels and a path with tabs between them"
        )),
    };
    // Several numbers that are only ever 0 or 1 are a flag for each class, not a list of classes.
    let (mut are_flags, mut several) = (true, false);
    for line in text::lines(text) {
        let (.., labels) = row(line)?;
        are_flags &= labels.len() > 1 && labels.iter().all(|label| label == "0" || label == "1");
        several |= labels.len() > 1;
    }
    let mut sieve = Sieve::new(Some(matcher));
    for line in text::lines(text) {
        let (number, path, labels) = row(line)?;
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
        sieve.push(Row {
            number,
            cells: vec![path.into(), labels],
        })?;
    }
    Ok(Table::of_pairs(sieve))
}
