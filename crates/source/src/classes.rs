//! Settles the class list, and with it the number that each label is.

use std::collections::HashMap;
use std::ffi::OsStr;

use serde_json::Value;
use shardpack_storage::{Error, Result, printable};

use crate::draft::{ClassOrder, Classes, Draft};
use crate::{SkipKind, text};

/// Every number below the largest is a class, so a stray id must not make millions of them.
const MOST_NUMBER: u32 = 999_999;

pub(crate) fn settle(draft: &mut Draft<'_>) -> Result<()> {
    let Classes { names: found, order, names_of_numbers, .. } = std::mem::take(&mut draft.classes);
    let numbers: Vec<Option<u32>> = found.iter().map(|name| name.parse().ok()).collect();
    let are_numbers =
        order == ClassOrder::Numbers && !found.is_empty() && numbers.iter().all(Option::is_some);
    let by_number = |numbers: Vec<Option<u32>>| {
        let ids: Vec<_> =
            numbers.into_iter().map(|number| number.filter(|&number| number <= MOST_NUMBER)).collect();
        let name = |id: u32| names_of_numbers.get(&id).cloned().unwrap_or_else(|| id.to_string());
        ((0..ids.iter().flatten().max().map_or(0, |most| most + 1)).map(name).collect(), ids)
    };
    let mut complaint = format!(
        "is not a number from 0 to {MOST_NUMBER}; to use it as a name, list the classes with --classes"
    );
    let (names, ids): (Vec<String>, Vec<Option<u32>>) = match draft.options.classes.as_deref() {
        given if draft.options.lists_classes() && given.is_none_or(|given| given != "numeric") => {
            complaint = "is not in the --classes list".into();
            let list = match given {
                Some(given) => read_list(draft, given, &found)?,
                None => distinct(draft.options.class_names.clone()).map_err(|error| error.at("classes"))?,
            };
            by_list(list, &found, are_numbers.then_some(numbers))
        }
        None if order == ClassOrder::Given => (found.clone(), (0..found.len() as u32).map(Some).collect()),
        None if !are_numbers => {
            let mut sorted = found.clone();
            sorted.sort_unstable();
            let ids = found.iter().map(|name| sorted.binary_search(name).ok().map(|id| id as u32)).collect();
            (sorted, ids)
        }
        _ => by_number(numbers),
    };
    draft.source.numbered =
        are_numbers || draft.options.classes.as_deref().is_some_and(|given| given == "numeric");
    for image in draft.images() {
        let Some(sample) = draft.sample(image) else { continue };
        match sample.labels.iter().find(|&&id| ids[id as usize].is_none()) {
            Some(&id) => draft.reject(
                image,
                SkipKind::BadLabel,
                format!("its class {:?} {complaint}", found[id as usize]),
            ),
            None => {
                sample.labels.iter_mut().for_each(|id| *id = ids[*id as usize].unwrap_or_default());
                sample.labels.sort_unstable();
                sample.labels.dedup();
            }
        }
    }
    let several = draft.entries().any(|(_, entry)| entry.sample.labels.len() > 1);
    draft.source.multi_label |= several;
    (draft.classes.names, draft.classes.order) = (names, order);
    Ok(())
}

/// Labels are found in the list by name, or by position if they are numbers and it holds names.
fn by_list(
    list: Vec<String>,
    found: &[String],
    numbers: Option<Vec<Option<u32>>>,
) -> (Vec<String>, Vec<Option<u32>>) {
    let mut known = Classes::default();
    list.iter().for_each(|name| _ = known.id(name));
    let in_list = |id: Option<u32>| id.filter(|&id| (id as usize) < list.len());
    let by_name: Vec<_> = found.iter().map(|name| in_list(Some(known.id(name)))).collect();
    let ids = numbers
        .filter(|_| by_name.iter().all(Option::is_none))
        .map_or(by_name, |numbers| numbers.into_iter().map(in_list).collect());
    (list, ids)
}

/// A JSON list or one name a line, which may be followed by a description as in ImageNet's lists.
fn read_list(draft: &mut Draft<'_>, given: &OsStr, found: &[String]) -> Result<Vec<String>> {
    let (path, bytes) = draft.read_option(given)?;
    let (text, bad) = (text::decode(&bytes), |cause: String| Error::data(cause).at(printable(&path)));
    let mut list: Vec<String> = match serde_json::from_str(&text) {
        Ok(Value::Array(names)) => names.iter().map(crate::table::cell_text).map(Into::into).collect(),
        Ok(Value::Object(_)) => {
            return Err(bad("it is a JSON object, whose order is not sure".into()).remedy("give a list"));
        }
        _ => text::lines(&text).map(|(_, line)| line.trim_matches('"').into()).collect(),
    };
    let first_word = |line: &String| line.split([' ', '\t', ',']).next().unwrap_or_default().to_owned();
    let found: std::collections::HashSet<&String> = found.iter().collect();
    if !list.iter().any(|line| found.contains(line))
        && list.iter().any(|line| found.contains(&first_word(line)))
    {
        let words: Vec<String> = list.iter().map(first_word).collect();
        list = if words.iter().all(|word| word.parse::<u32>().is_ok()) { list } else { words };
    }
    distinct(list).map_err(|error| error.at(printable(&path)))
}

fn distinct(list: Vec<String>) -> Result<Vec<String>> {
    let (mut seen, mut lines) = (Classes::default(), HashMap::new());
    match list.iter().enumerate().find_map(|(at, name)| Some((lines.insert(seen.id(name), at)?, at, name))) {
        Some((first, second, name)) => {
            Err(Error::data(format!("it has {name:?} twice, as class {first} and class {second}"))
                .remedy("rename one"))
        }
        None if list.is_empty() => Err(Error::data("it lists no classes")),
        None => Ok(list),
    }
}
