//! The charts of class balance, image sizes, formats and objects, over all splits that are shown.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;

use super::text::{escape, grouped};
use crate::inspect::{Contents, Inspection};
use crate::object_counts::ObjectCounts;

/// With more classes than this, the chart is a profile of all and bars for the largest and the
/// smallest.
const MAX_BARS: usize = 24;
const BARS_AT_EACH_END: usize = 3;
const MAX_PROFILE_STEPS: usize = 1000;

struct Bar {
    name: String,
    count: u64,
}

pub(super) fn charts(inspection: &Inspection) -> String {
    let mut sizes = Vec::new();
    for (side, count) in sum_of_splits(inspection, |contents| &contents.longer_sides) {
        let name = format!("{} to {side} px", side / 2 + 1);
        sizes.push(Bar { name, count });
    }
    let mut formats = Vec::new();
    for (name, count) in sum_of_splits(inspection, |contents| &contents.image_formats) {
        formats.push(Bar { name, count });
    }
    let sections = [
        section("Class balance", &class_balance(inspection)),
        section("Longer side", &bar_chart(&sizes)),
        section("Formats", &bar_chart(&formats)),
    ];
    row(&sections) + &object_charts(inspection)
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
    let mut classes = Vec::new();
    for (label, class) in inspection.object_classes.iter().enumerate() {
        classes.push(bar(class, &|counts| counts.class_counts[label]));
    }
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
    row(&[
        section("Objects by class", &class_chart(classes, None)),
        section("Objects by size", &bar_chart(&sizes)),
        section("Samples counted", &bar_chart(&samples)),
    ])
}

fn row(sections: &[String]) -> String {
    format!("<div class=\"charts\">{}</div>\n", sections.concat())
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

fn class_balance(inspection: &Inspection) -> String {
    let mut bars = Vec::new();
    for (label, class) in inspection.summary.classes.iter().enumerate() {
        bars.push(Bar {
            name: class.clone(),
            count: inspection.class_samples(label),
        });
    }
    let unlabelled = Bar {
        name: "(no label)".into(),
        count: inspection.unlabelled_samples(),
    };
    class_chart(bars, Some(unlabelled).filter(|bar| bar.count > 0))
}

/// The classes by size, and then the `last` bar whatever its size.
fn class_chart(mut bars: Vec<Bar>, last: Option<Bar>) -> String {
    bars.sort_by_key(|bar| Reverse(bar.count));
    let mut html = String::new();
    if bars.len() > MAX_BARS {
        html += &profile(&bars);
        html += "<p class=\"note\">All classes by size, and the largest and smallest:</p>";
        bars.drain(BARS_AT_EACH_END..bars.len() - BARS_AT_EACH_END);
    }
    bars.extend(last);
    html + &bar_chart(&bars)
}

/// The outline of many bars, of which the first is the longest.
fn profile(bars: &[Bar]) -> String {
    let max_count = bars[0].count.max(1) as f64;
    let steps = bars.iter().step_by(bars.len().div_ceil(MAX_PROFILE_STEPS));
    let width = steps.len();
    let mut outline = String::new();
    for bar in steps {
        let top = 100.0 * (1.0 - bar.count as f64 / max_count);
        let _ = write!(outline, "V{top:.1}h1");
    }
    format!(
        "<svg class=\"profile\" viewBox=\"0 0 {width} 100\" preserveAspectRatio=\"none\">\
         <path d=\"M0 100{outline}V100z\"/></svg>"
    )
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
