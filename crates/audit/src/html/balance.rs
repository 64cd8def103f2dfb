//! How many samples or objects each class has, with a column for each split.

use std::cmp::Reverse;
use std::fmt::Write;

use super::colours::Rgb;
use super::figure::MAX_NAME_CHARACTERS;
use super::text::{escape, grouped, shorten};
use crate::class_filter::ClassFilter;
use crate::inspect::Inspection;

/// With more classes than this, the chart is a profile of all and rows for the largest and the
/// smallest.
const MAX_ROWS: usize = 24;
const ROWS_AT_EACH_END: usize = 3;
const MAX_PROFILE_STEPS: usize = 1000;
/// Up to so many counts, a table of all classes can be unfolded.
const MAX_CELLS: usize = 1000;

#[derive(Clone)]
struct Row<'a> {
    class: &'a str,
    colour: Option<Rgb>,
    /// For each split.
    counts: Vec<u64>,
}

impl Row<'_> {
    fn total(&self) -> u64 {
        self.counts.iter().sum()
    }
}

/// `None` if only objects have classes.
pub(super) fn of_labels(inspection: &Inspection, filter: &ClassFilter) -> Option<String> {
    if inspection.has_only_objects() {
        return None;
    }
    let splits = inspection.contents.values();
    let mut rows = Vec::new();
    for (label, class) in inspection.summary.classes.iter().enumerate() {
        if filter.keeps_class(class) {
            let counts = splits.clone().map(|it| it.class_counts[label]).collect();
            rows.push(Row {
                class,
                colour: None,
                counts,
            });
        }
    }
    let unlabelled = Row {
        class: "(no label)",
        colour: None,
        counts: splits.map(|it| it.unlabelled_samples).collect(),
    };
    let has_unlabelled = unlabelled.total() > 0 && filter.names().is_empty();
    chart(inspection, rows, has_unlabelled.then_some(unlabelled))
}

/// `None` if there are no such classes.
pub(super) fn of_objects(inspection: &Inspection, filter: &ClassFilter) -> Option<String> {
    let splits = inspection.contents.values().flat_map(|it| &it.objects);
    let mut rows = Vec::new();
    for (label, class) in inspection.object_classes.iter().enumerate() {
        if filter.keeps_class(class) {
            rows.push(Row {
                class,
                colour: Some(Rgb::numbered(label as u32)),
                counts: splits.clone().map(|it| it.class_counts[label]).collect(),
            });
        }
    }
    chart(inspection, rows, None)
}

/// The classes by size, and then the `last` row whatever its size.
fn chart(inspection: &Inspection, mut rows: Vec<Row<'_>>, last: Option<Row<'_>>) -> Option<String> {
    if rows.is_empty() && last.is_none() {
        return None;
    }
    let splits = Vec::from_iter(inspection.contents.keys().map(String::as_str));
    rows.sort_by_key(|row| Reverse(row.total()));
    if rows.len() <= MAX_ROWS {
        return Some(table(&splits, &rows, last.as_ref()));
    }
    let mut html = profile(&rows);
    html += "<p class=\"note\">All classes by size, and the largest and smallest:</p>";
    let ends = [
        &rows[..ROWS_AT_EACH_END],
        &rows[rows.len() - ROWS_AT_EACH_END..],
    ];
    html += &table(&splits, &ends.concat(), last.as_ref());
    if rows.len() * splits.len() <= MAX_CELLS {
        let all = table(&splits, &rows, None);
        let _ = write!(
            html,
            "<details><summary>All classes</summary>{all}</details>"
        );
    }
    Some(html)
}

/// Each split's bars have a scale of their own, so that a small split's shape can be compared.
fn table(splits: &[&str], rows: &[Row<'_>], last: Option<&Row<'_>>) -> String {
    let mut html = String::from("<table class=\"bars balance\"><tr><td>");
    let mut max_counts = Vec::new();
    for (column, split) in splits.iter().enumerate() {
        let _ = write!(html, "<th colspan=\"2\">{}", escape(split));
        let counts = rows.iter().chain(last).map(|row| row.counts[column]);
        max_counts.push(counts.max().unwrap_or(0).max(1));
    }
    for (at, row) in rows.iter().chain(last).enumerate() {
        let name = shorten(row.class, MAX_NAME_CHARACTERS);
        let _ = write!(html, "<tr><th title=\"{name}\">{name}");
        let colour = row.colour.map(|colour| format!(";background:{colour}"));
        let colour = colour.unwrap_or_default();
        for (&count, &max_count) in row.counts.iter().zip(&max_counts) {
            let width = 100.0 * count as f64 / max_count as f64;
            let is_missing = count == 0 && at < rows.len();
            let class = if is_missing { " class=\"none\"" } else { "" };
            let count = grouped(count);
            let _ = write!(
                html,
                "<td><div style=\"width:{width:.1}%{colour}\"></div><td{class}>{count}"
            );
        }
    }
    html + "</table>"
}

/// The outline of many bars, of which the first is the longest.
fn profile(rows: &[Row<'_>]) -> String {
    let max_count = rows[0].total().max(1) as f64;
    let steps = rows.iter().step_by(rows.len().div_ceil(MAX_PROFILE_STEPS));
    let width = steps.len();
    let mut outline = String::new();
    for row in steps {
        let top = 100.0 * (1.0 - row.total() as f64 / max_count);
        let _ = write!(outline, "V{top:.1}h1");
    }
    format!(
        "<svg class=\"profile\" viewBox=\"0 0 {width} 100\" preserveAspectRatio=\"none\">\
         <path d=\"M0 100{outline}V100z\"/></svg>"
    )
}
