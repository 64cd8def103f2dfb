//! The table of samples, column by column from the index, and as CSV.

use std::ops::Range;

use shardpack_format::image_field;
use shardpack_reader_core::{Dataset, DatasetExt};
use shardpack_runtime::{Error, ErrorExt, Result, interrupt, printable};

use crate::out_file::OutFile;

const BATCH_ROWS: usize = 65_536;

pub(super) enum Column {
    Text(Vec<Option<String>>),
    Numbers(Vec<Option<i64>>),
    Lists(Vec<Vec<i64>>),
}

/// A run of rows, as named columns.
pub(super) type Batch = Vec<(&'static str, Column)>;

/// The rows of all the datasets in runs. Even where there are none there is one run, which has the columns.
pub(super) fn batches(datasets: &[Dataset]) -> impl Iterator<Item = Result<Batch>> {
    datasets.iter().flat_map(|dataset| {
        (0..dataset.len().max(1))
            .step_by(BATCH_ROWS)
            .map(move |first| batch(dataset, first..dataset.len().min(first + BATCH_ROWS)))
    })
}

fn batch(dataset: &Dataset, indices: Range<usize>) -> Result<Batch> {
    interrupt::check()?;
    let mut texts: [Vec<Option<String>>; 6] = Default::default();
    let (mut numbers, mut lists): ([Vec<Option<i64>>; 6], _) = (Default::default(), Vec::new());
    for index in indices {
        let (segment, within, shard) = dataset.entry(index)?;
        let (labels, image, extent, fields) = (
            segment.labels(within)?,
            segment.image(within)?,
            segment.row(within)?.range(),
            segment.fields(within)?,
        );
        let (class, has_image) = (
            labels
                .first()
                .and_then(|&label| dataset.classes().get(label as usize)),
            !image.format().is_empty(),
        );
        let source = segment.sources(within)?.into_iter().next().map(|source| {
            String::from_utf8(source.path).unwrap_or_else(|error| printable(error.as_bytes()))
        });
        let row = [
            Some(segment.key(within)?),
            Some(dataset.split().into()),
            class.cloned(),
            has_image.then(|| image.format().into()),
            source,
            Some(shard.path.clone()),
        ];
        texts
            .iter_mut()
            .zip(row)
            .for_each(|(column, cell)| column.push(cell));
        let image_bytes =
            image_field(fields.iter().map(|(name, _)| name.as_str())).map(|at| fields[at].1);
        let narrow = [
            labels.first().copied(),
            has_image.then_some(image.size().0),
            has_image.then_some(image.size().1),
            image_bytes,
        ]
        .map(|cell| cell.map(i64::from));
        let row = narrow
            .into_iter()
            .chain([extent.start, extent.end - extent.start].map(|cell| cell.try_into().ok()));
        numbers
            .iter_mut()
            .zip(row)
            .for_each(|(column, cell)| column.push(cell));
        lists.push(labels.into_iter().map(i64::from).collect());
    }
    let [key, split, class, format, source_path, shard] = texts.map(Column::Text);
    let [label, width, height, image_bytes, offset, bytes] = numbers.map(Column::Numbers);
    let mut batch = vec![
        ("key", key),
        ("split", split),
        ("label", label),
        ("class", class),
    ];
    batch.extend(
        dataset
            .catalog()
            .manifest()
            .multi_label
            .then_some(("labels", Column::Lists(lists))),
    );
    batch.extend([
        ("width", width),
        ("height", height),
        ("format", format),
        ("image_bytes", image_bytes),
    ]);
    batch.extend([
        ("source_path", source_path),
        ("shard", shard),
        ("offset", offset),
        ("bytes", bytes),
    ]);
    Ok(batch)
}

pub(super) fn write_csv(datasets: &[Dataset], file: OutFile) -> Result<String> {
    let failed = |error: csv::Error| match error.into_kind() {
        csv::ErrorKind::Io(error) => error.into(),
        other => Error::data(format!("{other:?}")),
    };
    let mut writer = csv::Writer::from_writer(file);
    for (number, batch) in batches(datasets).enumerate() {
        let batch = batch?;
        if number == 0 {
            writer
                .write_record(batch.iter().map(|(name, _)| name))
                .map_err(failed)?;
        }
        for row in 0..if let Column::Text(keys) = &batch[0].1 {
            keys.len()
        } else {
            0
        } {
            writer
                .write_record(batch.iter().map(|(_, column)| cell(column, row)))
                .map_err(failed)?;
        }
    }
    writer
        .into_inner()
        .map_err(|error| error.into_error())?
        .finish()
}

fn cell(column: &Column, row: usize) -> String {
    match column {
        Column::Text(cells) => match cells[row].as_deref().unwrap_or_default() {
            // A spreadsheet would run it as a formula, and shows it as it is after an apostrophe.
            text if text.starts_with(['\t', '\r'])
                || text.trim_start().starts_with(['=', '+', '-', '@']) =>
            {
                format!("'{text}")
            }
            text => text.into(),
        },
        Column::Numbers(cells) => cells[row]
            .map(|number| number.to_string())
            .unwrap_or_default(),
        Column::Lists(cells) => cells[row]
            .iter()
            .map(i64::to_string)
            .collect::<Vec<_>>()
            .join(" "),
    }
}
