//! Patterns such as `train-{000000..000146}.tar` and `{train,val}-0.tar`, by which WebDataset's users name shards.

use shardpack_runtime::{Error, ErrorExt, Result};

const MAX_NAMES: usize = 1_000_000;
const MAX_PATTERN_BYTES: usize = 4096;

/// The names that a pattern stands for, or `None` if it is a plain name.
pub(crate) fn expand(pattern: &str) -> Result<Option<Vec<String>>> {
    if pattern.len() > MAX_PATTERN_BYTES || first_group(pattern).is_none() {
        return Ok(None);
    }
    let (mut open, mut names, mut made) = (vec![pattern.to_owned()], Vec::new(), 0);
    while let Some(name) = open.pop() {
        let Some((before, choices, after)) = first_group(&name) else {
            names.push(name);
            continue;
        };
        made += choices.len();
        if made > MAX_NAMES {
            return Err(Error::usage(format!(
                "{pattern} stands for more than {MAX_NAMES} names"
            )));
        }
        open.extend(
            choices
                .iter()
                .map(|choice| format!("{before}{choice}{after}")),
        );
    }
    names.sort_unstable();
    names.dedup();
    Ok(Some(names))
}

/// What precedes the first innermost braces, what they stand for, and what follows.
fn first_group(pattern: &str) -> Option<(&str, Vec<String>, &str)> {
    let (start, after) = pattern.split_once('}')?;
    let (before, inside) = start.rsplit_once('{')?;
    if inside.contains(',') {
        return Some((before, inside.split(',').map(String::from).collect(), after));
    }
    let (first, rest) = inside.split_once("..")?;
    let (last, step) = rest.split_once("..").unwrap_or((rest, "1"));
    let is_padded = [first, last]
        .iter()
        .any(|end| end.len() > 1 && end.starts_with('0'));
    let width = if is_padded {
        first.len().max(last.len())
    } else {
        0
    };
    let (first, last, step) = (
        first.parse::<u64>().ok()?,
        last.parse::<u64>().ok()?,
        step.parse::<usize>().ok()?,
    );
    let distances = (0..=first.abs_diff(last))
        .step_by(step.max(1))
        .take(MAX_NAMES + 1);
    let numbers = distances.map(|distance| {
        if first <= last {
            first + distance
        } else {
            first - distance
        }
    });
    Some((
        before,
        numbers.map(|number| format!("{number:0width$}")).collect(),
        after,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(pattern: &str) -> Vec<String> {
        expand(pattern).unwrap().unwrap()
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
