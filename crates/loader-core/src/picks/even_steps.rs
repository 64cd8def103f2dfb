//! Cuts what is left of an epoch into steps, in each of which every rank gets one batch.

use std::ops::Range;

use shardpack_runtime::{Error, ErrorExt, Result};

#[derive(Debug, Clone, Copy)]
pub(crate) struct EvenSteps {
    position: u64,
    samples: u64,
    /// Samples in a whole step.
    size: u64,
    world_size: u64,
    /// How many steps are still to come.
    pub(crate) count: u64,
}

impl EvenSteps {
    /// Fails if the samples from `position` on cannot all come once in equally many batches.
    pub(crate) fn new(
        samples: u64,
        position: u64,
        batch_size: u64,
        world_size: u64,
        drop_last: bool,
    ) -> Result<Self> {
        let left = samples - position;
        let size = batch_size.saturating_mul(world_size);
        let count = if drop_last {
            left / size
        } else {
            left.div_ceil(size)
        };
        if left < count * world_size {
            let which = if position > 0 {
                " left in this epoch"
            } else {
                ""
            };
            let cause = format!(
                "{world_size} ranks cannot get equally many batches from the {left} samples{which} \
                 at a batch size of {batch_size}, unless a sample is repeated or left out"
            );
            let remedy = match (left < world_size, position > 0) {
                (true, true) => {
                    "use fewer ranks, or go on to the next epoch with set_epoch; \
                     drop_last=True avoids this"
                }
                (true, false) => "use fewer ranks or more samples, or pass drop_last=True",
                (false, _) => {
                    "use a larger batch_size or a number of ranks that divides the samples, \
                     or pass drop_last=True"
                }
            };
            return Err(Error::usage(cause).remedy(remedy));
        }
        Ok(Self {
            position,
            samples,
            size,
            world_size,
            count,
        })
    }
}

/// The positions that each step covers.
impl Iterator for EvenSteps {
    type Item = Range<u64>;

    fn next(&mut self) -> Option<Range<u64>> {
        self.count = self.count.checked_sub(1)?;
        // The last step must be left one sample for each rank.
        let reserved = self.count.min(1) * self.world_size;
        let start = self.position;
        self.position += self.size.min(self.samples - start - reserved);
        Some(start..self.position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steps_cover_what_is_left_and_starve_no_rank_or_else_are_refused() {
        for (samples, position) in
            (0..60).flat_map(|samples| [(samples, 0), (samples, samples / 3)])
        {
            for (batch, world) in (1..6).flat_map(|batch| (1..8).map(move |world| (batch, world))) {
                let left = samples - position;
                let impossible = (1..world).contains(&left) || batch == 1 && left % world != 0;
                let steps = EvenSteps::new(samples, position, batch, world, false);
                assert_eq!(
                    steps.is_err(),
                    impossible,
                    "{left} samples, {world} x {batch}"
                );
                let Ok(steps) = steps else { continue };
                assert!(steps.flatten().eq(position..samples));
                assert!(
                    steps
                        .into_iter()
                        .all(|step| (world..=world * batch).contains(&(step.end - step.start)))
                );
            }
        }
    }

    #[test]
    fn dropping_the_last_leaves_only_whole_steps() {
        assert_eq!(
            EvenSteps::new(13, 0, 3, 2, true)
                .unwrap()
                .collect::<Vec<_>>(),
            [0..6, 6..12]
        );
    }
}
