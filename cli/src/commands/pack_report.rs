//! The report of a pack or a conversion, for people.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::time::Duration;

use shardpack_packer::{Changes, Example, Part, Report};
use shardpack_runtime::{format_size, printable};
use shardpack_storage::Store;

use crate::text::{count, some_classes, write_skipped, write_summary};

const KEYS_SHOWN: usize = 3;

pub(super) fn write_report(
    out: &mut dyn Write,
    report: &Report,
    destination: &Store,
    time: Duration,
) -> io::Result<()> {
    match report.changes.as_ref().filter(|_| !report.unchanged) {
        Some(changes) => write_changes(out, changes, destination, report.dry_run)?,
        None => writeln!(out, "{}", headline(report, destination, time))?,
    }
    if report.present_samples > 0 && !report.unchanged {
        let present = count(report.present_samples, "sample");
        writeln!(out, "It had {present} of the source already.")?;
    }
    if report.resumed_shards > 0 {
        let shards = count(report.resumed_shards as u64, "shard");
        writeln!(out, "Resumed: kept {shards} from an earlier run.")?;
    }
    write_summary(out, &report.summary)?;
    if !report.examples.is_empty() {
        let description = printable(&report.description);
        let layout = &report.layout;
        writeln!(
            out,
            "Found {description} (--layout {layout}), with samples such as:"
        )?;
    }
    for example in &report.examples {
        writeln!(out, "  {}", printable(describe(example)))?;
    }
    write_skipped(out, &report.skipped_counts, &report.skipped)
}

pub(super) fn write_changes(
    out: &mut dyn Write,
    changes: &Changes,
    dataset: &Store,
    dry_run: bool,
) -> io::Result<()> {
    let verb = if dry_run { "Would change" } else { "Changed" };
    let shards = count(changes.rewritten_shards as u64, "shard");
    writeln!(out, "{verb} {dataset}, rewriting {shards}.")?;
    let counts = [
        ("added", changes.added),
        ("removed", changes.removed),
        ("replaced", changes.replaced),
        ("moved", changes.moved),
        ("relabelled", changes.relabelled),
    ];
    for (kind, samples) in counts.into_iter().filter(|&(_, samples)| samples > 0) {
        let of_kind = changes
            .samples
            .iter()
            .filter(|sample| sample.change == kind);
        let keys = Vec::from_iter(
            of_kind
                .take(KEYS_SHOWN)
                .map(|sample| format!("{} {}", sample.split, sample.key)),
        );
        let more = if samples > keys.len() as u64 {
            ", …"
        } else {
            ""
        };
        writeln!(
            out,
            "  {} {kind}: {}{more}",
            count(samples, "sample"),
            printable(keys.join(", "))
        )?;
    }
    Ok(())
}

fn headline(report: &Report, destination: &Store, time: Duration) -> String {
    let samples = count(report.packed.samples, "sample");
    if report.unchanged {
        let present = count(report.present_samples, "sample");
        format!("Nothing to do: {destination} is up to date, with {present} already packed.")
    } else if report.plan_only {
        format!("Planned {samples} for {destination}. No image was opened or checked.")
    } else if report.dry_run {
        format!("Would pack {samples} into {destination}. No image was opened or checked.")
    } else {
        let seconds = time.as_secs_f64();
        let rate = format_size((report.packed.bytes as f64 / seconds) as u64);
        format!("Packed {samples} into {destination} in {seconds:.1} s, {rate}/s.")
    }
}

fn describe(example: &Example) -> String {
    let classes = if example.classes.is_empty() {
        "no label".into()
    } else {
        some_classes(&example.classes)
    };
    let parts = [&example.files[..], &example.made_fields].concat();
    let Example { split, key, .. } = example;
    format!("{split} {key} ({classes}): {}", parts.join(" + "))
}

pub(super) fn write_part(out: &mut dyn Write, report: &Report, part: Part) -> io::Result<()> {
    if report.unchanged {
        return writeln!(
            out,
            "Nothing to do: no plan is waiting, and the dataset is packed."
        );
    }
    let shards = count(report.packed.shards as u64, "shard");
    let samples = count(report.packed.samples, "sample");
    let resumed = report.resumed_shards;
    writeln!(
        out,
        "Part {part} is ready: {shards} with {samples}, {resumed} of them from an earlier run."
    )?;
    write_skipped(out, &report.skipped_counts, &report.skipped)
}

pub(super) fn write_repairs(
    out: &mut dyn Write,
    report: &Report,
    destination: &Store,
) -> io::Result<()> {
    if report.unchanged {
        return writeln!(
            out,
            "Nothing to repair: every file of {destination} has the hash that the manifest has."
        );
    }
    let verb = if report.dry_run {
        "Would rebuild"
    } else {
        "Rebuilt"
    };
    let files = count(report.repaired.len() as u64, "file");
    writeln!(out, "{verb} {files} of {destination}:")?;
    for path in &report.repaired {
        writeln!(out, "  {}", printable(path))?;
    }
    Ok(())
}

/// Says how to go on from a plan, or how to read the dataset.
pub(super) fn write_next_step(
    out: &mut dyn Write,
    report: &Report,
    destination: &OsStr,
) -> io::Result<()> {
    if report.dry_run {
        return Ok(());
    }
    if report.plan_only && !report.unchanged {
        return writeln!(
            out,
            "Run this again with --part I/N in place of --plan-only, for each I from 0,\n\
             and last with neither."
        );
    }
    let mut arguments = python_string(destination);
    let packed_splits = &report.packed.splits;
    let has_train = packed_splits.iter().any(|name| name == "train");
    if let Some(split) = packed_splits.first()
        && report.summary.splits.len() > 1
        && !has_train
    {
        arguments += &format!(", split=\"{split}\"");
    }
    writeln!(out, "Read it in Python:")?;
    writeln!(out, "  import shardpack as sp")?;
    writeln!(out, "  ds = sp.open({arguments})")
}

/// A literal that Python reads as this path, and that is safe to print.
fn python_string(path: &OsStr) -> String {
    let mut literal = String::from('"');
    for chunk in path.as_encoded_bytes().utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '"' | '\\' => literal.extend(['\\', c]),
                _ if c.is_control() => literal += &format!("\\x{:02x}", u32::from(c)),
                _ => literal.push(c),
            }
        }
        for byte in chunk.invalid() {
            literal += &format!("\\udc{byte:02x}");
        }
    }
    literal + "\""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_quoted_for_python() {
        let literal = python_string("C:\\\"犬\"\n".as_ref());
        assert_eq!(literal, r#""C:\\\"犬\"\x0a""#);
    }

    #[test]
    #[cfg(unix)]
    fn bytes_that_are_not_utf_8_become_surrogates() {
        use std::os::unix::ffi::OsStrExt;

        assert_eq!(
            python_string(OsStr::from_bytes(b"caf\xe9")),
            r#""caf\udce9""#
        );
    }
}
