//! The charts of class balance, image sizes and formats, over all splits that are shown.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::text::{escape, grouped};
use crate::{Contents, Inspection};

/// With more classes than this, the chart is a profile of all and bars for the largest and the smallest.
const MAX_BARS: usize = 24;
const MAX_PROFILE_STEPS: usize = 1000;

pub(super) fn charts(inspection: &Inspection) -> String {
    fn total<K: Ord + Clone>(
        inspection: &Inspection,
        of: fn(&Contents) -> &BTreeMap<K, u64>,
    ) -> BTreeMap<K, u64> {
        let mut total = BTreeMap::new();
        inspection
            .contents
            .values()
            .flat_map(of)
            .for_each(|(key, count)| *total.entry(key.clone()).or_default() += count);
        total
    }
    let sizes = total(inspection, |contents| &contents.longer_sides)
        .into_iter()
        .map(|(side, count)| (format!("{} to {side} px", side / 2 + 1), count));
    let formats = total(inspection, |contents| &contents.image_formats);
    let sections = [
        ("Class balance", class_balance(inspection)),
        ("Longer side", bars(sizes.collect())),
        ("Formats", bars(formats.into_iter().collect())),
    ];
    let sections =
        sections.map(|(title, chart)| format!("<section><h2>{title}</h2>{chart}</section>"));
    format!("<div class=\"charts\">{}</div>\n", sections.concat())
}

fn class_balance(inspection: &Inspection) -> String {
    let count = |id: usize| {
        inspection
            .contents
            .values()
            .map(|contents| contents.class_counts[id])
            .sum()
    };
    let mut classes: Vec<(String, u64)> = inspection
        .summary
        .classes
        .iter()
        .enumerate()
        .map(|(id, name)| (name.clone(), count(id)))
        .collect();
    classes.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let mut html = String::new();
    if classes.len() > MAX_BARS {
        let (steps, most) = (
            Vec::from_iter(
                classes
                    .iter()
                    .step_by(classes.len().div_ceil(MAX_PROFILE_STEPS)),
            ),
            classes[0].1.max(1) as f64,
        );
        let outline: String = steps
            .iter()
            .map(|(_, count)| format!("V{:.1}h1", 100.0 * (1.0 - *count as f64 / most)))
            .collect();
        let _ = write!(
            html,
            "<svg class=\"profile\" viewBox=\"0 0 {} 100\" preserveAspectRatio=\"none\"><path d=\"M0 100{outline}V100z\"/></svg>\
             <p class=\"note\">All classes by size, and the largest and smallest:</p>",
            steps.len()
        );
        classes.drain(3..classes.len() - 3);
    }
    let unlabelled: u64 = inspection
        .contents
        .values()
        .map(|contents| contents.unlabelled_samples)
        .sum();
    classes.extend((unlabelled > 0).then(|| ("(no label)".into(), unlabelled)));
    html + &bars(classes)
}

fn bars(rows: Vec<(String, u64)>) -> String {
    let Some(most) = rows
        .iter()
        .map(|&(_, count)| count.max(1) as f64)
        .reduce(f64::max)
    else {
        return "<p class=\"note\">No images.</p>".into();
    };
    let row = |(name, count): &(String, u64)| {
        let (name, width) = (escape(name), 100.0 * *count as f64 / most);
        format!(
            "<tr><th title=\"{name}\">{name}<td><div style=\"width:{width:.1}%\"></div><td>{}",
            grouped(*count)
        )
    };
    format!(
        "<table class=\"bars\">{}</table>",
        rows.iter().map(row).collect::<String>()
    )
}
