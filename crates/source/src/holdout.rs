//! `--holdout`: moves a share of each class from the training split to a new one.

use shardpack_runtime::{Error, ErrorExt, Result};
use twox_hash::XxHash3_64;

use crate::builder::SourceBuilder;

/// Keeps the choice unrelated to the order in which a pack with the same seed stores the samples.
const SALT: u64 = u64::from_le_bytes(*b"held out");

pub(crate) fn apply(builder: &mut SourceBuilder<'_>, seed: u64) -> Result<()> {
    let mut shares = Vec::new();
    for given in &builder.options.holdout {
        for part in given.split(',') {
            shares.push(parse(part)?);
        }
    }
    if shares.is_empty() {
        return Ok(());
    }
    let mut splits = builder.split_names();
    let is_only_split = splits.len() == 1;
    let Some(train) = splits
        .iter()
        .find(|name| is_only_split || name.starts_with("train"))
    else {
        let cause = "--holdout needs a split called train to take from";
        return Err(Error::usage(cause));
    };
    let mut classes = shuffled_classes(builder, train, seed);
    let sizes: Vec<usize> = classes.iter().map(Vec::len).collect();
    for (name, share) in shares {
        if splits.contains(name) {
            let cause = format!("there is a split {name} already");
            return Err(Error::usage(cause).remedy("give --holdout another name"));
        }
        let split = builder.intern_split(Some(name));
        let mut moved = 0;
        for (class, count) in classes.iter_mut().zip(apportion(&sizes, share)) {
            // Training keeps a sample of every class.
            let count = count.min(class.len() - 1);
            for (_, image) in class.drain(..count) {
                if let Some(sample) = builder.sample_mut(image) {
                    sample.split = split.clone();
                }
            }
            moved += count;
        }
        if moved == 0 {
            let cause = format!("--holdout {name}={share} comes to no samples");
            return Err(Error::usage(cause).remedy("raise the share"));
        }
        splits.insert(split);
    }
    Ok(())
}

/// For each class of a split, the hashes of its keys in order, each with its image.
fn shuffled_classes(builder: &SourceBuilder<'_>, split: &str, seed: u64) -> Vec<Vec<(u64, usize)>> {
    // The samples with no label come first, as a class of their own.
    let mut classes = vec![Vec::new(); builder.classes.names.len() + 1];
    for (image, sample) in builder.samples() {
        if *sample.split == *split {
            let key = sample.key(builder.path(image));
            let hash = XxHash3_64::oneshot_with_seed(seed ^ SALT, key.as_bytes());
            let class = sample.labels().first().map_or(0, |&id| id as usize + 1);
            classes[class].push((hash, image));
        }
    }
    classes.retain(|class| !class.is_empty());
    for class in &mut classes {
        class.sort_unstable();
    }
    classes
}

/// A split's name and its share, from `val=0.1` or `val=10%`.
fn parse(given: &str) -> Result<(&str, f64)> {
    if let Some((name, share)) = given.split_once('=')
        && let Some(share) = parse_share(share.trim())
        && share > 0.0
        && share < 1.0
    {
        return Ok((name.trim(), share));
    }
    let cause = format!("--holdout {given:?} is not a name and a share between 0 and 1");
    Err(Error::usage(cause).remedy("write it as val=0.1"))
}

fn parse_share(text: &str) -> Option<f64> {
    match text.strip_suffix('%') {
        Some(percent) => Some(percent.parse::<f64>().ok()? / 100.0),
        None => text.parse().ok(),
    }
}

/// Each class's share, rounded so that the total is the share of all: the largest remainders round
/// up.
fn apportion(sizes: &[usize], share: f64) -> Vec<usize> {
    let exact = |at: usize| sizes[at] as f64 * share;
    let mut counts: Vec<usize> = (0..sizes.len()).map(|at| exact(at) as usize).collect();
    let total = (sizes.iter().sum::<usize>() as f64 * share).round() as usize;
    let mut by_remainder: Vec<usize> = (0..sizes.len()).collect();
    by_remainder.sort_by(|&a, &b| exact(b).fract().total_cmp(&exact(a).fract()));
    let missing = total.saturating_sub(counts.iter().sum());
    for &at in by_remainder.iter().take(missing) {
        counts[at] += 1;
    }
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
