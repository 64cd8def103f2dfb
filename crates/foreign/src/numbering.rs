//! Shards that are missing, by the numbers in the names of the others.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use crate::Problem;
use crate::file_names::NumberedPath;

/// For each series.
const MAX_REPORTED: usize = 100;

/// Shards whose paths agree up to the number, and in the total.
struct Series<'a> {
    example: NumberedPath<'a>,
    numbers: BTreeSet<u64>,
}

/// The shards that the numbers of these call for, and that are not among them.
pub(crate) fn gaps(paths: &[&str]) -> Vec<Problem> {
    if paths.len() == 1 {
        return Vec::new();
    }
    let mut all_series = BTreeMap::new();
    for path in paths.iter().copied().filter_map(NumberedPath::parse) {
        let empty = Series {
            example: path,
            numbers: BTreeSet::new(),
        };
        let series = all_series.entry((path.before, path.total)).or_insert(empty);
        series.numbers.insert(path.number);
    }

    let mut problems = Vec::new();
    for series in all_series.values() {
        let Some(expected) = series.expected_numbers() else {
            continue;
        };
        let missing = expected.filter(|number| !series.numbers.contains(number));
        for number in missing.take(MAX_REPORTED) {
            let path = series.example.with_number(number);
            let cause = "it is missing, which leaves a gap in the shards' numbers";
            let problem = Problem::error("missing", &path, cause);
            problems.push(problem.remedy("download it, or number the others anew"));
        }
    }
    problems
}

impl Series<'_> {
    fn expected_numbers(&self) -> Option<Range<u64>> {
        let min = *self.numbers.first()?;
        let max = *self.numbers.last()?;
        match self.example.total {
            Some(total) if max < total => Some(0..total),
            Some(total) => Some(1..total.saturating_add(1)),
            // Numbers that lie far apart are dates or ids, and count nothing.
            None if max - min > 2 * self.numbers.len() as u64 + 8 => None,
            None => Some(min..max),
        }
    }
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
