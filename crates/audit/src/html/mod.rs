//! One page that shows what a dataset holds. It loads nothing and runs no script, and every text of
//! the dataset's reaches it through [`escape`].

mod balance;
mod caption;
mod charts;
mod colours;
mod figure;
mod findings;
mod galleries;
mod notebook;
mod overlay;
mod text;
mod thumbnail;

use std::ffi::OsStr;
use std::fmt::Write as _;
use std::io::Write as _;

use shardpack_reader_core::Catalog;
use shardpack_runtime::{Pool, Result, Task, format_size};
use shardpack_storage::{Store, StoreExt};

use self::figure::{Datasets, Style};
pub use self::notebook::gallery_html;
use self::text::{escape, grouped};
use crate::class_filter::ClassFilter;
use crate::content::{self, IndexedSegment};
use crate::finding::Finding;
use crate::inspect::Inspection;
use crate::open::OpenedDataset;
use crate::out_file::OutFile;

/// Writes the page for the splits of an inspection to a path or URL, and returns its name. It reads
/// the indexes and about a thousand samples at most.
pub fn write_html(
    opened: &OpenedDataset,
    inspection: &Inspection,
    filter: &ClassFilter,
    out: &OsStr,
) -> Result<String> {
    let catalog = &opened.catalog;
    let mut file = OutFile::at(catalog, out)?;
    let mut datasets = Datasets::new();
    for split in inspection.contents.keys() {
        datasets.insert(split, catalog.dataset(Some(split))?);
    }
    let style = Style::of_page(inspection);
    let checking = start_content_check(catalog, inspection);
    let galleries = galleries::section(&datasets, inspection, filter, &style);
    let mut findings = opened.findings.clone();
    findings.extend(checking.wait()?);

    let title = escape(&short_name(catalog.store()));
    let mut page = head(&title);
    page += &header(&title, inspection);
    page += &filter_note(filter);
    page += &findings::section(findings, &datasets, inspection, filter, &style)?;
    page += &charts::charts(inspection, filter);
    page += &galleries?;
    writeln!(file, "{page}</body></html>")?;
    file.finish()
}

fn filter_note(filter: &ClassFilter) -> String {
    if filter.names().is_empty() {
        return String::new();
    }
    let names = Vec::from_iter(filter.names().iter().map(|name| escape(name)));
    format!(
        "<p class=\"note\">Findings about samples, balance and pictures are only of the classes \
         {}. Sizes and formats are of all samples.</p>\n",
        names.join(", ")
    )
}

fn start_content_check(catalog: &Catalog, inspection: &Inspection) -> Task<Vec<Finding>> {
    let catalog = catalog.clone();
    let splits: Vec<String> = inspection.contents.keys().cloned().collect();
    Pool::new(1).spawn(move || check_content(&catalog, &splits))
}

fn check_content(catalog: &Catalog, splits: &[String]) -> Result<Vec<Finding>> {
    let manifest = catalog.manifest();
    let mut segments = Vec::new();
    let mut indexes = Vec::new();
    for (name, split) in &manifest.splits {
        if splits.contains(name) {
            for segment in &split.segments {
                segments.push((name, segment));
                indexes.push(catalog.index(segment)?);
            }
        }
    }
    let mut indexed = Vec::new();
    for ((split, segment), index) in segments.into_iter().zip(&indexes) {
        indexed.push(IndexedSegment {
            split,
            segment,
            index,
        });
    }
    content::findings(&manifest.classes, &indexed)
}

/// The page gets passed around, so it has only the last part of the location.
fn short_name(store: &Store) -> String {
    let location = match store.local_path() {
        Some(path) => path.to_string_lossy().into_owned(),
        None => store.to_string(),
    };
    let path = location.split('?').next().unwrap_or_default();
    let last_part = path.rsplit('/').find(|part| !["", "."].contains(part));
    last_part.unwrap_or("/").into()
}

fn head(title: &str) -> String {
    let style = concat!(include_str!("page.css"), include_str!("figure.css"));
    format!(
        "<!doctype html>\n\
         <html lang=\"en\"><head><meta charset=\"utf-8\">\
         <meta name=\"viewport\" content=\"width=device-width\">\n\
         <meta http-equiv=\"Content-Security-Policy\" \
         content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n\
         <title>{title}</title><style>{style}</style></head><body class=\"shardpack\">\n"
    )
}

/// The title, and the table of splits.
fn header(title: &str, inspection: &Inspection) -> String {
    let summary = &inspection.summary;
    let format = summary.format;
    let classes = match summary.classes.len().max(inspection.object_classes.len()) {
        0 => "no classes".into(),
        1 => "1 class".into(),
        count => format!("{} classes", grouped(count as u64)),
    };
    let identity = match &summary.fingerprint {
        Some(hash) => format!("fingerprint {hash:.16}"),
        None => "not indexed".into(),
    };
    let mut html = format!(
        "<header><div><h1>{title}</h1><p>{format} shards, {classes}, {identity}</p></div>\n\
         <table class=\"splits\"><tr><th>Split<th>Samples<th>Size<th>Shards<th>Fields"
    );
    for ((name, split), contents) in summary.splits.iter().zip(inspection.contents.values()) {
        let fields: Vec<&str> = contents.fields.keys().map(String::as_str).collect();
        let _ = write!(
            html,
            "<tr><td>{}<td>{}<td>{}<td>{}<td>{}",
            escape(name),
            grouped(split.samples),
            format_size(split.bytes),
            split.shards,
            escape(&fields.join(", "))
        );
    }
    html + "</table></header>\n"
}
