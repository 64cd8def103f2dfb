//! Pieces of text that several commands print.

use std::collections::BTreeMap;
use std::io::{self, Write};

use indicatif::HumanCount;
use shardpack_packer::{Skipped, Summary};
use shardpack_runtime::{format_size, printable};

const MAX_SKIPS_SHOWN: usize = 5;
const MAX_CLASSES_SHOWN: usize = 10;

/// Such as `1 shard` or `1,200 samples`.
pub(crate) fn count(number: u64, noun: &str) -> String {
    let plural = if number == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", HumanCount(number))
}

/// The first few of a sample's classes, and how many more it has.
pub(crate) fn some_classes(names: &[String]) -> String {
    let (first, rest) = names.split_at(names.len().min(MAX_CLASSES_SHOWN));
    match rest.len() {
        0 => first.join(", "),
        more => format!("{} and {} more", first.join(", "), HumanCount(more as u64)),
    }
}

/// A line for each split, and one for the classes.
pub(crate) fn write_summary(out: &mut dyn Write, summary: &Summary) -> io::Result<()> {
    let name_widths = summary.splits.keys().map(String::len);
    let width = name_widths.fold("classes".len(), usize::max);
    for (name, split) in &summary.splits {
        let samples = count(split.samples, "sample");
        let size = format_size(split.bytes);
        let shards = count(split.shards as u64, "shard");
        let pattern = printable(&split.pattern);
        writeln!(
            out,
            "  {name:width$}  {samples}, {size} in {shards}: {pattern}"
        )?;
    }
    let classes = count_and_list(&summary.classes);
    writeln!(out, "  {:width$}  {classes}", "classes")
}

/// Such as `2: cat, dog`.
fn count_and_list(classes: &[String]) -> String {
    if classes.is_empty() {
        return "none".into();
    }
    let mut shown = Vec::from_iter(classes.iter().take(MAX_CLASSES_SHOWN).map(printable));
    if classes.len() > MAX_CLASSES_SHOWN {
        shown.push("…".into());
    }
    format!("{}: {}", HumanCount(classes.len() as u64), shown.join(", "))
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
        for skip in listed.clone().take(MAX_SKIPS_SHOWN) {
            let path = printable(&skip.path);
            writeln!(out, "  {path}: {}", printable(&skip.reason))?;
        }
        let more = total.saturating_sub(MAX_SKIPS_SHOWN as u64);
        if more > 0 {
            let listed = listed.count() as u64;
            let which = if listed == total {
                "them".into()
            } else {
                HumanCount(listed).to_string()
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
