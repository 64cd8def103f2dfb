//! Keeps the entry points that decoding finds in JPEGs, so that later epochs go straight to a crop.

use std::cell::Cell;

use shardpack_codec::EntryPoints;
use shardpack_reader_core::Dataset;
use shardpack_runtime::memory::available_bytes;

use crate::picks::Pick;
use crate::sample_table::SampleTable;

/// Enough for ImageNet.
const MAX_BYTES: u64 = 2 << 30;
/// Eight ranks together then take at most a quarter of the memory that was available.
const SHARE_OF_MEMORY: u64 = 32;
/// Entry points are found only while there is room for those of a large photo.
const MIN_ROOM_BYTES: usize = 8 << 10;

pub(crate) struct LearnedEntryPoints(SampleTable<Box<[u8]>>);

impl LearnedEntryPoints {
    pub(crate) fn new(datasets: &[Dataset]) -> Self {
        let share = available_bytes().map_or(MAX_BYTES, |bytes| bytes / SHARE_OF_MEMORY);
        Self(SampleTable::new(datasets, share.min(MAX_BYTES)))
    }

    /// Lends `decode` the entry points of a sample's image. If there are none yet, keeps those that
    /// it finds.
    pub(crate) fn lend<T>(&self, pick: Pick, decode: impl FnOnce(EntryPoints) -> T) -> T {
        let Self(table) = self;
        if let Some(learned) = table.get(pick) {
            return decode(EntryPoints::Known(learned));
        }
        if !table.budget().has_room(MIN_ROOM_BYTES) {
            return decode(EntryPoints::Unwanted);
        }
        let found = Cell::default();
        let result = decode(EntryPoints::Wanted(&found));
        let found: Vec<u8> = found.take();
        if !found.is_empty() {
            table.insert(pick, found.as_slice().into(), found.len());
        }
        result
    }

    /// The memory that they take.
    pub(crate) fn bytes(&self) -> u64 {
        self.0.budget().used_bytes()
    }
}
