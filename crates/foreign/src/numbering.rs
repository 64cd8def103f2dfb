//! The numbers in shards' names, which give their order and show when one is missing.

use std::collections::{BTreeMap, BTreeSet};

use crate::Problem;

const MAX_GAPS_NAMED: usize = 100;

pub(crate) fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The count in a name such as `train-00003-of-01024`, and where its `-of-` starts.
pub(crate) fn total(path: &str) -> Option<(u64, usize)> {
    let at = path.rfind("-of-")?;
    Some((
        path[at + 4..]
            .split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()?,
        at,
    ))
}

/// What precedes a shard's number, the number, and its digits.
pub(crate) fn numbered(path: &str) -> Option<(&str, u64, &str)> {
    let end = total(path)
        .map(|(_, at)| at)
        .or_else(|| Some(path.rfind(|c: char| c.is_ascii_digit())? + 1))?;
    let before = path[..end].trim_end_matches(|c: char| c.is_ascii_digit());
    (before.len() >= path.len() - base_name(path).len()).then_some((
        before,
        path[before.len()..end].parse().ok()?,
        &path[before.len()..end],
    ))
}

/// The shards that the numbers of these call for, and that are not among them.
pub(crate) fn gaps(paths: &[&str]) -> Vec<Problem> {
    let mut series = BTreeMap::<_, (&str, BTreeSet<u64>)>::new();
    for (path, (before, number, _)) in paths
        .iter()
        .filter_map(|path| Some((path, numbered(path)?)))
    {
        series
            .entry((before, total(path).map(|(count, _)| count)))
            .or_insert((path, BTreeSet::new()))
            .1
            .insert(number);
    }
    let mut problems = Vec::new();
    for ((before, count), (example, numbers)) in series {
        let (Some(&least), Some(&most), Some((_, _, digits))) =
            (numbers.first(), numbers.last(), numbered(example))
        else {
            continue;
        };
        let expected = match count {
            _ if paths.len() == 1 => continue,
            Some(count) if most < count => 0..count,
            Some(count) => 1..count.saturating_add(1),
            // Numbers that lie far apart are dates or ids, and count nothing.
            None if most - least > 2 * numbers.len() as u64 + 8 => continue,
            None => least..most,
        };
        for number in expected
            .filter(|number| !numbers.contains(number))
            .take(MAX_GAPS_NAMED)
        {
            let path = format!(
                "{before}{number:0width$}{}",
                &example[before.len() + digits.len()..],
                width = digits.len()
            );
            problems.push(Problem::error("missing", &path, "it is missing, which leaves a gap in the shards' numbers; download it, or number the others anew"));
        }
    }
    problems
}

#[cfg(test)]
mod tests {
    use super::*;

    fn missing(paths: &[&str]) -> Vec<String> {
        gaps(paths).into_iter().map(|gap| gap.shard).collect()
    }

    #[test]
    fn a_gap_is_named_like_its_neighbours() {
        assert_eq!(
            missing(&["x/a-08.tar", "x/a-11.tar"]),
            ["x/a-09.tar", "x/a-10.tar"]
        );
        assert_eq!(missing(&["a-0.tar", "b-2.tar", "a-2.tar"]), ["a-1.tar"]);
    }

    #[test]
    fn a_total_shows_gaps_at_the_ends_whether_numbers_start_at_zero_or_one() {
        assert_eq!(missing(&["a-1-of-4", "a-2-of-4"]), ["a-0-of-4", "a-3-of-4"]);
        assert_eq!(missing(&["a-2-of-3", "a-3-of-3"]), ["a-1-of-3"]);
    }

    #[test]
    fn dates_folders_and_a_lone_shard_show_no_gap() {
        assert!(missing(&["a-20240101.tar", "a-20240301.tar"]).is_empty());
        assert!(missing(&["1/a.tar", "3/a.tar"]).is_empty());
        assert!(missing(&["a-1-of-4"]).is_empty());
    }
}
