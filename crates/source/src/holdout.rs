//! `--holdout`: moves a share of each class from the training split to a new one.

use std::collections::BTreeMap;

use shardpack_runtime::{Error, ErrorExt, Result};
use twox_hash::XxHash3_64;

use crate::draft::Draft;

/// Keeps the choice unrelated to the order in which a pack with the same seed stores the samples.
const SALT: u64 = u64::from_le_bytes(*b"held out");

pub(crate) fn apply(draft: &mut Draft<'_>, seed: u64) -> Result<()> {
    let shares: Vec<(&str, f64)> = draft
        .options
        .holdout
        .iter()
        .flat_map(|given| given.split(','))
        .map(parse)
        .collect::<Result<_>>()?;
    if shares.is_empty() {
        return Ok(());
    }
    let mut splits: Vec<_> = draft
        .entries()
        .map(|(_, entry)| entry.split.clone())
        .collect();
    splits.sort_unstable();
    splits.dedup();
    let from = splits
        .iter()
        .find(|split| splits.len() == 1 || split.starts_with("train"))
        .cloned();
    let Some(from) = from else {
        return Err(Error::usage(
            "--holdout needs a split called train to take from",
        ));
    };
    let mut classes: BTreeMap<Option<u32>, Vec<(u64, usize)>> = BTreeMap::new();
    for (image, entry) in draft.entries().filter(|(_, entry)| entry.split == from) {
        let hash = XxHash3_64::oneshot_with_seed(
            seed ^ SALT,
            entry.sample.key(draft.path(image)).as_bytes(),
        );
        classes
            .entry(entry.sample.labels.first().copied())
            .or_default()
            .push((hash, image));
    }
    let mut classes: Vec<_> = classes.into_values().collect();
    classes.iter_mut().for_each(|class| class.sort_unstable());
    let sizes: Vec<usize> = classes.iter().map(Vec::len).collect();
    for (name, share) in shares {
        if splits.iter().any(|split| **split == *name) {
            return Err(Error::usage(format!("there is a split {name} already"))
                .remedy("give --holdout another name"));
        }
        let (split, mut moved) = (draft.split(Some(name)), 0);
        for (class, count) in classes.iter_mut().zip(apportion(&sizes, share)) {
            // Training keeps a sample of every class.
            for (_, image) in class.drain(..count.min(class.len() - 1)) {
                draft
                    .entry(image)
                    .into_iter()
                    .for_each(|entry| entry.split = split.clone());
                moved += 1;
            }
        }
        if moved == 0 {
            return Err(
                Error::usage(format!("--holdout {name}={share} comes to no samples"))
                    .remedy("raise the share"),
            );
        }
        splits.push(split);
    }
    Ok(())
}

fn parse(given: &str) -> Result<(&str, f64)> {
    let share = |text: &str| match text.strip_suffix('%') {
        Some(percent) => percent.parse().ok().map(|percent: f64| percent / 100.0),
        None => text.parse().ok(),
    };
    let parsed = given
        .split_once('=')
        .and_then(|(name, text)| Some((name.trim(), share(text.trim())?)));
    parsed
        .filter(|(_, share)| *share > 0.0 && *share < 1.0)
        .ok_or_else(|| {
            Error::usage(format!(
                "--holdout {given:?} is not a name and a share between 0 and 1"
            ))
            .remedy("write it as val=0.1")
        })
}

/// Each class's share, rounded so that the total is the share of all: the largest remainders round up.
fn apportion(sizes: &[usize], share: f64) -> Vec<usize> {
    let exact = |at: usize| sizes[at] as f64 * share;
    let mut counts: Vec<usize> = (0..sizes.len()).map(|at| exact(at) as usize).collect();
    let total = (sizes.iter().sum::<usize>() as f64 * share).round() as usize;
    let mut by_remainder: Vec<usize> = (0..sizes.len()).collect();
    by_remainder.sort_by(|&a, &b| exact(b).fract().total_cmp(&exact(a).fract()));
    let missing = total.saturating_sub(counts.iter().sum());
    by_remainder
        .into_iter()
        .take(missing)
        .for_each(|at| counts[at] += 1);
    counts
}

#[cfg(test)]
mod tests {
    #[test]
    fn small_classes_add_up_to_the_share_of_the_whole() {
        assert_eq!(
            super::apportion(&[4, 4, 4, 4, 4, 30], 0.1),
            [1, 1, 0, 0, 0, 3]
        );
    }
}
