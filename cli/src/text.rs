//! Pieces of text that several commands print.

use std::collections::BTreeMap;
use std::io::{self, Write};

use indicatif::HumanCount;
use shardpack_packer::{Skipped, Summary};
use shardpack_storage::{format_size, printable};

const SKIPS_SHOWN: usize = 5;
const CLASSES_SHOWN: usize = 10;

/// Such as `1 shard` or `1,200 samples`.
pub(crate) fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}

/// A line for each split, and one for the classes.
pub(crate) fn write_summary(out: &mut dyn Write, summary: &Summary) -> io::Result<()> {
    let width = summary.splits.keys().map(String::len).fold("classes".len(), usize::max);
    for (name, split) in &summary.splits {
        let (samples, shards) = (count(split.samples, "sample"), count(split.shards as u64, "shard"));
        writeln!(
            out,
            "  {name:width$}  {samples}, {} in {shards}: {}",
            format_size(split.bytes),
            printable(&split.pattern)
        )?;
    }
    let first: Vec<String> = summary.classes.iter().take(CLASSES_SHOWN).map(printable).collect();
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
        for skip in skipped.iter().filter(|skip| skip.code == *code).take(SKIPS_SHOWN) {
            writeln!(out, "  {}: {}", printable(&skip.path), printable(&skip.reason))?;
        }
        if let more @ 1.. = total.saturating_sub(SKIPS_SHOWN as u64) {
            writeln!(out, "  and {} more; --json lists them", HumanCount(more))?;
        }
    }
    Ok(())
}
