//! The table of samples, column by column from the index.

use std::ops::Range;

use shardpack_format::image_field;
use shardpack_reader_core::{Dataset, DatasetExt};
#[cfg(feature = "arrow")]
use shardpack_runtime::{Error, ErrorExt, ErrorKind};
use shardpack_runtime::{Job, Pool, Result, interrupt, printable};

const BATCH_ROWS: usize = 65_536;
/// They are read from the index while the one before is written.
const BATCHES_AHEAD: usize = 2;

pub(super) enum Column {
    Text(Vec<Option<String>>),
    Numbers(Vec<Option<i64>>),
    Lists(Vec<Vec<i64>>),
}

/// A run of rows, as named columns.
pub(super) struct Batch {
    pub(super) rows: usize,
    pub(super) columns: Vec<(&'static str, Column)>,
}

/// The rows of all the datasets. Even one that has none gets a batch, which has the columns.
pub(super) fn batches(datasets: &[Dataset]) -> impl Iterator<Item = Result<Batch>> {
    let mut jobs = Vec::new();
    for dataset in datasets {
        for start in (0..dataset.len().max(1)).step_by(BATCH_ROWS) {
            let indices = start..dataset.len().min(start + BATCH_ROWS);
            let dataset = dataset.clone();
            jobs.push(Job::new(0, move || batch(&dataset, indices)));
        }
    }
    Pool::new(BATCHES_AHEAD).ahead(jobs.into_iter(), BATCHES_AHEAD, 0)
}

fn batch(dataset: &Dataset, indices: Range<usize>) -> Result<Batch> {
    interrupt::check()?;
    let mut builder = BatchBuilder::default();
    for index in indices {
        builder.push(dataset, index)?;
    }
    Ok(builder.finish(dataset.catalog().manifest().multi_label))
}

#[derive(Default)]
struct BatchBuilder {
    key: Vec<Option<String>>,
    split: Vec<Option<String>>,
    label: Vec<Option<i64>>,
    class: Vec<Option<String>>,
    labels: Vec<Vec<i64>>,
    width: Vec<Option<i64>>,
    height: Vec<Option<i64>>,
    format: Vec<Option<String>>,
    image_bytes: Vec<Option<i64>>,
    source_path: Vec<Option<String>>,
    shard: Vec<Option<String>>,
    offset: Vec<Option<i64>>,
    bytes: Vec<Option<i64>>,
}

impl BatchBuilder {
    fn push(&mut self, dataset: &Dataset, index: usize) -> Result<()> {
        let (segment, position, shard) = dataset.entry(index)?;

        let labels = segment.labels(position)?;
        let label = labels.first().copied();
        let class = label.and_then(|label| dataset.classes().get(label as usize));
        self.label.push(label.map(i64::from));
        self.class.push(class.cloned());
        self.labels
            .push(labels.into_iter().map(i64::from).collect());

        let image = segment.image(position)?;
        let has_image = !image.format().is_empty();
        let (width, height) = image.size();
        self.width.push(has_image.then_some(width.into()));
        self.height.push(has_image.then_some(height.into()));
        self.format.push(has_image.then(|| image.format().into()));

        let extent = segment.row(position)?.range();
        self.shard.push(Some(shard.path.clone()));
        self.offset.push(extent.start.try_into().ok());
        self.bytes.push((extent.end - extent.start).try_into().ok());

        let fields = segment.fields(position)?;
        let names = fields.iter().map(|(name, _)| name.as_str());
        let main_field = image_field(names).map(|at| &fields[at]);
        let image_bytes = main_field.map(|&(_, bytes)| bytes.into());
        self.image_bytes.push(image_bytes);

        let source = segment.sources(position)?.into_iter().next();
        let source_path = source.map(|source| path_text(source.path));
        self.source_path.push(source_path);
        self.key.push(Some(segment.key(position)?));
        self.split.push(Some(dataset.split().into()));
        Ok(())
    }

    fn finish(self, multi_label: bool) -> Batch {
        let rows = self.key.len();
        let mut columns = vec![
            ("key", Column::Text(self.key)),
            ("split", Column::Text(self.split)),
            ("label", Column::Numbers(self.label)),
            ("class", Column::Text(self.class)),
        ];
        if multi_label {
            columns.push(("labels", Column::Lists(self.labels)));
        }
        columns.extend([
            ("width", Column::Numbers(self.width)),
            ("height", Column::Numbers(self.height)),
            ("format", Column::Text(self.format)),
            ("image_bytes", Column::Numbers(self.image_bytes)),
            ("source_path", Column::Text(self.source_path)),
            ("shard", Column::Text(self.shard)),
            ("offset", Column::Numbers(self.offset)),
            ("bytes", Column::Numbers(self.bytes)),
        ]);
        Batch { rows, columns }
    }
}

fn path_text(path: Vec<u8>) -> String {
    String::from_utf8(path).unwrap_or_else(|error| printable(error.as_bytes()))
}

#[cfg(feature = "arrow")]
pub(super) fn write_error(error: impl std::fmt::Display) -> Error {
    let cause = format!("the table cannot be written: {error}");
    Error::new(ErrorKind::Storage, cause)
}

#[cfg(feature = "arrow")]
pub(super) fn no_splits() -> Error {
    Error::data("the dataset has no splits")
}
