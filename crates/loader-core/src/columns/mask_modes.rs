//! Says which mask is the odd one, when those of a batch differ in their channels.
//!
//! The dataset decides, and not the batch, in which the odd ones may come first or be the
//! majority.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::OnceLock;

use shardpack_codec::decode_values;
use shardpack_reader_core::{Dataset, Sample, SampleExt};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};

/// So many samples, spread over the dataset, decide what is usual.
const MAX_VOTES: usize = 31;

/// The mode of one field's masks. Nothing is read until two of them differ.
pub(crate) struct MaskMode {
    field: String,
    usual_channels: OnceLock<Option<usize>>,
}

impl MaskMode {
    pub(crate) fn new(field: &str) -> Self {
        Self {
            field: field.into(),
            usual_channels: OnceLock::new(),
        }
    }

    /// What is wrong with a sample whose mask is stored with other channels than most are.
    pub(crate) fn check(&self, sample: &Sample, dataset: &Dataset) -> Result<Option<Error>> {
        let Some(found) = self.stored_channels(sample)? else {
            return Ok(None);
        };
        let usual = match self.usual_channels.get() {
            Some(&usual) => usual,
            None => {
                let usual = self.vote(dataset)?;
                *self.usual_channels.get_or_init(|| usual)
            }
        };
        let Some(usual) = usual.filter(|&usual| usual != found) else {
            return Ok(None);
        };
        let cause = format!(
            "its field {} has {found} channels, where most have {usual}",
            self.field
        );
        let error = Error::data(cause).remedy("save all masks in one mode");
        Ok(Some(sample.add_context(error)))
    }

    fn vote(&self, dataset: &Dataset) -> Result<Option<usize>> {
        let mut votes = BTreeMap::<usize, usize>::new();
        let voters = dataset.len().min(MAX_VOTES);
        for voter in 0..voters {
            let sample = match dataset.get(voter * dataset.len() / voters) {
                // A damaged sample is reported when its own turn comes.
                Err(error) if error.kind() == ErrorKind::Data => continue,
                sample => sample?,
            };
            if let Some(channels) = self.stored_channels(&sample)? {
                *votes.entry(channels).or_default() += 1;
            }
        }
        // In a tie, class numbers win over colours.
        let winner = votes
            .into_iter()
            .max_by_key(|&(channels, count)| (count, Reverse(channels)));
        Ok(winner.map(|(channels, _)| channels))
    }

    /// `None` if the sample has no such mask that decodes.
    fn stored_channels(&self, sample: &Sample) -> Result<Option<usize>> {
        let Ok(file) = sample.field(&self.field) else {
            return Ok(None);
        };
        match decode_values(&file) {
            Err(error @ shardpack_codec::Error::OutOfMemory { .. }) => {
                Err(sample.add_context(Error::usage(error)))
            }
            values => Ok(values.ok().map(|values| values.channels)),
        }
    }
}
