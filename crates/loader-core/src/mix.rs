//! The datasets that a loader reads: one, or several with a share each and their classes united.

use std::collections::HashMap;

use shardpack_reader_core::{Dataset, DatasetExt};
use shardpack_runtime::{Error, ErrorExt, Result};

/// An epoch may have no more samples, so that its counts are exact as floats.
const MAX_SAMPLES: u64 = 1 << 48;

/// One dataset, or several of which each epoch draws set numbers of samples.
#[derive(Debug, Clone)]
pub struct Mix {
    datasets: Vec<Dataset>,
    /// `None` for a dataset by itself.
    counts: Option<Vec<u64>>,
}

impl From<Dataset> for Mix {
    fn from(dataset: Dataset) -> Self {
        Self {
            datasets: vec![dataset],
            counts: None,
        }
    }
}

impl Mix {
    /// Shares an epoch of so many `samples` among the datasets by their `weights`. By default those
    /// are their lengths, and the epoch is as long as all together.
    pub fn new(
        datasets: Vec<Dataset>,
        weights: Option<&[f64]>,
        samples: Option<u64>,
    ) -> Result<Self> {
        let lengths: Vec<u64> = datasets.iter().map(|it| it.len() as u64).collect();
        let samples = samples.unwrap_or(lengths.iter().sum());
        if datasets.is_empty() || !(1..=MAX_SAMPLES).contains(&samples) {
            let cause = format!("a mix needs a dataset, and from 1 to {MAX_SAMPLES} samples");
            return Err(Error::usage(cause));
        }
        let weights = match weights {
            Some(weights) => whole_weights(weights, datasets.len())?,
            None => lengths.clone(),
        };
        for (at, (&length, &weight)) in lengths.iter().zip(&weights).enumerate() {
            if length == 0 && (weight > 0 || lengths.iter().all(|&other| other == 0)) {
                let cause = format!("dataset {at} of the mix has no samples");
                return Err(Error::usage(cause).remedy("leave it out, or give it a weight of 0"));
            }
        }
        Ok(Self {
            datasets,
            counts: Some(apportion(samples, &weights)),
        })
    }

    /// The datasets, by which samples count their source.
    pub fn datasets(&self) -> &[Dataset] {
        &self.datasets
    }

    /// How many samples an epoch draws from each, unless this is a dataset by itself.
    pub fn counts(&self) -> Option<&[u64]> {
        self.counts.as_deref()
    }

    /// The length of an epoch.
    pub fn samples(&self) -> u64 {
        match &self.counts {
            Some(counts) => counts.iter().sum(),
            None => self.datasets[0].len() as u64,
        }
    }

    /// Whether any dataset has lists of labels.
    pub fn multi_label(&self) -> bool {
        self.datasets.iter().any(Dataset::multi_label)
    }

    /// The classes of the images.
    pub fn classes(&self) -> Classes {
        Classes::unite(self.datasets.iter().map(Dataset::classes).collect())
    }

    /// The classes of the objects. A dataset that does not record them is scanned once.
    pub fn object_classes(&self) -> Result<Classes> {
        let lists = self.datasets.iter().map(Dataset::object_classes);
        let lists: Vec<Vec<String>> = lists.collect::<Result<_>>()?;
        Ok(Classes::unite(lists.iter().map(Vec::as_slice).collect()))
    }
}

/// Lists of classes, united by name in the order in which they come.
#[derive(Debug, Clone, Default)]
pub struct Classes {
    /// Each name once.
    pub names: Vec<String>,
    /// For each list, where its classes are among the names. A single list needs none.
    positions: Vec<Vec<u32>>,
}

impl Classes {
    fn unite(lists: Vec<&[String]>) -> Self {
        let mut united = Self::default();
        if let [only] = lists[..] {
            united.names = only.to_vec();
            return united;
        }
        let mut by_name = HashMap::new();
        for list in lists {
            let mut positions = Vec::with_capacity(list.len());
            for name in list {
                let position = *by_name.entry(name).or_insert(united.names.len());
                if position == united.names.len() {
                    united.names.push(name.clone());
                }
                positions.push(position as u32);
            }
            united.positions.push(positions);
        }
        united
    }

    /// What one dataset's label is among the united classes.
    #[inline]
    pub(crate) fn label(&self, source: usize, own: u32) -> u32 {
        let positions = self.positions.get(source);
        let united = positions.and_then(|positions| positions.get(own as usize));
        united.copied().unwrap_or(own)
    }
}

/// Weights as whole numbers, of which the largest is 2⁴⁸.
fn whole_weights(weights: &[f64], datasets: usize) -> Result<Vec<u64>> {
    if weights.len() != datasets {
        let cause = format!(
            "there are {} weights for {datasets} datasets",
            weights.len()
        );
        return Err(Error::usage(cause).remedy("give one for each"));
    }
    let largest = weights.iter().copied().fold(0.0, f64::max);
    let is_usable = |weight: &f64| weight.is_finite() && *weight >= 0.0;
    if !weights.iter().all(is_usable) || largest == 0.0 {
        return Err(Error::usage(format!(
            "a mix's weights must be finite, not negative and not all 0, but they are {weights:?}"
        )));
    }
    let scaled = |weight: &f64| (weight / largest * MAX_SAMPLES as f64) as u64;
    Ok(weights.iter().map(scaled).collect())
}

/// Shares of a total in proportion to the weights, by the largest remainders.
fn apportion(total: u64, weights: &[u64]) -> Vec<u64> {
    let sum: u128 = weights.iter().copied().map(u128::from).sum();
    let product = |at: usize| u128::from(total) * u128::from(weights[at]);
    let mut shares: Vec<u64> = (0..weights.len())
        .map(|at| (product(at) / sum) as u64)
        .collect();
    let left = total - shares.iter().sum::<u64>();
    let mut by_remainder = Vec::from_iter(0..weights.len());
    by_remainder.sort_by_key(|&at| std::cmp::Reverse(product(at) % sum));
    for &at in &by_remainder[..left as usize] {
        shares[at] += 1;
    }
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_add_up_and_are_exact_where_they_can_be() {
        let shares = |total, weights: &[f64]| {
            apportion(total, &whole_weights(weights, weights.len()).unwrap())
        };
        assert_eq!(shares(100_000, &[0.7, 0.3]), [70_000, 30_000]);
        assert_eq!(shares(10, &[1.0, 1.0, 0.0, 1.0]), [4, 3, 0, 3]);
        assert_eq!(shares(7, &[1e300, 1e-300]), [7, 0]);
    }

    #[test]
    fn classes_unite_by_name_in_the_order_in_which_they_come() {
        let [first, second] = [["dog", "cat"], ["owl", "dog"]].map(|list| list.map(String::from));
        let united = Classes::unite(vec![&first, &second]);
        assert_eq!(united.names, ["dog", "cat", "owl"]);
        assert_eq!([0, 1].map(|own| united.label(1, own)), [2, 0]);
    }
}
