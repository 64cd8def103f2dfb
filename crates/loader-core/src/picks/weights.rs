//! Drawing samples by their weights, with replacement.

use shardpack_runtime::{Error, ErrorExt, Result};

pub(super) struct Weights {
    running_sums: Vec<f64>,
}

impl Weights {
    /// Fails unless there is a usable weight for each of so many samples.
    pub(super) fn new(weights: &[f64], samples: usize) -> Result<Self> {
        if weights.len() != samples {
            let cause = format!("there are {} weights for {samples} samples", weights.len());
            return Err(Error::usage(cause)
                .remedy("give one for each sample, as `class_weights[ds.labels]` does"));
        }
        let mut running_sums = Vec::with_capacity(samples);
        let mut total = 0.0;
        for (at, &weight) in weights.iter().enumerate() {
            if !weight.is_finite() || weight < 0.0 {
                return Err(Error::usage(format!(
                    "weights must be finite and not negative, but weight {at} is {weight}"
                )));
            }
            total += weight;
            running_sums.push(total);
        }
        if !total.is_normal() {
            let cause = format!("the weights add up to {total}, so nothing can be drawn");
            return Err(Error::usage(cause));
        }
        Ok(Self { running_sums })
    }

    pub(super) fn running_sums(&self) -> &[f64] {
        &self.running_sums
    }

    /// The index that these random bits choose.
    pub(super) fn draw(&self, random: u64) -> usize {
        let sums = &self.running_sums;
        let total = sums[sums.len() - 1];
        let fraction = (random >> 11) as f64 / (1u64 << 53) as f64;
        let point = fraction * total;
        // Rounding can put the point at the very end, which belongs to the last sample with a
        // weight.
        sums.partition_point(|&sum| sum <= point && sum < total)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_of_no_weight_is_never_drawn() {
        let weights = Weights::new(&[0.0, 1.0, 0.0, 3.0, 0.0], 5).unwrap();
        let quarter = 1 << 62;
        let drawn = [0, quarter - 1, quarter, u64::MAX].map(|random| weights.draw(random));
        assert_eq!(drawn, [1, 1, 3, 3]);
    }

    #[test]
    fn weights_that_cannot_be_drawn_from_are_refused() {
        for weights in [
            [0.0, 0.0],
            [1.0, -1.0],
            [1.0, f64::NAN],
            [f64::MAX, f64::MAX],
        ] {
            assert!(Weights::new(&weights, 2).is_err(), "{weights:?}");
        }
        assert!(Weights::new(&[1.0], 2).is_err());
    }
}
