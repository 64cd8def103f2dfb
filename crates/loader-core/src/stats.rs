//! Where the time went, as seen by the thread that takes the batches.
//!
//! While that thread waits for a batch, the wait is the storage's until the batch's bytes are in,
//! and decoding's from then on. From handing out a batch until the next is asked for, the time is
//! the user's.

use std::time::Duration;

use serde::Serialize;
use shardpack_reader_core::SampleExt;
use shardpack_runtime::{format_size, warning};

use crate::draft::Draft;
use crate::pixel_cache::PixelCache;

/// So many substitutions, and so many damaged images, are described; all are counted.
const MAX_DESCRIBED: usize = 100;

/// What has happened to an image that [`Stats::clipped`] counts.
pub const CLIPPED: &str =
    "greys of 16 bits or more were clipped to 8, so that all above 255 turned white";

/// What takes the largest share of the time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Bottleneck {
    /// Waiting for bytes.
    Storage,
    /// Waiting for images to be decoded and transformed.
    Decoding,
    /// The user's own work between batches.
    User,
}

/// A loader's work so far on this rank. Time between passes is not counted.
#[derive(Debug, Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// How many threads decode.
    pub threads: usize,
    /// Batches handed out.
    pub batches: u64,
    /// The samples in them.
    pub samples: u64,
    /// Those samples' size in their shards.
    pub bytes: u64,
    /// The next three together.
    pub seconds: f64,
    /// Spent waiting for storage.
    pub storage_seconds: f64,
    /// Spent waiting for decoding.
    pub decode_seconds: f64,
    /// Spent by the user between batches.
    pub user_seconds: f64,
    /// `samples` over `seconds`.
    pub samples_per_second: f64,
    /// `bytes` over `seconds`.
    pub bytes_per_second: f64,
    /// The largest of the three; `None` before the first batch.
    pub bottleneck: Option<Bottleneck>,
    /// That in one line, with what to do about it.
    pub verdict: String,
    /// How many bad samples were replaced.
    pub substituted: u64,
    /// What was wrong with the first of them.
    pub substitutions: Vec<String>,
    /// How many images were decoded in spite of damage.
    pub damaged: u64,
    /// What was wrong with the first of them. Each was also given as a warning.
    pub damages: Vec<String>,
    /// How many images had greys clipped to 8 bits. The first was given as a warning.
    pub clipped: u64,
    /// How many samples had an image that only Pillow could decode.
    pub decoded_by_pillow: u64,
    /// How many samples were not decoded, since the pixel cache had them.
    pub pixel_cache_hits: u64,
    /// How many samples it holds.
    pub pixel_cache_samples: u64,
    /// The memory that those take.
    pub pixel_cache_bytes: u64,
    /// The memory of the entry points into JPEGs that the loader has learned.
    pub entry_point_bytes: u64,
}

/// What a batch adds to the counts.
#[derive(Default)]
pub(crate) struct BatchCounts {
    samples: u64,
    pub(crate) bytes: u64,
    substitutions: Vec<String>,
    damages: Vec<String>,
    clipped: u64,
    /// The first sample that was.
    first_clipped: Option<String>,
    decoded_by_pillow: u64,
    cache_hits: u64,
}

impl BatchCounts {
    pub(crate) fn of(draft: &Draft) -> Self {
        let bytes: usize = draft.samples.iter().map(SampleExt::stored_bytes).sum();
        let mut counts = Self {
            samples: draft.samples.len() as u64,
            bytes: bytes as u64,
            substitutions: draft.substitutions.clone(),
            cache_hits: draft.cache_hits,
            ..Self::default()
        };
        for (place, notes) in &draft.notes {
            let name = || draft.samples[*place].describe();
            if let Some(fault) = notes.damage {
                counts.damages.push(format!("{}: {fault}", name()));
            }
            if notes.is_clipped {
                counts.clipped += 1;
                counts.first_clipped.get_or_insert_with(name);
            }
            counts.decoded_by_pillow += u64::from(notes.fallback.is_some());
        }
        counts
    }
}

