use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Write};

use clap::ValueHint;
use indicatif::HumanCount;
use shardpack_audit::{Contents, Severity, inspect, open_any, write_html};
use shardpack_runtime::printable;

use super::DatasetArgs;
use crate::console::{Console, Outcome};
use crate::text::{count, write_skipped, write_summary};

/// Summarise a dataset from its manifest and index alone
///
/// Shards that have no index are read through.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  shardpack inspect shards/
  shardpack inspect shards/ --split val --json
  shardpack inspect shards/ --html report.html")]
pub(crate) struct Args {
    #[command(flatten)]
    dataset: DatasetArgs,
    /// Also write one page with thumbnails, charts and findings
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    html: Option<OsString>,
}

pub(crate) fn run(args: Args, console: &mut Console) -> Outcome {
    let opened = open_any(&console.store(&args.dataset.dataset)?, &console.progress())?;
    opened
        .findings
        .iter()
        .for_each(|finding| _ = writeln!(io::stderr(), "{finding}"));
    console.data_at_fault = opened
        .findings
        .iter()
        .any(|finding| finding.severity == Severity::Error);
    let (catalog, inspection) = (
        &opened.catalog,
        inspect(&opened.catalog, args.dataset.split.as_deref())?,
    );
    if let Some(out) = &args.html {
        console.make_way_for(out);
    }
    let page = args
        .html
        .map(|out| write_html(&opened, &inspection, &out))
        .transpose()?;
    console.show(&inspection, |inspection, out| {
        page.iter()
            .try_for_each(|page| writeln!(out, "Wrote {page}."))?;
        let summary = &inspection.summary;
        let identity = summary
            .fingerprint
            .as_ref()
            .map_or("not indexed".into(), |hash| {
                format!("fingerprint {hash:.16}")
            });
        writeln!(
            out,
            "{}: {} shards, {identity}",
            catalog.store(),
            summary.format
        )?;
        write_summary(out, summary)?;
        for (split, contents) in &inspection.contents {
            writeln!(out, "{split}")?;
            write_contents(out, contents, &summary.classes)?;
        }
        inspection
            .generations
            .iter()
            .try_for_each(|run| write_skipped(out, &run.skipped_counts, &run.skipped))
    })
}

fn write_contents(out: &mut dyn Write, contents: &Contents, classes: &[String]) -> io::Result<()> {
    let tally = |counts: &BTreeMap<String, u64>| {
        let each = counts
            .iter()
            .map(|(name, &count)| format!("{} ({})", printable(name), HumanCount(count)));
        each.collect::<Vec<_>>().join(", ")
    };
    writeln!(out, "  fields   {}", tally(&contents.fields))?;
    if let (Some(widths), Some(heights)) = (contents.widths, contents.heights) {
        let span = |[least, most]: [u32; 2]| {
            if least == most {
                least.to_string()
            } else {
                format!("{least} to {most}")
            }
        };
        let formats = tally(&contents.image_formats);
        writeln!(
            out,
            "  images   {formats}; width {}, height {}",
            span(widths),
            span(heights)
        )?;
    }
    if contents.exif_rotated_samples > 0 {
        writeln!(
            out,
            "           {} turned or mirrored by EXIF",
            count(contents.exif_rotated_samples, "image")
        )?;
    }
    let counts = contents.class_counts.iter().copied().zip(classes);
    if let (Some(fewest), Some(most)) = (counts.clone().min(), counts.max()) {
        let named = |(count, class)| format!("{} ({})", HumanCount(count), printable(class));
        match fewest.0 == most.0 {
            true => writeln!(out, "  classes  {} each", count(most.0, "sample"))?,
            false => writeln!(
                out,
                "  classes  from {} to {} samples each",
                named(fewest),
                named(most)
            )?,
        }
        if contents.unlabelled_samples > 0 {
            writeln!(
                out,
                "           {} with no label",
                count(contents.unlabelled_samples, "sample")
            )?;
        }
    }
    Ok(())
}
