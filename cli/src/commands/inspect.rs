use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, Write};

use clap::ValueHint;
use indicatif::HumanCount;
use shardpack_audit::{
    ClassFilter, Contents, Inspection, ObjectCounts, Severity, inspect, open_any, write_html,
};
use shardpack_runtime::{ErrorKind, format_size, printable, warning};
use shardpack_storage::Store;

use super::dataset_args::DatasetArgs;
use crate::console::{Console, Outcome};
use crate::text::{count, write_skipped, write_summary};

/// Of many classes of objects, so many of the commonest and of the rarest are named.
const CLASSES_AT_EACH_END: usize = 4;

/// Summarise a dataset from its manifest and index
///
/// Shards are read only to count the objects of COCO, VOC or YOLO, or if they have no index.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  shardpack inspect shards/
  shardpack inspect shards/ --split val --json
  shardpack inspect shards/ --html report.html
  shardpack inspect shards/ --html cats.html --class cat")]
pub(crate) struct Args {
    #[command(flatten)]
    dataset: DatasetArgs,
    /// Also write one page with thumbnails, charts and findings
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    html: Option<OsString>,
    /// Keep the page to this class of samples or objects, and show more of it; can be repeated
    #[arg(long = "class", value_name = "NAME", requires = "html")]
    classes: Vec<String>,
    /// Count the objects of every sample, and not only of a large split's first GiB
    #[arg(long)]
    all_objects: bool,
}

pub(crate) fn run(args: Args, console: &mut Console) -> Outcome {
    let store = console.store(&args.dataset.dataset)?;
    let opened = open_any(&store, &console.progress())?;
    for finding in &opened.findings {
        let _ = writeln!(io::stderr(), "{finding}");
        console.data_at_fault |= finding.severity == Severity::Error;
    }
    let filter = ClassFilter::new(&opened.catalog, &args.classes)?;
    // A rare class may have no object in the first GiB.
    let reads_all = args.all_objects || filter.reads_shards();
    let mut inspection = inspect(&opened.catalog, args.dataset.split.as_deref())?;
    let counted = inspection.count_objects(&opened.catalog, reads_all, &console.progress());
    match counted {
        // The rest of the summary needs no shard.
        Err(error) if error.kind() != ErrorKind::Interrupted => {
            warning::report(&format!("the objects were not counted: {error}"));
        }
        other => other?,
    }
    let mut page = None;
    if let Some(file) = &args.html {
        console.redirect_if_stdout(file);
        page = Some(write_html(&opened, &inspection, &filter, file)?);
    }
    console.show(&inspection, |inspection, out| {
        if let Some(page) = page {
            writeln!(out, "Wrote {page}.")?;
        }
        write_inspection(out, opened.catalog.store(), inspection)
    })
}

fn write_inspection(out: &mut dyn Write, store: &Store, inspection: &Inspection) -> io::Result<()> {
    let summary = &inspection.summary;
    let identity = match &summary.fingerprint {
        Some(hash) => format!("fingerprint {hash:.16}"),
        None => "not indexed".into(),
    };
    writeln!(out, "{store}: {} shards, {identity}", summary.format)?;
    write_summary(out, summary)?;
    for (split, contents) in &inspection.contents {
        writeln!(out, "{split}")?;
        writeln!(out, "  fields   {}", list_counts(&contents.fields))?;
        write_images(out, contents)?;
        if !inspection.has_only_objects() {
            write_classes(out, contents, &summary.classes)?;
        }
        if let Some(objects) = &contents.objects {
            write_objects(out, objects, &inspection.object_classes)?;
        }
    }
    for generation in &inspection.generations {
        write_skipped(out, &generation.skipped_counts, &generation.skipped)?;
    }
    Ok(())
}

fn write_images(out: &mut dyn Write, contents: &Contents) -> io::Result<()> {
    if let (Some(widths), Some(heights)) = (contents.widths, contents.heights) {
        let formats = list_counts(&contents.image_formats);
        let widths = format_range(widths);
        let heights = format_range(heights);
        writeln!(
            out,
            "  images   {formats}; width {widths}, height {heights}"
        )?;
    }
    if contents.exif_rotated_samples > 0 {
        let images = count(contents.exif_rotated_samples, "image");
        writeln!(out, "           {images} turned or mirrored by EXIF")?;
    }
    if contents.entry_point_bytes > 0 {
        let size = format_size(contents.entry_point_bytes);
        writeln!(out, "           {size} of entry points in the index")?;
    }
    Ok(())
}

fn write_classes(out: &mut dyn Write, contents: &Contents, classes: &[String]) -> io::Result<()> {
    let counts = contents.class_counts.iter().copied().zip(classes);
    let Some(((min, smallest), (max, largest))) = counts.clone().min().zip(counts.max()) else {
        return Ok(());
    };
    if min == max {
        writeln!(out, "  classes  {} each", count(max, "sample"))?;
    } else {
        let from = format!("{} ({})", HumanCount(min), printable(smallest));
        let to = format!("{} ({})", HumanCount(max), printable(largest));
        writeln!(out, "  classes  from {from} to {to} samples each")?;
    }
    if contents.unlabelled_samples > 0 {
        let samples = count(contents.unlabelled_samples, "sample");
        writeln!(out, "           {samples} with no label")?;
    }
    Ok(())
}

fn write_objects(
    out: &mut dyn Write,
    objects: &ObjectCounts,
    classes: &[String],
) -> io::Result<()> {
    let [total, small, medium, large] =
        [objects.total, objects.small, objects.medium, objects.large].map(HumanCount);
    let samples = count(objects.counted_samples, "sample");
    writeln!(
        out,
        "  objects  {total} in {samples}: {small} small, {medium} medium, {large} large"
    )?;

    let mut by_count = Vec::from_iter(objects.class_counts.iter().copied().zip(classes));
    by_count.sort_by_key(|&(count, _)| Reverse(count));
    let mut items = Vec::new();
    for (count, name) in by_count {
        items.push(format!("{} ({})", printable(name), HumanCount(count)));
    }
    if items.len() > 2 * CLASSES_AT_EACH_END + 1 {
        let middle = CLASSES_AT_EACH_END..items.len() - CLASSES_AT_EACH_END;
        let more = format!("{} more", middle.len());
        items.splice(middle, [more]);
    }
    writeln!(out, "           {}", items.join(", "))?;

    let is_complete = objects.total > 0 && objects.unread_samples == 0;
    let missing = objects.class_counts.iter().filter(|&&count| count == 0);
    match missing.count() {
        1 if is_complete => writeln!(out, "           1 class is missing")?,
        missing @ 2.. if is_complete => writeln!(out, "           {missing} classes are missing")?,
        _ => {}
    }

    let notes = [
        (objects.empty_samples, "with no object"),
        (
            objects.unreadable_samples,
            "that cannot be read; `validate` says why",
        ),
        (objects.unread_samples, "not read; --all-objects reads them"),
    ];
    for (samples, note) in notes {
        if samples > 0 {
            writeln!(out, "           {} {note}", count(samples, "sample"))?;
        }
    }
    Ok(())
}

/// Such as `jpg (1,200), png (3)`.
fn list_counts(counts: &BTreeMap<String, u64>) -> String {
    let mut items = Vec::new();
    for (name, &count) in counts {
        items.push(format!("{} ({})", printable(name), HumanCount(count)));
    }
    items.join(", ")
}

fn format_range([min, max]: [u32; 2]) -> String {
    if min == max {
        min.to_string()
    } else {
        format!("{min} to {max}")
    }
}