/// Adds a description to a list, and says so, unless it is there or the list is full.
fn add_new(described: &mut Vec<String>, description: &String) -> bool {
    let is_new = described.len() < MAX_DESCRIBED && !described.contains(description);
    if is_new {
        described.push(description.clone());
    }
    is_new
}

impl Stats {
    pub(crate) fn add_batch(&mut self, batch: &BatchCounts, storage: Duration, decoding: Duration) {
        self.batches += 1;
        self.samples += batch.samples;
        self.bytes += batch.bytes;
        self.storage_seconds += storage.as_secs_f64();
        self.decode_seconds += decoding.as_secs_f64();
        self.substituted += batch.substitutions.len() as u64;
        for description in &batch.substitutions {
            add_new(&mut self.substitutions, description);
        }
        self.damaged += batch.damages.len() as u64;
        for description in &batch.damages {
            if add_new(&mut self.damages, description) {
                warning::report(&format!(
                    "a damaged image is decoded as Pillow would: {description}; \
                     `shardpack validate --decode` lists all such images"
                ));
            }
        }
        if let (0, Some(name)) = (self.clipped, &batch.first_clipped) {
            warning::report(&format!(
                "{name}: {CLIPPED}; pass mode=\"F\" to keep the values of such images"
            ));
        }
        self.clipped += batch.clipped;
        self.decoded_by_pillow += batch.decoded_by_pillow;
        self.pixel_cache_hits += batch.cache_hits;
    }

    /// Works out the figures that follow from the counts.
    pub(crate) fn with_verdict(mut self) -> Self {
        self.seconds = self.storage_seconds + self.decode_seconds + self.user_seconds;
        if self.batches == 0 || self.seconds == 0.0 {
            return Self {
                verdict: "No batch has been loaded yet.".into(),
                ..self
            };
        }
        self.samples_per_second = self.samples as f64 / self.seconds;
        self.bytes_per_second = self.bytes as f64 / self.seconds;
        let (bottleneck, seconds) = self.slowest();
        let (what, advice) = match bottleneck {
            Bottleneck::User => ("Your own step", "the loader is not what limits you"),
            Bottleneck::Storage => (
                "Waiting for storage",
                "open the dataset with a cache, or run `shardpack doctor` on it",
            ),
            Bottleneck::Decoding => ("Waiting for decoding", "use more cores or smaller images"),
        };
        self.bottleneck = Some(bottleneck);
        self.verdict = format!(
            "{what} takes {:.0}% of the time, at {:.0} samples/s and {:.1} MB/s: {advice}.",
            100.0 * seconds / self.seconds,
            self.samples_per_second,
            self.bytes_per_second / 1e6
        );
        self
    }

    /// Adds what the cache holds now, also to the verdict.
    pub(crate) fn with_pixel_cache(mut self, cache: &PixelCache) -> Self {
        self.pixel_cache_samples = cache.samples();
        self.pixel_cache_bytes = cache.budget().used_bytes();
        if self.samples > 0 {
            self.verdict += &format!(
                " The pixel cache holds {} samples in {} of its {}, and has served {:.0}%.",
                self.pixel_cache_samples,
                format_size(self.pixel_cache_bytes),
                format_size(cache.budget().max_bytes()),
                100.0 * self.pixel_cache_hits as f64 / self.samples as f64
            );
        }
        self
    }

    /// What has taken the most time, and how much.
    fn slowest(&self) -> (Bottleneck, f64) {
        if self.user_seconds >= self.storage_seconds.max(self.decode_seconds) {
            (Bottleneck::User, self.user_seconds)
        } else if self.storage_seconds >= self.decode_seconds {
            (Bottleneck::Storage, self.storage_seconds)
        } else {
            (Bottleneck::Decoding, self.decode_seconds)
        }
    }
}
