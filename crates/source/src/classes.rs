//! Settles the class list, and with it the number that each label is.

use shardpack_runtime::{ErrorExt, Result};

use crate::SkipKind;
use crate::class_ids::{ClassOrder, Classes};
use crate::class_list::{self, ClassList};
use crate::draft::Draft;

/// Every number below the largest is a class, so a stray id must not make millions of them.
const MAX_NUMBER: u32 = 999_999;

pub(crate) fn settle(draft: &mut Draft<'_>) -> Result<()> {
    let Classes {
        names: found,
        order,
        names_of_numbers,
        ..
    } = std::mem::take(&mut draft.classes);
    let numbers: Vec<Option<u32>> = found.iter().map(|name| name.parse().ok()).collect();
    let are_numbers =
        order == ClassOrder::Numbers && !found.is_empty() && numbers.iter().all(Option::is_some);
    let by_number = |numbers: Vec<Option<u32>>| {
        let ids: Vec<_> = numbers
            .into_iter()
            .map(|number| number.filter(|&number| number <= MAX_NUMBER))
            .collect();
        let name = |id: u32| {
            names_of_numbers
                .get(&id)
                .cloned()
                .unwrap_or_else(|| id.to_string())
        };
        (
            (0..ids.iter().flatten().max().map_or(0, |most| most + 1))
                .map(name)
                .collect(),
            ids,
        )
    };
    let mut complaint = format!(
        "is not a number from 0 to {MAX_NUMBER}; to use it as a name, list the classes with --classes"
    );
    let (names, ids): (Vec<String>, Vec<Option<u32>>) = match draft.options.classes.as_deref() {
        given if draft.options.lists_classes() && given.is_none_or(|given| given != "numeric") => {
            complaint = "is not in the --classes list".into();
            let list = match given {
                Some(given) => class_list::read(draft, given, &found)?,
                None => ClassList::of_names(draft.options.class_names.clone())
                    .map_err(|error| error.at("classes"))?,
            };
            let ids = list.ids(&found, are_numbers.then_some(&numbers[..]));
            (list.names, ids)
        }
        None if order == ClassOrder::Given => {
            (found.clone(), (0..found.len() as u32).map(Some).collect())
        }
        None if !are_numbers => {
            let mut sorted = found.clone();
            sorted.sort_unstable();
            let ids = found
                .iter()
                .map(|name| sorted.binary_search(name).ok().map(|id| id as u32))
                .collect();
            (sorted, ids)
        }
        _ => by_number(numbers),
    };
    draft.source.numbered = are_numbers
        || draft
            .options
            .classes
            .as_deref()
            .is_some_and(|given| given == "numeric");
    for image in draft.images() {
        let Some(sample) = draft.sample(image) else {
            continue;
        };
        match sample.labels.iter().find(|&&id| ids[id as usize].is_none()) {
            Some(&id) => draft.reject(
                image,
                SkipKind::BadLabel,
                format!("its class {:?} {complaint}", found[id as usize]),
            ),
            None => {
                sample
                    .labels
                    .iter_mut()
                    .for_each(|id| *id = ids[*id as usize].unwrap_or_default());
                sample.labels.sort_unstable();
                sample.labels.dedup();
            }
        }
    }
    let several = draft
        .entries()
        .any(|(_, entry)| entry.sample.labels.len() > 1);
    draft.source.multi_label |= several;
    (draft.classes.names, draft.classes.order) = (names, order);
    Ok(())
}
