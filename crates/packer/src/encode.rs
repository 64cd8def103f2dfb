//! Reads a run of samples from the source and turns them into a piece of a shard.

use std::ops::Range;

use shardpack_format::index::{Builder, Entry, Hashes, ImageRow, Original, Row, SourceFile};
use shardpack_format::{Field, LABEL_FIELD, Record, RecordImage};
use shardpack_source::{Role, Sample, Skip, SkipKind};
use shardpack_storage::{Result, Store, interrupt};

use crate::Check;
use crate::plan::Plan;
use crate::tally::Tally;

/// Extents one after another, with their index entries counted from the first.
#[derive(Default)]
pub(crate) struct Piece {
    pub(crate) bytes: Vec<u8>,
    pub(crate) index: Builder,
    pub(crate) bad: Vec<Skip>,
    pub(crate) tally: Tally,
}

/// A bad file goes into the piece's list. Only a failure of the storage is an error.
pub(crate) fn encode(
    source: &Store,
    plan: &Plan,
    samples: Range<usize>,
    expected_bytes: u64,
) -> Result<Piece> {
    let mut piece = Piece { bytes: Vec::with_capacity(expected_bytes as usize), ..Piece::default() };
    let mut contents = Vec::new();
    for sample in &plan.samples[samples] {
        interrupt::check()?;
        let added =
            read_files(source, sample, &mut contents)?.and_then(|()| piece.add(plan, sample, &contents));
        piece.bad.extend(added.err());
    }
    Ok(piece)
}

/// Fills `contents` with the sample's files, one after another.
fn read_files(source: &Store, sample: &Sample, contents: &mut Vec<u8>) -> Result<Result<(), Skip>> {
    contents.clear();
    for file in &sample.files {
        if let Err(skip) = file.read_into(source, contents)? {
            return Ok(Err(skip));
        }
    }
    Ok(Ok(()))
}

impl Piece {
    fn add(&mut self, plan: &Plan, sample: &Sample, mut contents: &[u8]) -> Result<(), Skip> {
        let (image_path, image) = (&sample.files[0].path, &contents[..sample.files[0].bytes as usize]);
        let bad =
            |error: shardpack_image::Error| Skip::new(image_path, SkipKind::BadImage, error.to_string());
        let info = shardpack_image::probe(image).map_err(bad)?;
        if plan.options.check == Check::Full && shardpack_image::check(image).map_err(bad)?.is_some() {
            self.tally.add_irregular(image_path);
        }
        let image_name = info.format.extension();
        let label = sample.labels.first().map(u32::to_string).unwrap_or_default();
        let mut fields = Vec::with_capacity(sample.files.len() + 1);
        let mut sources = Vec::with_capacity(sample.files.len());
        for file in &sample.files {
            let data = contents.split_off(..file.bytes as usize).unwrap_or_default();
            let (name, original) = match &file.role {
                Role::Image => (image_name, Original::Same),
                Role::Field(name) => (name.as_ref(), Original::Same),
                Role::Label if data == label.as_bytes() => (LABEL_FIELD, Original::Same),
                Role::Label => (LABEL_FIELD, Original::Kept(data.to_vec())),
            };
            fields.extend((file.role != Role::Label).then(|| Field::new(name, data)));
            sources.push(SourceFile { field: name.into(), path: file.path.clone(), original });
        }
        fields.extend((!label.is_empty()).then(|| Field::new(LABEL_FIELD, label.as_bytes())));
        fields.sort_unstable_by_key(|field| field.name);

        let labels: Vec<_> =
            sample.labels.iter().map(|&id| (id, plan.classes[id as usize].as_str())).collect();
        let about = RecordImage { width: info.width, height: info.height, path: image_path };
        let start = self.bytes.len();
        let record = Record { key: &sample.key, fields: &fields, labels: &labels, image: Some(about) };
        plan.format().encode(&record, &mut self.bytes);
        self.index.push(&Entry {
            row: Row::new(start as u64, &self.bytes[start..]),
            key: &sample.key,
            labels: &sample.labels,
            fields: &fields,
            image: ImageRow::new(info.width, info.height, image_name, info.orientation),
            hashes: Hashes::of(&fields),
            sources: &sources,
        });
        self.tally.add(image_path, info.format, &fields);
        Ok(())
    }
}
