//! The shards of one segment that hold a change. Samples that stay are copied byte for byte.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;

use shardpack_format::manifest::{Segment, Shard};
use shardpack_format::{Codec, names};
use shardpack_reader_core::{Catalog, SegmentIndex};
use shardpack_runtime::{Error, ErrorExt, Result, interrupt};
use shardpack_storage::{Store, StoreExt};

use crate::options::Options;
use crate::plan::{NETWORK_PIECE_BYTES, PIECE_BYTES, Partition, Plan, PlannedShard, SampleSize};
use crate::shard::origin::keep_label_file;
use crate::shard::piece::{Item, Piece, Schema, is_label_field};

/// What becomes of a packed sample.
#[derive(Debug, Clone, Hash)]
pub(crate) enum Change {
    Drop,
    Relabel(Vec<u32>),
    /// By the sample at this position of [`SegmentChanges::replacements`].
    Replace(usize),
}

pub(crate) struct SegmentChanges {
    pub(crate) split: String,
    /// Its position in the split.
    pub(crate) segment: usize,
    /// By position in the segment.
    pub(crate) changes: BTreeMap<u64, Change>,
    /// It is never built as shards.
    pub(crate) replacements: Option<Arc<dyn Plan>>,
}

/// What becomes of one of the segment's shards.
pub(super) enum Fate {
    /// It stays, with the samples at these positions.
    Kept(Range<u64>),
    /// The plan's next shard takes its place.
    Rewritten,
    Removed,
}

pub(super) struct SegmentPlan {
    pub(super) of: SegmentChanges,
    pub(super) segment: Segment,
    pub(super) index: SegmentIndex,
    /// One for each of the segment's shards.
    pub(super) fates: Vec<Fate>,
    pub(super) partition: Partition,
    catalog: Catalog,
    options: Options,
    schema: Schema,
    /// For each sample of the new shards, its position in the segment and its old shard's.
    samples: Vec<(u64, usize)>,
}

impl SegmentPlan {
    /// `take_name` gives a free name in the series of the one that it is given.
    pub(super) fn new(
        catalog: &Catalog,
        of: SegmentChanges,
        schema: &Schema,
        options: &Options,
        take_name: &mut dyn FnMut(&str) -> String,
    ) -> Result<Self> {
        let segment = catalog.manifest().splits[&of.split].segments[of.segment].clone();
        let Codec {
            format,
            compression,
            ..
        } = Codec::new(&segment);
        if segment.shards.iter().any(|shard| !shard.owned) {
            let cause = "another program wrote its shards, and those are never changed";
            let remedy =
                "make a dataset of shardpack's own with `shardpack convert`, and change that";
            return Err(Error::usage(cause)
                .at(catalog.store().to_string())
                .remedy(remedy));
        }
        let mut plan = Self {
            index: catalog.index(&segment)?,
            of,
            segment,
            fates: Vec::new(),
            partition: Partition::default(),
            catalog: catalog.clone(),
            options: options.clone(),
            schema: Schema {
                format,
                compression,
                ..schema.clone()
            },
            samples: Vec::new(),
        };
        let mut start = 0;
        for at in 0..plan.segment.shards.len() {
            let positions = start..start + plan.segment.shards[at].samples;
            start = positions.end;
            let fate = plan.add_shard(at, positions, take_name)?;
            plan.fates.push(fate);
        }
        Ok(plan)
    }

    fn add_shard(
        &mut self,
        old_shard: usize,
        positions: Range<u64>,
        take_name: &mut dyn FnMut(&str) -> String,
    ) -> Result<Fate> {
        if self.of.changes.range(positions.clone()).next().is_none() {
            return Ok(Fate::Kept(positions));
        }
        let first = self.samples.len();
        for (position, row) in positions.clone().zip(self.index.rows(positions)?) {
            let bytes = row.range().end - row.range().start;
            let size = match (self.of.changes.get(&position), &self.of.replacements) {
                (Some(Change::Drop), _) => continue,
                (Some(&Change::Replace(at)), Some(plan)) => plan.partition().sizes[at],
                _ => SampleSize::new(bytes, bytes),
            };
            self.samples.push((position, old_shard));
            self.partition.sizes.push(size);
        }
        if self.samples.len() == first {
            return Ok(Fate::Removed);
        }
        let Schema {
            format,
            compression,
            ..
        } = self.schema;
        let sizes = self.partition.sizes[first..].iter();
        self.partition.shards.push(PlannedShard {
            path: take_name(&names::shard(&self.of.split, 0, format, compression)),
            samples: first..self.samples.len(),
            bytes: sizes.map(|size| u64::from(size.stored_bytes)).sum(),
        });
        Ok(Fate::Rewritten)
    }

