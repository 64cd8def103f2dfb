//! The findings: first the pairs of equal images, side by side, and then the rest as lists.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use shardpack_runtime::Result;

use super::figure::{Datasets, Pick, Purpose, Style};
use super::text::{escape, grouped};
use crate::class_filter::ClassFilter;
use crate::content::check_object_classes;
use crate::finding::Finding;
use crate::inspect::Inspection;

/// The codes of pairs, the gravest first, and what they mean.
const PAIRS: [(&str, &str); 3] = [
    ("label-conflict", "one image with two labels"),
    ("split-leak", "one image in two splits"),
    ("duplicate", "one image twice in a split"),
];
const MAX_PAIRS_SHOWN: usize = 12;
const MAX_PIXELS_PER_CODE: usize = 250_000;
const MAX_FINDINGS_SHOWN: usize = 20;
/// A longer list starts out collapsed.
const MAX_FINDINGS_EXPANDED: usize = 3;

pub(super) fn section(
    mut findings: Vec<Finding>,
    datasets: &Datasets<'_>,
    inspection: &Inspection,
    filter: &ClassFilter,
    style: &Style,
) -> Result<String> {
    let are_classes_checked = add_missing_object_classes(inspection, &mut findings);
    if !filter.names().is_empty() {
        findings = of_chosen_classes(findings, datasets, filter)?;
    }
    let mut html = String::from("<section id=\"findings\"><h2>Findings</h2>");
    if findings.is_empty() {
        let mut objects = inspection.contents.values().flat_map(|it| &it.objects);
        let classes = if !are_classes_checked {
            ". Not all objects were counted, so a class may be missing."
        } else if objects.any(|counts| counts.total == 0) {
            "."
        } else {
            ", and no class is missing."
        };
        let _ = write!(
            html,
            "<p class=\"note\">None: no duplicates, no leaks between splits{classes}</p>"
        );
    }
    for (split, contents) in &inspection.contents {
        // That is no finding, since a test set has none, but it may as well be a mistake.
        if contents
            .objects
            .as_ref()
            .is_some_and(|it| it.total + it.unread_samples == 0)
        {
            let _ = write!(
                html,
                "<p class=\"note\">{} has no objects at all.</p>",
                escape(split)
            );
        }
    }
    let mut by_code: BTreeMap<&str, Vec<&Finding>> = BTreeMap::new();
    for finding in &findings {
        by_code.entry(finding.code).or_default().push(finding);
    }
    for (code, meaning) in PAIRS {
        if let Some(findings) = by_code.remove(code) {
            html += &summary(code, &findings, true, meaning);
            html += &pictures(&findings, datasets, &style.roomy())?;
            html += "</details>";
        }
    }
    for (code, findings) in by_code {
        let is_expanded = findings.len() <= MAX_FINDINGS_EXPANDED;
        html += &summary(code, &findings, is_expanded, "");
        html += &list(&findings);
        html += "</details>";
    }
    Ok(html + "</section>\n")
}

/// Returns whether that could be told for every split.
fn add_missing_object_classes(inspection: &Inspection, findings: &mut Vec<Finding>) -> bool {
    let classes = &inspection.summary.classes;
    let mut generations = inspection.generations.iter();
    let is_annotated = generations.any(|generation| generation.objects.is_some());
    let mut are_all_checked = true;
    for (split, contents) in &inspection.contents {
        let Some(objects) = &contents.objects else {
            are_all_checked &= !is_annotated;
            continue;
        };
        let mut present = BTreeSet::new();
        for (label, &count) in (0..).zip(&objects.class_counts) {
            if count > 0 {
                present.insert(label);
            }
        }
        if objects.unread_samples + objects.unreadable_samples == 0 {
            check_object_classes(
                split,
                classes,
                &inspection.object_classes,
                &present,
                findings,
            );
        } else {
            are_all_checked &= present.len() == objects.class_counts.len();
        }
    }
    are_all_checked
}

/// The split and key of each sample that a finding names, with the original before its copy.
fn samples_of(finding: &Finding) -> Vec<(&str, &str)> {
    let mut samples = Vec::new();
    if let Some(other) = &finding.other {
        samples.push((other.split.as_str(), other.key.as_str()));
    }
    samples.extend(finding.split.as_deref().zip(finding.key.as_deref()));
    samples
}

/// Leaves out the findings whose samples all have other classes.
fn of_chosen_classes(
    findings: Vec<Finding>,
    datasets: &Datasets<'_>,
    filter: &ClassFilter,
) -> Result<Vec<Finding>> {
    let mut chosen = BTreeSet::new();
    for (&split, dataset) in datasets {
        let mut named = BTreeSet::new();
        for (its_split, key) in findings.iter().flat_map(samples_of) {
            if its_split == split {
                named.extend(dataset.find(key)?);
            }
        }
        let kept = filter.apply(&dataset.select(&Vec::from_iter(named))?, &())?;
        for index in 0..kept.len() {
            chosen.insert((split.to_owned(), kept.key(index)?));
        }
    }
    let is_chosen = |&(split, key): &(&str, &str)| chosen.contains(&(split.into(), key.into()));
    let mut kept = Vec::new();
    for finding in findings {
        let samples = samples_of(&finding);
        if samples.is_empty() || samples.iter().any(is_chosen) {
            kept.push(finding);
        }
    }
    Ok(kept)
}

fn total(findings: &[&Finding]) -> u64 {
    findings.iter().map(|finding| finding.count).sum()
}

fn summary(code: &str, findings: &[&Finding], is_expanded: bool, meaning: &str) -> String {
    let open = if is_expanded { " open" } else { "" };
    let count = grouped(total(findings));
    format!(
        "<details{open}><summary><b>{code}</b> {count} \
         <span class=\"note\">{meaning}</span></summary>"
    )
}

fn pictures(findings: &[&Finding], datasets: &Datasets<'_>, style: &Style) -> Result<String> {
    let mut picks = Vec::new();
    for finding in findings.iter().take(MAX_PAIRS_SHOWN) {
        let mut pair = Vec::new();
        for (split, key) in samples_of(finding) {
            let dataset = &datasets[split];
            let purpose = Purpose::Pair;
            let index = dataset.find(key)?;
            pair.extend(index.map(|index| Pick {
                dataset,
                index,
                purpose,
            }));
        }
        if pair.len() == 2 {
            picks.extend(pair);
        }
    }
    let mut html = format!("<div class=\"pairs\" style=\"--side:{}px\">", style.side);
    for pair in style.draw(&picks, MAX_PIXELS_PER_CODE)?.chunks(2) {
        let [original, copy] = [&pair[0].html, &pair[1].html];
        let _ = write!(html, "<div class=\"grid pair\">{original}{copy}</div>");
    }
    Ok(html + "</div>" + &rest_note(findings, picks.len() / 2))
}

fn list(findings: &[&Finding]) -> String {
    let mut html = String::from("<ul>");
    let shown = &findings[..findings.len().min(MAX_FINDINGS_SHOWN)];
    for finding in shown {
        html += "<li>";
        if let Some(place) = finding.key.as_ref().or(finding.shard.as_ref()) {
            let _ = write!(html, "<code>{}</code> ", escape(place));
        }
        html += &escape(&finding.message);
    }
    html + "</ul>" + &rest_note(findings, shown.len())
}

fn rest_note(findings: &[&Finding], shown: usize) -> String {
    if findings.len() <= shown {
        return String::new();
    }
    "<p class=\"note\"><code>shardpack validate --json</code> lists more.</p>".into()
}
