//! Patterns such as `train-{000000..000146}.tar` and `{train,val}-0.tar`, by which WebDataset's
//! users name shards.

use shardpack_runtime::{Error, ErrorExt, Result};

const MAX_NAMES: usize = 1_000_000;
const MAX_PATTERN_BYTES: usize = 4096;

/// A pair of braces in a pattern.
struct Group<'a> {
    before: &'a str,
    /// What the braces stand for.
    choices: Vec<String>,
    after: &'a str,
}

/// The names that a pattern stands for, or `None` if it is a plain name.
pub(crate) fn expand(pattern: &str) -> Result<Option<Vec<String>>> {
    if pattern.len() > MAX_PATTERN_BYTES || first_group(pattern).is_none() {
        return Ok(None);
    }
    let mut pending = vec![pattern.to_owned()];
    let mut names = Vec::new();
    let mut expansions = 0;
    while let Some(name) = pending.pop() {
        let Some(group) = first_group(&name) else {
            names.push(name);
            continue;
        };
        expansions += group.choices.len();
        if expansions > MAX_NAMES {
            let cause = format!("{pattern} stands for more than {MAX_NAMES} names");
            return Err(Error::usage(cause));
        }
        for choice in &group.choices {
            pending.push([group.before, choice, group.after].concat());
        }
    }
    names.sort_unstable();
    names.dedup();
    Ok(Some(names))
}

/// The braces that close first, if they hold a list or a range. A list around them goes before
/// them, or else each of its choices would be multiplied by all the others.
fn first_group(pattern: &str) -> Option<Group<'_>> {
    // For each open brace, where it and the commas after it are.
    let mut open: Vec<Vec<usize>> = Vec::new();
    let mut chosen: Option<Vec<usize>> = None;
    for (at, byte) in pattern.bytes().enumerate() {
        if byte == b'{' {
            open.push(vec![at]);
        } else if byte == b','
            && let Some(marks) = open.last_mut()
        {
            marks.push(at);
        } else if byte == b'}'
            && let Some(mut marks) = open.pop()
        {
            let is_list = marks.len() > 1;
            marks.push(at);
            if chosen
                .as_ref()
                .is_none_or(|inner| is_list && marks[0] < inner[0])
            {
                chosen = Some(marks);
            }
        }
    }
    let marks = chosen?;
    let between = |ends: &[usize]| pattern[ends[0] + 1..ends[1]].to_owned();
    let mut choices = Vec::from_iter(marks.windows(2).map(between));
    if let [range] = &*choices {
        choices = expand_range(range)?;
    }
    Some(Group {
        before: &pattern[..marks[0]],
        choices,
        after: &pattern[marks[marks.len() - 1] + 1..],
    })
}

/// The numbers of `first..last` or `first..last..step`, up to one more than the limit.
fn expand_range(range: &str) -> Option<Vec<String>> {
    let (first, rest) = range.split_once("..")?;
    let (last, step) = rest.split_once("..").unwrap_or((rest, "1"));
    let is_padded = |end: &str| end.len() > 1 && end.starts_with('0');
    let width = if is_padded(first) || is_padded(last) {
        first.len().max(last.len())
    } else {
        0
    };
    let first: u64 = first.parse().ok()?;
    let last: u64 = last.parse().ok()?;
    let step: usize = step.parse().ok()?;

    let distances = (0..=first.abs_diff(last)).step_by(step.max(1));
    let mut numbers = Vec::new();
    for distance in distances.take(MAX_NAMES + 1) {
        let number = if first <= last {
            first + distance
        } else {
            first - distance
        };
        numbers.push(format!("{number:0width$}"));
    }
    Some(numbers)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(pattern: &str) -> Vec<String> {
        expand(pattern).unwrap().unwrap()
    }

    #[test]
    fn the_pattern_of_many_shards_with_gaps_stands_for_them() {
        let numbers = (0..400).filter(|number| number % 20 != 7);
        let names = Vec::from_iter(numbers.map(|number| format!("train-{number:06}.tar")));
        let paths = Vec::from_iter(names.iter().map(String::as_str));
        let pattern = shardpack_format::names::pattern(&paths);
        assert!(pattern.len() < 700, "{pattern}");
        assert_eq!(expand(&pattern).unwrap(), Some(names));
    }

    #[test]
    fn ranges_keep_their_padding_and_may_step_or_fall() {
        assert_eq!(
            names("a-{08..10}.tar"),
            ["a-08.tar", "a-09.tar", "a-10.tar"]
        );
        assert_eq!(names("{9..10}"), ["10", "9"]);
        assert_eq!(names("{0..5..2}"), ["0", "2", "4"]);
        assert_eq!(names("{5..0..2}"), ["1", "3", "5"]);
        assert_eq!(names("{1..2..0}"), ["1", "2"]);
    }

    #[test]
    fn groups_multiply_and_nest_and_give_each_name_once() {
        assert_eq!(names("{b,a}-{0..1}"), ["a-0", "a-1", "b-0", "b-1"]);
        assert_eq!(names("{a,b{1,2}}"), ["a", "b1", "b2"]);
    }

    #[test]
    fn other_braces_are_part_of_a_plain_name() {
        for name in ["a.tar", "{a}.tar", "{a..c}", "{0..1", "}0..1{", "{0..1..x}"] {
            assert_eq!(expand(name).unwrap(), None, "{name}");
        }
    }

    #[test]
    fn too_many_names_are_refused() {
        let error = expand("{0..99999999999}").unwrap_err();
        assert!(error.cause().ends_with("more than 1000000 names"));
    }
}
