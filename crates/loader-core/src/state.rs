//! A checkpoint: where an epoch stands, and all that its order depends on.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::picks::Sampler;
use crate::{Options, Shuffle};

const VERSION: u32 = 1;

/// Where a loader stands. It is small, the same on every rank, and lasts as JSON from one release to the next.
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
        let [selection, weights] = sampler.digests();
        let identity = Identity {
            fingerprint: sampler.dataset.fingerprint().into(),
            split: sampler.dataset.split().into(),
            samples: sampler.samples(),
            selection,
            weights,
            shuffle: options.shuffle,
            seed: options.seed,
            drop_last: options.drop_last,
            block: sampler.grain.block,
            window: sampler.grain.window,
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
        if let Some(version) = value["version"]
            .as_u64()
            .filter(|&version| version != u64::from(VERSION))
        {
            return Err(Error::usage(format!(
                "the state has version {version}, and this release reads {VERSION}"
            ))
            .remedy("upgrade shardpack"));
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
    pub(crate) fn admit(&self, saved: &Self) -> Result<()> {
        let (here, there) = (json!(self.identity), json!(saved.identity));
        let members = here
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, value)| there[name] != **value);
        let differences: Vec<String> = members
            .map(|(name, value)| format!("{name} is {} in the state and {value} here", there[name]))
            .collect();
        if !differences.is_empty() {
            let cause = format!(
                "the state is from another dataset or other options: {}",
                differences.join("; ")
            );
            return Err(
                Error::usage(cause).remedy("use the same ones, or begin an epoch with set_epoch")
            );
        }
        match (saved.position, self.identity.samples) {
            (position, samples) if position > samples => Err(Error::usage(format!(
                "the state's position is {position}, past the epoch's {samples} samples"
            ))),
            _ => Ok(()),
        }
    }
}
