//! Keeps samples and their decoded pixels, so that later epochs neither read nor decode them.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

use once_cell::race::OnceBox;
use shardpack_augment::{Cache, Decoded};
use shardpack_reader_core::{Dataset, Sample, SampleExt};
use shardpack_runtime::{format_size, warning};

use crate::picks::Pick;
use crate::sample_table::{Budget, SampleTable};

/// What a part takes besides its pixels, with the allocator's records.
const PART_BYTES: usize = size_of::<Decoded>() + 32;

pub(crate) struct PixelCache {
    table: SampleTable<Entry>,
    has_warned: AtomicBool,
}

struct Entry {
    /// Labels, objects, fields and a batch's `samples` come from this.
    sample: Sample,
    parts: [OnceBox<Decoded>; Decoded::PARTS],
}

impl PixelCache {
    pub(crate) fn new(datasets: &[Dataset], max_bytes: u64) -> Self {
        Self {
            table: SampleTable::new(datasets, max_bytes),
            has_warned: AtomicBool::new(false),
        }
    }

    /// The sample as it is stored, if it is kept.
    pub(crate) fn sample(&self, pick: Pick) -> Option<Sample> {
        Some(self.table.get(pick)?.sample.at_index(pick.index))
    }

    /// What one run of a recipe finds and leaves its pixels in.
    pub(crate) fn slot<'a>(&'a self, pick: Pick, sample: &'a Sample) -> CacheSlot<'a> {
        CacheSlot {
            cache: self,
            pick,
            sample,
            entry: Cell::new(self.table.get(pick)),
            has_missed: Cell::new(false),
        }
    }

    pub(crate) fn samples(&self) -> u64 {
        self.table.samples()
    }

    pub(crate) fn budget(&self) -> &Budget {
        self.table.budget()
    }

    fn warn_if_memory_is_short(&self) {
        let budget = self.budget();
        if budget.is_memory_short() && !self.has_warned.swap(true, Ordering::Relaxed) {
            warning::report(&format!(
                "memory is running out, so pixel_cache stays at {} of its {}, and other images \
                 are decoded each time; lower pixel_cache, which each rank takes for itself",
                format_size(budget.used_bytes()),
                format_size(budget.max_bytes())
            ));
        }
    }
}

/// One sample's place in the cache.
pub(crate) struct CacheSlot<'a> {
    cache: &'a PixelCache,
    pick: Pick,
    sample: &'a Sample,
    entry: Cell<Option<&'a Entry>>,
    has_missed: Cell<bool>,
}

impl CacheSlot<'_> {
    /// Whether the recipe has had nothing to decode.
    pub(crate) fn is_hit(&self) -> bool {
        self.entry.get().is_some() && !self.has_missed.get()
    }

    fn entry_or_new(&self) -> Option<&Entry> {
        if self.entry.get().is_none() {
            let entry = Entry {
                sample: self.sample.copied(),
                parts: Default::default(),
            };
            let bytes = self.sample.stored_bytes();
            self.entry
                .set(self.cache.table.insert(self.pick, entry, bytes));
        }
        self.entry.get()
    }

    fn try_to_keep(&self, part: usize, decoded: Decoded) -> Option<&Decoded> {
        if !self.has_room(decoded.bytes()) {
            return None;
        }
        let place = &self.entry_or_new()?.parts[part];
        let bytes = decoded.bytes() + PART_BYTES;
        let budget = self.cache.budget();
        // A sample that is drawn twice may be decoded on two threads at once.
        if budget.take(bytes) && place.set(Box::new(decoded)).is_err() {
            budget.give_back(bytes);
        }
        place.get()
    }
}

impl Cache for CacheSlot<'_> {
    fn get(&self, part: usize) -> Option<&Decoded> {
        let decoded = self.entry.get().and_then(|entry| entry.parts[part].get());
        if decoded.is_none() {
            self.has_missed.set(true);
        }
        decoded
    }

    fn has_room(&self, bytes: usize) -> bool {
        let entry_bytes = match self.entry.get() {
            Some(_) => 0,
            None => SampleTable::<Entry>::NODE_BYTES + self.sample.stored_bytes(),
        };
        let budget = self.cache.budget();
        budget.has_room(bytes + entry_bytes + PART_BYTES)
    }

    fn keep(&self, part: usize, decoded: Decoded) -> Option<&Decoded> {
        let kept = self.try_to_keep(part, decoded);
        self.cache.warn_if_memory_is_short();
        kept
    }
}