    /// `extent` is the sample as its old shard has it.
    fn add(&self, piece: &mut Piece, position: u64, extent: &[u8], shard: &Shard) -> Result<()> {
        let change = self.of.changes.get(&position);
        if let (Some(&Change::Replace(at)), Some(plan)) = (change, &self.of.replacements) {
            let new = plan.encode(at..at + 1, plan.partition().sizes[at].stored_bytes.into())?;
            let is_packed = new.contents.index.samples() > 0;
            piece.append(new);
            // A file that has gone bad does not cost the sample that was made of it.
            if is_packed {
                return Ok(());
            }
        }
        let row = self.index.row(position)?;
        let damaged = |error| {
            self.catalog
                .explain(Error::data(error).at(self.stores()[0].describe(&shard.path)))
        };
        row.check(extent).map_err(damaged)?;
        let Some(Change::Relabel(labels)) = change else {
            let row = row.moved_to(piece.bytes.len() as u64);
            piece.bytes.extend_from_slice(extent);
            return piece.contents.index.push_copy(&self.index, position, row);
        };

        let plain = shard.compression.decompress(extent).map_err(damaged)?;
        let codec = Codec::new(&self.segment);
        let old = codec
            .fields(plain.as_deref().unwrap_or(extent))
            .map_err(damaged)?;
        let mut sources = self.index.sources(position)?;
        for source in &mut sources {
            keep_label_file(source, &old, &self.schema, labels);
        }
        let key = self.index.key(position)?;
        let item = Item {
            key: &key,
            labels: &self.schema.named(labels),
            fields: old
                .iter()
                .filter(|field| !is_label_field(field.name))
                .cloned()
                .collect(),
            image: Some(self.index.image(position)?).filter(|image| !image.format().is_empty()),
            image_hash: None,
            sources: &sources,
            entry_points: &self.index.entry_points(position)?,
        };
        let added = piece.add(&self.schema, item);
        added.map_err(|reason| Error::data(reason).at(format!("{key:?}")))
    }
}

impl Plan for SegmentPlan {
    fn options(&self) -> &Options {
        &self.options
    }

    fn schema(&self) -> &Schema {
        &self.schema
    }

    fn partition(&self) -> &Partition {
        &self.partition
    }

    fn stores(&self) -> &[Store] {
        std::slice::from_ref(self.catalog.store())
    }

    fn piece_bytes(&self) -> u64 {
        if self.is_remote() {
            NETWORK_PIECE_BYTES
        } else {
            PIECE_BYTES
        }
    }

    fn encode(&self, samples: Range<usize>, expected_bytes: u64) -> Result<Piece> {
        let mut piece = Piece::with_capacity(expected_bytes);
        let explain = |error| self.catalog.explain(error);
        let shard = &self.segment.shards[self.samples[samples.start].1];
        let file = self
            .catalog
            .store()
            .open(&shard.path, shard.bytes)
            .map_err(explain)?;
        // What is dropped is not read, since it may be most of the shard.
        for neighbours in self.samples[samples].chunk_by(|(a, _), (b, _)| a + 1 == *b) {
            interrupt::check()?;
            let first = neighbours[0].0;
            let rows = self.index.rows(first..first + neighbours.len() as u64)?;
            let start = rows[0].range().start;
            let bytes = file
                .read(start..rows[rows.len() - 1].range().end)
                .map_err(explain)?;
            for (position, row) in (first..).zip(rows) {
                let Range {
                    start: from,
                    end: to,
                } = row.range();
                let within = from.wrapping_sub(start) as usize..to.wrapping_sub(start) as usize;
                self.add(
                    &mut piece,
                    position,
                    bytes.get(within).unwrap_or_default(),
                    shard,
                )?;
            }
        }
        Ok(piece)
    }

    fn digest(&self, shard: &PlannedShard) -> String {
        let samples = &self.samples[shard.samples.clone()];
        let mut hasher = DefaultHasher::new();
        (&self.segment.index.blake3, samples, self.schema.multi_label).hash(&mut hasher);
        for (position, _) in samples {
            match (self.of.changes.get(position), &self.of.replacements) {
                (Some(Change::Relabel(labels)), _) => {
                    (position, self.schema.named(labels)).hash(&mut hasher)
                }
                (Some(&Change::Replace(at)), Some(plan)) => {
                    let alone = PlannedShard {
                        path: String::new(),
                        samples: at..at + 1,
                        bytes: 0,
                    };
                    (position, plan.digest(&alone)).hash(&mut hasher);
                }
                _ => {}
            }
        }
        format!("{:016x}", hasher.finish())
    }
}
