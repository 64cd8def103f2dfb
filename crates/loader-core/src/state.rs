//! A checkpoint: where an epoch stands, and all that its order depends on.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::options::{Options, Shuffle};
use crate::picks::{Picker, Point, selection_digest};

/// A kind of order that version 1 has is still saved as version 1, which that release can read.
const LATEST_VERSION: u32 = 2;

/// Where a loader stands. It is small, the same on every rank, and lasts as JSON from one release
/// to the next.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct State {
    version: u32,
    #[serde(flatten)]
    identity: Identity,
    epoch: u64,
    /// How many of the epoch's samples all ranks together have been handed. With a sampler,
    /// how many of its items this rank has.
    position: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    step_samples: Option<u64>,
}

/// Batch size, ranks and transforms are not here, since the order does not depend on them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Identity {
    fingerprint: String,
    split: String,
    samples: u64,
    selection: Option<String>,
    weights: Option<String>,
    shuffle: Shuffle,
    seed: u64,
    drop_last: bool,
    block: u64,
    window: u64,
    /// A mix, buckets or a sampler. The first dataset of a mix stands for all in the other members.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    order: Option<String>,
}

impl State {
    /// The start of the first epoch.
    pub(crate) fn new(picker: &Picker, options: &Options) -> Self {
        let dataset = picker.dataset(0);
        let identity = Identity {
            fingerprint: dataset.fingerprint().into(),
            split: dataset.split().into(),
            samples: picker.samples(),
            selection: selection_digest(dataset),
            weights: picker.weights_digest(),
            shuffle: options.shuffle,
            seed: options.seed,
            drop_last: options.drop_last,
            block: picker.shuffle_sizes().block,
            window: picker.shuffle_sizes().window,
            order: picker.order_name(),
        };
        let is_newer = identity.order.is_some() || identity.shuffle == Shuffle::ForcedBlocks;
        Self {
            version: if is_newer { 2 } else { 1 },
            identity,
            epoch: 0,
            position: 0,
            step_samples: None,
        }
    }

    /// The state as JSON.
    pub fn to_json(&self) -> String {
        json!(self).to_string()
    }

    /// Reads what [`Self::to_json`] wrote. Fails if it is something else, or from a newer release.
    pub fn from_json(text: &str) -> Result<Self> {
        let invalid = |error| Error::usage(format!("this is not a loader's state: {error}"));
        let value: Value = serde_json::from_str(text).map_err(invalid)?;
        if let Some(version) = value["version"].as_u64()
            && !(1..=LATEST_VERSION.into()).contains(&version)
        {
            let cause = format!(
                "the state has version {version}, and this release reads up to {LATEST_VERSION}"
            );
            return Err(Error::usage(cause).remedy("upgrade shardpack"));
        }
        serde_json::from_value(value).map_err(invalid)
    }

    pub(crate) fn at(&self, point: Point) -> Self {
        Self {
            epoch: point.epoch,
            position: point.position,
            step_samples: point.step_samples,
            ..self.clone()
        }
    }

    pub(crate) fn point(&self) -> Point {
        Point {
            epoch: self.epoch,
            position: self.position,
            step_samples: self.step_samples,
        }
    }

    /// Fails, showing both values of each difference, unless `saved` is a place in the same epochs.
    pub(crate) fn check_compatible(&self, saved: &Self, picker: &Picker) -> Result<()> {
        let mut own = json!(self.identity);
        own["order"] = json!(self.identity.order);
        let other = json!(saved.identity);
        let mut differences = Vec::new();
        for (name, here) in own.as_object().into_iter().flatten() {
            let there = &other[name];
            if here != there {
                differences.push(format!("{name} is {there} in the state and {here} here"));
            }
        }
        if !differences.is_empty() {
            let differences = differences.join("; ");
            let cause =
                format!("the state is from another dataset or other options: {differences}");
            let remedy = "use the same ones, or begin an epoch with set_epoch";
            return Err(Error::usage(cause).remedy(remedy));
        }
        let position = saved.position;
        let samples = self.identity.samples;
        if position > samples && !picker.is_fed() {
            return Err(Error::usage(format!(
                "the state's position is {position}, past the epoch's {samples} samples"
            )));
        }
        Ok(())
    }
}
