//! A gallery of a dataset or a view, as part of a notebook's page.

use std::fmt::Write;

use shardpack_reader_core::Dataset;
use shardpack_runtime::Result;

use super::figure::{Pick, Purpose, Style};
use super::text::{escape, grouped};

/// The first ones are shown, since a view is often sorted so that those matter most.
const MAX_SAMPLES: usize = 24;
/// A notebook keeps every output in its file.
const MAX_PIXELS: usize = 1_000_000;

/// HTML that shows the first samples under a title. It reads only those, whatever the dataset's
/// size, and its styles touch nothing outside it.
pub fn gallery_html(dataset: &Dataset, title: &str) -> Result<String> {
    let mut picks = Vec::new();
    for index in 0..dataset.len().min(MAX_SAMPLES) {
        picks.push(Pick {
            dataset,
            index,
            purpose: Purpose::View,
        });
    }
    let style = Style::of_picks(dataset, &picks)?;
    let mut html = format!(
        "<div class=\"shardpack\" style=\"--side:{}px\"><style>{}</style>\
         <p><code>{}</code></p><div class=\"grid\">",
        style.side,
        include_str!("figure.css"),
        escape(title)
    );
    for figure in style.draw(&picks, MAX_PIXELS)? {
        html += &figure.html;
    }
    html += "</div>";
    if dataset.len() > MAX_SAMPLES {
        let samples = grouped(dataset.len() as u64);
        let _ = write!(
            html,
            "<p>The first {MAX_SAMPLES} of {samples}. A slice shows others.</p>"
        );
    }
    Ok(html + "</div>")
}
