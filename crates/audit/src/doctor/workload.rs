//! Deals out what is to be read. No two reads get the same bytes, so none is served by a cache that
//! another filled.

use std::hash::{BuildHasher, Hash, RandomState};

const MAX_LATENCY_PROBES: usize = 15;

/// The items for each of three measurements.
pub(super) struct Workload<T> {
    pub(super) latency: Vec<T>,
    pub(super) serial: Vec<T>,
    pub(super) parallel: Vec<T>,
}

impl<T: Clone> Workload<T> {
    /// Too few items serve all three.
    pub(super) fn new(mut items: Vec<T>) -> Self {
        if items.len() < 3 {
            return Self {
                latency: items.clone(),
                serial: items.clone(),
                parallel: items,
            };
        }
        let share = items.len().div_ceil(8);
        let latency = items.split_off(items.len() - share.min(MAX_LATENCY_PROBES));
        let serial = items.split_off(items.len() - share);
        Self {
            latency,
            serial,
            parallel: items,
        }
    }
}

/// The order differs on every run, so that one run seldom reads what the last left in a cache.
pub(super) fn shuffle<T: Hash>(items: &mut [T]) {
    let random = RandomState::new();
    items.sort_by_cached_key(|item| random.hash_one(item));
}

pub(super) fn random_subset<T: Hash>(mut items: Vec<T>, max_items: usize) -> Vec<T> {
    shuffle(&mut items);
    items.truncate(max_items);
    items
}
