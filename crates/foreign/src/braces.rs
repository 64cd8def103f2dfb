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
