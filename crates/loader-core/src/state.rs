//! A checkpoint: where an epoch stands, and all that its order depends on.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::options::{Options, Shuffle};
use crate::picks::Sampler;

const VERSION: u32 = 1;

/// Where a loader stands. It is small, the same on every rank, and lasts as JSON from one release
/// to the next.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct State {
    version: u32,
    #[serde(flatten)]
    identity: Identity,
    pub(crate) epoch: u64,
    /// How many of the epoch's samples all ranks together have been handed.
    pub(crate) position: u64,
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
}

impl State {
    /// The start of the first epoch.
    pub(crate) fn new(sampler: &Sampler, options: &Options) -> Self {
        let identity = Identity {
            fingerprint: sampler.dataset.fingerprint().into(),
            split: sampler.dataset.split().into(),
            samples: sampler.samples(),
            selection: sampler.selection_digest(),
            weights: sampler.weights_digest(),
            shuffle: options.shuffle,
            seed: options.seed,
            drop_last: options.drop_last,
            block: sampler.sizes.block,
            window: sampler.sizes.window,
        };
        Self {
            version: VERSION,
            identity,
            epoch: 0,
            position: 0,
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
            && version != u64::from(VERSION)
        {
            let cause =
                format!("the state has version {version}, and this release reads {VERSION}");
            return Err(Error::usage(cause).remedy("upgrade shardpack"));
        }
        serde_json::from_value(value).map_err(invalid)
    }

    pub(crate) fn at(&self, epoch: u64, position: u64) -> Self {
        Self {
            epoch,
            position,
            ..self.clone()
        }
    }

    /// Fails, showing both values of each difference, unless `saved` is a place in the same epochs.
    pub(crate) fn check_compatible(&self, saved: &Self) -> Result<()> {
        let own = json!(self.identity);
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
        if position > samples {
            return Err(Error::usage(format!(
                "the state's position is {position}, past the epoch's {samples} samples"
            )));
        }
        Ok(())
    }
}
