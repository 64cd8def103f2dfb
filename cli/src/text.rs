//! Pieces of text that several commands print.

use std::collections::BTreeMap;
use std::io::{self, Write};

use indicatif::HumanCount;
use shardpack_packer::{Skipped, Summary};
use shardpack_runtime::{format_size, printable};

const SKIPS_SHOWN: usize = 5;
const CLASSES_SHOWN: usize = 10;

/// Such as `1 shard` or `1,200 samples`.
pub(crate) fn count(number: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        HumanCount(number),
        if number == 1 { "" } else { "s" }
    )
}

/// The first few of a sample's classes, and how many more it has.
pub(crate) fn some_classes(names: &[String]) -> String {
    let (first, rest) = names.split_at(names.len().min(CLASSES_SHOWN));
    match rest.len() {
        0 => first.join(", "),
        more => format!("{} and {} more", first.join(", "), HumanCount(more as u64)),
    }
}

/// A line for each split, and one for the classes.
pub(crate) fn write_summary(out: &mut dyn Write, summary: &Summary) -> io::Result<()> {
    let width = summary
        .splits
        .keys()
        .map(String::len)
        .fold("classes".len(), usize::max);
    for (name, split) in &summary.splits {
        let (samples, shards) = (
            count(split.samples, "sample"),
            count(split.shards as u64, "shard"),
        );
        writeln!(
            out,
            "  {name:width$}  {samples}, {} in {shards}: {}",
            format_size(split.bytes),
            printable(&split.pattern)
        )?;
    }
    let first: Vec<String> = summary
        .classes
        .iter()
        .take(CLASSES_SHOWN)
        .map(printable)
        .collect();
    let classes = match summary.classes.len() {
        0 => "none".into(),
        all => format!(
            "{}: {}{}",
            HumanCount(all as u64),
            first.join(", "),
            if all > first.len() { ", …" } else { "" }
        ),
    };
    writeln!(out, "  {:width$}  {classes}", "classes")
}

/// How many files were skipped for each kind of reason, with the first few of each.
pub(crate) fn write_skipped(
    out: &mut dyn Write,
    counts: &BTreeMap<String, u64>,
    skipped: &[Skipped],
) -> io::Result<()> {
    for (code, &total) in counts {
        writeln!(out, "Skipped {} ({}):", HumanCount(total), printable(code))?;
        let listed = skipped.iter().filter(|skip| skip.code == *code);
        for skip in listed.clone().take(SKIPS_SHOWN) {
            writeln!(
                out,
                "  {}: {}",
                printable(&skip.path),
                printable(&skip.reason)
            )?;
        }
        if let more @ 1.. = total.saturating_sub(SKIPS_SHOWN as u64) {
            let which = match listed.count() as u64 {
                all if all == total => "them".into(),
                some => HumanCount(some).to_string(),
            };
            writeln!(out, "  and {} more; --json lists {which}", HumanCount(more))?;
        }
    }
    Ok(())
}
