//! One page that shows what a dataset holds. It loads nothing and runs no script, and every text of the
//! dataset's reaches it through [`escape`].

mod boxes;
mod charts;
mod text;
mod thumbnails;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt::Write as _;
use std::io::Write as _;

use shardpack_reader_core::Catalog;
use shardpack_runtime::{Result, format_size};
use shardpack_storage::StoreExt;

use self::text::{escape, grouped};
use crate::out_file::OutFile;
use crate::{Finding, Inspection, Opened, content};

const FINDINGS_SHOWN: usize = 20;

/// Writes the page for the splits of an inspection to a path or URL, and returns its name. It reads the
/// indexes and no more than a thousand samples.
pub fn write_html(opened: &Opened, inspection: &Inspection, out: &OsStr) -> Result<String> {
    let (catalog, summary) = (&opened.catalog, &inspection.summary);
    let mut file = OutFile::at(catalog, out)?;
    let (findings, galleries) = std::thread::scope(|scope| {
        let findings = scope.spawn(|| findings(catalog, inspection));
        let galleries = thumbnails::galleries(catalog, inspection);
        (
            findings
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            galleries,
        )
    });
    // The page gets passed around, so it has only the last part of the location.
    let store = catalog.store();
    let location = store
        .local_path()
        .map_or_else(|| store.to_string(), |path| path.to_string_lossy().into());
    let title = escape(
        location
            .split('?')
            .next()
            .and_then(|path| path.rsplit('/').find(|part| !["", "."].contains(part)))
            .unwrap_or("/"),
    );
    let classes = match summary.classes.len() {
        0 => "no classes".into(),
        1 => "1 class".into(),
        count => format!("{} classes", grouped(count as u64)),
    };
    let mut page = format!(
        "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\"><meta name=\"viewport\" content=\"width=device-width\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n\
         <title>{title}</title><style>{}</style></head><body>\n<header><div><h1>{title}</h1><p>{} shards, {classes}, {}</p></div>\n\
         <table class=\"splits\"><tr><th>Split<th>Samples<th>Size<th>Shards<th>Fields",
        include_str!("page.css"),
        summary.format,
        summary
            .fingerprint
            .as_ref()
            .map_or("not indexed".into(), |hash| format!(
                "fingerprint {hash:.16}"
            )),
    );
    for ((name, split), contents) in summary.splits.iter().zip(inspection.contents.values()) {
        let fields = escape(
            &contents
                .fields
                .keys()
                .map(String::as_str)
                .collect::<Vec<_>>()
                .join(", "),
        );
        let _ = write!(
            page,
            "<tr><td>{}<td>{}<td>{}<td>{}<td>{fields}",
            escape(name),
            grouped(split.samples),
            format_size(split.bytes),
            split.shards
        );
    }
    page += "</table></header>\n";
    page += &charts::charts(inspection);
    page += &findings_section(&[opened.findings.clone(), findings?].concat());
    page += &galleries?;
    writeln!(file, "{page}</body></html>")?;
    file.finish()
}

fn findings(catalog: &Catalog, inspection: &Inspection) -> Result<Vec<Finding>> {
    let splits = catalog
        .manifest()
        .splits
        .iter()
        .filter(|(name, _)| inspection.contents.contains_key(*name));
    let segments = splits.flat_map(|(name, split)| {
        split
            .segments
            .iter()
            .map(move |segment| Ok((name.as_str(), segment, catalog.index(segment)?)))
    });
    let segments = segments.collect::<Result<Vec<_>>>()?;
    content::findings(
        &catalog.manifest().classes,
        &Vec::from_iter(
            segments
                .iter()
                .map(|(name, segment, index)| (*name, *segment, index)),
        ),
    )
}

fn findings_section(findings: &[Finding]) -> String {
    let mut by_code: BTreeMap<&str, Vec<&Finding>> = BTreeMap::new();
    findings
        .iter()
        .for_each(|finding| by_code.entry(finding.code).or_default().push(finding));
    let mut html = String::from("<section id=\"findings\"><h2>Findings</h2>");
    if findings.is_empty() {
        html += "<p class=\"note\">None: no duplicates, no leaks between splits, and no class is missing.</p>";
    }
    for (code, all) in by_code {
        let _ = write!(
            html,
            "<details{}><summary><b>{code}</b> {}</summary><ul>",
            if all.len() <= 3 { " open" } else { "" },
            grouped(all.len() as u64)
        );
        for finding in all.iter().take(FINDINGS_SHOWN) {
            let place = finding
                .key
                .as_ref()
                .or(finding.shard.as_ref())
                .map(|place| format!("<code>{}</code> ", escape(place)));
            let _ = write!(
                html,
                "<li>{}{}",
                place.unwrap_or_default(),
                escape(&finding.message)
            );
        }
        html += if all.len() > FINDINGS_SHOWN {
            "<li class=\"note\"><code>shardpack validate --json</code> lists the rest.</ul></details>"
        } else {
            "</ul></details>"
        };
    }
    html + "</section>\n"
}
