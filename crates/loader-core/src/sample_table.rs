//! What a loader remembers of its samples from one epoch to the next, within a budget of bytes.
//!
//! Nothing is ever removed. Under a shuffle, making way for a new sample only drops one that is as
//! likely to come, so the first that fit stay.
//!
//! It is a tree in which each node holds one sample, and the bits of a sample's hash choose the
//! way down. So it takes memory only for what it holds, and grows without moving anything. It has
//! no lock: a node is hung in with one compare-and-swap, and a forked child can go on using it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use once_cell::race::OnceBox;
use shardpack_reader_core::{Dataset, DatasetExt};
use shardpack_runtime::memory::available_bytes;

use crate::order::hash;
use crate::picks::Pick;

const ROOT_BITS: u32 = 12;
const BRANCH_BITS: u32 = 2;
/// The machine's memory is looked at each time that the table has grown by so much.
const CHECK_INTERVAL_BYTES: u64 = 32 << 20;
/// A tenth of the memory that was available at first is left to others, and at least this.
const MIN_LEFT_BYTES: u64 = 512 << 20;

/// A value for each of some samples of a loader's datasets.
pub(crate) struct SampleTable<T> {
    datasets: Vec<Dataset>,
    roots: Box<[OnceBox<Node<T>>]>,
    samples: AtomicU64,
    budget: Budget,
}

/// A dataset's position in the mix, and a sample's in its split. A view may repeat a sample.
type Key = (usize, u64);

struct Node<T> {
    key: Key,
    value: T,
    children: [OnceBox<Node<T>>; 1 << BRANCH_BITS],
}

impl<T> SampleTable<T> {
    pub(crate) fn new(datasets: &[Dataset], max_bytes: u64) -> Self {
        Self {
            datasets: datasets.to_vec(),
            roots: (0..1 << ROOT_BITS).map(|_| OnceBox::new()).collect(),
            samples: AtomicU64::new(0),
            budget: Budget::new(max_bytes),
        }
    }

    /// What the table itself takes for each sample.
    pub(crate) const NODE_BYTES: usize = size_of::<Node<T>>();

    pub(crate) fn get(&self, pick: Pick) -> Option<&T> {
        Some(&self.place_of(self.key(pick)).get()?.value)
    }

    /// Keeps a value that owns so many bytes, unless there is no room. If the sample has one
    /// already, that stays and is returned.
    pub(crate) fn insert(&self, pick: Pick, value: T, owned_bytes: usize) -> Option<&T> {
        let bytes = Self::NODE_BYTES + owned_bytes;
        if !self.budget.take(bytes) {
            return self.get(pick);
        }
        let key = self.key(pick);
        let mut node = Box::new(Node {
            key,
            value,
            children: Default::default(),
        });
        loop {
            let place = self.place_of(key);
            if let Some(present) = place.get().filter(|present| present.key == key) {
                self.budget.give_back(bytes);
                return Some(&present.value);
            }
            match place.set(node) {
                Ok(()) => {
                    self.samples.fetch_add(1, Relaxed);
                    return Some(&place.get()?.value);
                }
                // Another thread has taken the place meanwhile.
                Err(refused) => node = refused,
            }
        }
    }

    /// How many samples have a value.
    pub(crate) fn samples(&self) -> u64 {
        self.samples.load(Relaxed)
    }

    /// For values that grow once they are in the table.
    pub(crate) fn budget(&self) -> &Budget {
        &self.budget
    }

    fn key(&self, pick: Pick) -> Key {
        let position = match self.datasets[pick.source].selection() {
            Some(positions) => positions[pick.index],
            None => pick.index as u64,
        };
        (pick.source, position)
    }

    /// Where the node with this key is, or else where it would go.
    fn place_of(&self, key: Key) -> &OnceBox<Node<T>> {
        let (source, position) = key;
        let mut path = hash(source as u64, position);
        let mut place = &self.roots[(path >> (u64::BITS - ROOT_BITS)) as usize];
        while let Some(node) = place.get().filter(|node| node.key != key) {
            place = &node.children[path as usize % node.children.len()];
            path = path.rotate_right(BRANCH_BITS);
        }
        place
    }
}

