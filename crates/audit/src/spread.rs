//! A few of many samples, at even steps, when their number is not known in advance.

/// It keeps from half as many to this many, once it has been offered so many.
const CAPACITY: usize = 128;

#[derive(Debug, Clone, Default)]
pub(crate) struct Spread {
    kept: Vec<usize>,
    offered: u64,
    last: Option<usize>,
    /// Each one halves the share that is kept.
    thinnings: u32,
}

impl Spread {
    /// The same index twice in a row counts once.
    pub(crate) fn offer(&mut self, index: usize) {
        if self.last.replace(index) == Some(index) {
            return;
        }
        if self.offered.is_multiple_of(1 << self.thinnings) {
            self.kept.push(index);
        }
        self.offered += 1;
        if self.kept.len() == CAPACITY {
            self.kept = self.kept.iter().copied().step_by(2).collect();
            self.thinnings += 1;
        }
    }

    pub(crate) fn offered(&self) -> u64 {
        self.offered
    }

    /// The kept index that is nearest below the one that was offered with this number.
    pub(crate) fn near(&self, number: u64) -> usize {
        self.kept[(number >> self.thinnings) as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_even_steps_in_bounded_memory() {
        let mut spread = Spread::default();
        for index in 0..10_000 {
            spread.offer(index);
            spread.offer(index);
            assert!(spread.kept.len() < CAPACITY);
            assert!(index - spread.near(index as u64) <= index / 63);
        }
        assert_eq!(spread.offered(), 10_000);
    }
}
