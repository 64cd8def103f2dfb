use std::collections::BTreeMap;
use std::io::{self, Write};

use indicatif::HumanCount;
use shardpack_audit::{Contents, inspect};
use shardpack_storage::printable;

use super::DatasetArgs;
use crate::console::{Console, Outcome};
use crate::text::{count, write_skipped, write_summary};

/// Summarise a dataset from its manifest and index alone
#[derive(clap::Args)]
#[command(after_help = "Examples:
  shardpack inspect shards/
  shardpack inspect shards/ --split val --json")]
pub(crate) struct Args {
    #[command(flatten)]
    dataset: DatasetArgs,
}

pub(crate) fn run(args: Args, console: &mut Console) -> Outcome {
    let catalog = args.dataset.catalog(console)?;
    console.show(&inspect(&catalog, args.dataset.split.as_deref())?, |inspection, out| {
        let summary = &inspection.summary;
        let fingerprint = summary.fingerprint.as_deref().unwrap_or_default();
        writeln!(out, "{}: {} shards, fingerprint {fingerprint:.16}", catalog.store(), summary.format)?;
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
        let each = counts.iter().map(|(name, &count)| format!("{} ({})", printable(name), HumanCount(count)));
        each.collect::<Vec<_>>().join(", ")
    };
    writeln!(out, "  fields   {}", tally(&contents.fields))?;
    if let (Some([narrowest, widest]), Some([lowest, highest])) = (contents.widths, contents.heights) {
        let formats = tally(&contents.image_formats);
        writeln!(out, "  images   {formats}; width {narrowest} to {widest}, height {lowest} to {highest}")?;
    }
    if contents.exif_rotated > 0 {
        writeln!(out, "           {} turned or mirrored by EXIF", count(contents.exif_rotated, "image"))?;
    }
    let counts = contents.class_counts.iter().copied().zip(classes);
    if let (Some(fewest), Some(most)) = (counts.clone().min(), counts.max()) {
        let [fewest, most] =
            [fewest, most].map(|(count, class)| format!("{} ({})", HumanCount(count), printable(class)));
        writeln!(out, "  classes  from {fewest} to {most} samples each")?;
        if contents.unlabelled > 0 {
            writeln!(out, "           {} with no label", count(contents.unlabelled, "sample"))?;
        }
    }
    Ok(())
}