/// Counts bytes up to a limit, or until the machine runs short of memory.
pub(crate) struct Budget {
    max_bytes: u64,
    used_bytes: AtomicU64,
    min_available_bytes: u64,
    is_memory_short: AtomicBool,
}

impl Budget {
    fn new(max_bytes: u64) -> Self {
        let available = available_bytes().unwrap_or(0);
        Self {
            max_bytes,
            used_bytes: AtomicU64::new(0),
            min_available_bytes: (available / 10).max(MIN_LEFT_BYTES).min(available / 2),
            is_memory_short: AtomicBool::new(false),
        }
    }

    pub(crate) fn max_bytes(&self) -> u64 {
        self.max_bytes
    }

    pub(crate) fn used_bytes(&self) -> u64 {
        self.used_bytes.load(Relaxed)
    }

    /// Whether the machine has ended its growth, which is for good.
    pub(crate) fn is_memory_short(&self) -> bool {
        self.is_memory_short.load(Relaxed)
    }

    /// Whether [`Self::take`] is likely to succeed.
    pub(crate) fn has_room(&self, bytes: usize) -> bool {
        self.after(self.used_bytes(), bytes).is_some()
    }

    /// Counts memory that has been filled, or says that it must be freed again.
    pub(crate) fn take(&self, bytes: usize) -> bool {
        let grow = |used| self.after(used, bytes);
        let Ok(before) = self.used_bytes.fetch_update(Relaxed, Relaxed, grow) else {
            return false;
        };
        // All ranks see the same figure, so together they stop in time too.
        let is_check_due = before % CHECK_INTERVAL_BYTES + bytes as u64 >= CHECK_INTERVAL_BYTES;
        if is_check_due && available_bytes().is_some_and(|left| left < self.min_available_bytes) {
            self.is_memory_short.store(true, Relaxed);
            self.give_back(bytes);
            return false;
        }
        true
    }

    pub(crate) fn give_back(&self, bytes: usize) {
        self.used_bytes.fetch_sub(bytes as u64, Relaxed);
    }

    fn after(&self, used: u64, bytes: usize) -> Option<u64> {
        let total = used.checked_add(bytes as u64)?;
        (total <= self.max_bytes && !self.is_memory_short()).then_some(total)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dataset() -> Dataset {
        let golden = concat!(env!("CARGO_MANIFEST_DIR"), "/../../format-spec/golden/tar");
        Dataset::open(golden).unwrap()
    }

    fn pick(source: usize, index: usize) -> Pick {
        Pick {
            source,
            index,
            seed: 0,
            group_end: 0,
        }
    }

    #[test]
    fn threads_that_insert_the_same_samples_leave_each_once() {
        let table = SampleTable::new(&[dataset(), dataset()], u64::MAX);
        let picks: Vec<_> = (0..40_000).map(|n| pick(n % 2, n / 2 * 5000)).collect();
        let insert_all = || {
            for (number, &pick) in picks.iter().enumerate() {
                assert_eq!(table.insert(pick, number, 3), Some(&number));
            }
        };
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(insert_all);
            }
        });
        for (number, &pick) in picks.iter().enumerate() {
            assert_eq!(table.get(pick), Some(&number));
        }
        assert_eq!(table.get(pick(0, 1)), None);
        assert_eq!(table.samples(), 40_000);
        let each = SampleTable::<usize>::NODE_BYTES as u64 + 3;
        assert_eq!(table.budget().used_bytes(), 40_000 * each);
    }

    #[test]
    fn the_first_that_fit_stay() {
        let table = SampleTable::new(&[dataset()], 2500);
        let is_kept = |index, bytes| table.insert(pick(0, index), (), bytes).is_some();
        let kept = [(0, 1000), (1, 1000), (2, 1000), (3, 100), (0, 1000)];
        assert_eq!(
            kept.map(|(index, bytes)| is_kept(index, bytes)),
            [true, true, false, true, true]
        );
        assert_eq!(table.samples(), 3);
    }

    #[test]
    fn a_sample_that_a_view_repeats_is_kept_once() {
        let table = SampleTable::new(&[dataset().select(&[2, 0, 2]).unwrap()], u64::MAX);
        table.insert(pick(0, 0), "kept", 0);
        assert_eq!(table.get(pick(0, 1)), None);
        assert_eq!(table.get(pick(0, 2)), Some(&"kept"));
    }
}
