//! The report of a pack or a conversion, for people.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::time::Duration;

use shardpack_packer::{Example, Part, Report};
use shardpack_runtime::{format_size, printable};
use shardpack_storage::Store;

use crate::text::{count, some_classes, write_skipped, write_summary};

pub(super) fn write_report(
    out: &mut dyn Write,
    report: &Report,
    destination: &Store,
    time: Duration,
) -> io::Result<()> {
    let (samples, present) = (
        count(report.packed.samples, "sample"),
        count(report.present_samples, "sample"),
    );
    if report.unchanged {
        writeln!(
            out,
            "Nothing to do: {destination} is up to date, with {present} already packed."
        )?;
    } else if report.plan_only {
        writeln!(
            out,
            "Planned {samples} for {destination}. No image was opened or checked."
        )?;
    } else if report.dry_run {
        writeln!(
            out,
            "Would pack {samples} into {destination}. No image was opened or checked."
        )?;
    } else {
        let seconds = time.as_secs_f64();
        let rate = format_size((report.packed.bytes as f64 / seconds) as u64);
        writeln!(
            out,
            "Packed {samples} into {destination} in {seconds:.1} s, {rate}/s."
        )?;
    }
    if report.present_samples > 0 && !report.unchanged {
        writeln!(out, "It had {present} of the source already.")?;
    }
    if report.resumed_shards > 0 {
        writeln!(
            out,
            "Resumed: kept {} from an earlier run.",
            count(report.resumed_shards as u64, "shard")
        )?;
    }
    write_summary(out, &report.summary)?;
    if !report.examples.is_empty() {
        writeln!(
            out,
            "Found {} (--layout {}), with samples such as:",
            printable(&report.description),
            report.layout
        )?;
    }
    for Example {
        split,
        key,
        classes,
        files,
        made_fields,
        ..
    } in &report.examples
    {
        let label = if classes.is_empty() {
            "no label".into()
        } else {
            some_classes(classes)
        };
        writeln!(
            out,
            "  {}",
            printable(format!(
                "{split} {key} ({label}): {}",
                [&files[..], made_fields].concat().join(" + ")
            ))
        )?;
    }
    write_skipped(out, &report.skipped_counts, &report.skipped)
}

pub(super) fn write_part(out: &mut dyn Write, report: &Report, part: Part) -> io::Result<()> {
    if report.unchanged {
        return writeln!(
            out,
            "Nothing to do: no plan is waiting, and the dataset is packed."
        );
    }
    let (shards, samples) = (
        count(report.packed.shards as u64, "shard"),
        count(report.packed.samples, "sample"),
    );
    writeln!(
        out,
        "Part {part} is ready: {shards} with {samples}, {} of them from an earlier run.",
        report.resumed_shards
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
    writeln!(
        out,
        "{verb} {} of {destination}:",
        count(report.repaired.len() as u64, "file")
    )?;
    report
        .repaired
        .iter()
        .try_for_each(|path| writeln!(out, "  {}", printable(path)))
}

pub(super) fn write_how_to_read(
    out: &mut dyn Write,
    report: &Report,
    destination: &OsStr,
) -> io::Result<()> {
    let splits = &report.packed.splits;
    let split = match splits.first() {
        Some(split)
            if report.summary.splits.len() > 1 && !splits.iter().any(|name| name == "train") =>
        {
            format!(", split=\"{split}\"")
        }
        _ => String::new(),
    };
    let location = python_string(destination);
    writeln!(
        out,
        "Read it in Python:\n  import shardpack as sp\n  ds = sp.open({location}{split})"
    )
}

/// A literal that Python reads as this path, and that is safe to print.
fn python_string(path: &OsStr) -> String {
    let mut literal = String::from('"');
    for chunk in path.as_encoded_bytes().utf8_chunks() {
        literal.extend(chunk.valid().chars().map(|c| match c {
            '"' | '\\' => format!("\\{c}"),
            _ if c.is_control() => format!("\\x{:02x}", u32::from(c)),
            _ => c.into(),
        }));
        literal.extend(
            chunk
                .invalid()
                .iter()
                .map(|byte| format!("\\udc{byte:02x}")),
        );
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
