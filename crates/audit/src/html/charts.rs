//! The charts: class balance by split, and sizes and formats over all splits that are shown.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::balance;
use super::text::{escape, grouped};
use crate::class_filter::ClassFilter;
use crate::inspect::{Contents, Inspection};
use crate::object_counts::ObjectCounts;

struct Bar {
    name: String,
    count: u64,
}

pub(super) fn charts(inspection: &Inspection, filter: &ClassFilter) -> String {
    let mut sizes = Vec::new();
    for (side, count) in sum_of_splits(inspection, |contents| &contents.longer_sides) {
        let name = format!("{} to {side} px", side / 2 + 1);
        sizes.push(Bar { name, count });
    }
    let mut formats = Vec::new();
    for (name, count) in sum_of_splits(inspection, |contents| &contents.image_formats) {
        formats.push(Bar { name, count });
    }
    let mut sections = Vec::new();
    if let Some(table) = balance::of_labels(inspection, filter) {
        sections.push(section("Class balance", &table));
    }
    if let Some(table) = balance::of_objects(inspection, filter) {
        sections.push(section("Objects by class", &table));
    }
    let mut others = object_charts(inspection);
    others += &section("Longer side", &bar_chart(&sizes));
    others += &section("Formats", &bar_chart(&formats));
    let balance = sections.concat();
    format!("<div class=\"charts\"><div>{balance}</div><div>{others}</div></div>\n")
}

fn object_charts(inspection: &Inspection) -> String {
    let splits = Vec::from_iter(inspection.contents.values().flat_map(|it| &it.objects));
    if splits.is_empty() {
        return String::new();
    }
    let bar = |name: &str, count_of: &dyn Fn(&ObjectCounts) -> u64| Bar {
        name: name.into(),
        count: splits.iter().map(|&counts| count_of(counts)).sum(),
    };
    let sizes = [
        bar("small", &|counts| counts.small),
        bar("medium", &|counts| counts.medium),
        bar("large", &|counts| counts.large),
    ];
    let mut samples = vec![
        bar("with objects", &|it| it.counted_samples - it.empty_samples),
        bar("without", &|counts| counts.empty_samples),
        bar("unreadable", &|counts| counts.unreadable_samples),
        bar("not read", &|counts| counts.unread_samples),
    ];
    samples.retain(|bar| bar.count > 0);
    section("Objects by size", &bar_chart(&sizes))
        + &section("Samples counted", &bar_chart(&samples))
}

fn section(title: &str, chart: &str) -> String {
    format!("<section><h2>{title}</h2>{chart}</section>")
}

fn sum_of_splits<K: Ord + Clone>(
    inspection: &Inspection,
    counts_of: fn(&Contents) -> &BTreeMap<K, u64>,
) -> BTreeMap<K, u64> {
    let mut totals = BTreeMap::new();
    for (key, count) in inspection.contents.values().flat_map(counts_of) {
        *totals.entry(key.clone()).or_default() += count;
    }
    totals
}

fn bar_chart(bars: &[Bar]) -> String {
    let Some(max_count) = bars.iter().map(|bar| bar.count.max(1)).max() else {
        return "<p class=\"note\">No images.</p>".into();
    };
    let mut html = String::from("<table class=\"bars\">");
    for bar in bars {
        let name = escape(&bar.name);
        let width = 100.0 * bar.count as f64 / max_count as f64;
        let count = grouped(bar.count);
        let _ = write!(
            html,
            "<tr><th title=\"{name}\">{name}<td><div style=\"width:{width:.1}%\"></div><td>{count}"
        );
    }
    html + "</table>"
}
