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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn skipped_text(total: u64, listed: usize) -> String {
        let counts = BTreeMap::from([("hidden".into(), total)]);
        let skip = json!({"path": ".a", "code": "hidden", "reason": "it is hidden"});
        let skipped = vec![serde_json::from_value(skip).unwrap(); listed];
        let mut out = Vec::new();
        write_skipped(&mut out, &counts, &skipped).unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn a_count_agrees_with_its_noun() {
        let shown = [0, 1, 1200].map(|number| count(number, "shard"));
        assert_eq!(shown, ["0 shards", "1 shard", "1,200 shards"]);
    }

    #[test]
    fn a_long_list_of_classes_is_cut() {
        let names: Vec<_> = (0..12).map(|number| number.to_string()).collect();
        assert_eq!(some_classes(&names[..2]), "0, 1");
        assert_eq!(
            some_classes(&names),
            "0, 1, 2, 3, 4, 5, 6, 7, 8, 9 and 2 more"
        );
    }

    #[test]
    fn the_list_of_skipped_files_says_how_many_the_json_has() {
        assert_eq!(
            skipped_text(1, 1),
            "Skipped 1 (hidden):\n  .a: it is hidden\n"
        );
        assert_eq!(skipped_text(5, 5).lines().count(), 6);
        assert!(skipped_text(7, 7).ends_with("\n  and 2 more; --json lists them\n"));
        assert!(skipped_text(2000, 9).ends_with("\n  and 1,995 more; --json lists 9\n"));
    }
}
