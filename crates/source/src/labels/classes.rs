//! Fixes the list of classes, and with it the number that each label is.

use std::collections::BTreeMap;

use shardpack_format::manifest::ObjectTable;
use shardpack_objects::Format;
use shardpack_runtime::{ErrorExt, Result};

use super::class_list::{self, ClassList};
use crate::SkipKind;
use crate::builder::{ClassIds, ClassOrder, SourceBuilder, category_id, object_table};

/// Every number below the largest is a class, so a stray id must not make millions of them.
const MAX_NUMBER: u32 = 999_999;

struct Numbering {
    /// The final classes.
    names: Vec<String>,
    /// The final id of each class that was found, unless it can have none.
    ids: Vec<Option<u32>>,
}

pub(crate) fn assign_ids(builder: &mut SourceBuilder<'_>) -> Result<()> {
    let options = builder.options;
    let ClassIds {
        names: found,
        order,
        names_of_numbers,
        are_of_objects,
        ..
    } = std::mem::take(&mut builder.classes);
    let numbers: Vec<Option<u32>> = found.iter().map(|name| name.parse().ok()).collect();
    let are_numbers =
        order == ClassOrder::Numbers && !found.is_empty() && numbers.iter().all(Option::is_some);
    let wants_numbers = options
        .classes
        .as_ref()
        .is_some_and(|given| given == "numeric");
    let has_list = options.lists_classes() && !wants_numbers;

    let numbering = if has_list {
        let list = match &options.classes {
            Some(given) => class_list::read(builder, given, &found)?,
            None => ClassList::of_names(options.class_names.clone())
                .map_err(|error| error.at("classes"))?,
        };
        // One split's table may have numbers where another split has folders.
        let has_numbers = are_numbers || !options.split_labels.is_empty();
        let ids = list.ids(&found, has_numbers.then_some(&numbers[..]));
        Numbering {
            names: list.names,
            ids,
        }
    } else if wants_numbers || are_numbers {
        Numbering::by_number(numbers, &names_of_numbers)
    } else if order == ClassOrder::Given {
        Numbering::as_found(&found)
    } else {
        Numbering::sorted(&found)
    };
    let why_no_id = if has_list {
        "is not in the --classes list".into()
    } else {
        format!(
            "is not a number from 0 to {MAX_NUMBER}; \
             to use it as a name, list the classes with --classes"
        )
    };
    renumber(builder, &found, &numbering.ids, &why_no_id);
    if are_of_objects {
        builder.source.objects = Some(numbering.object_table(&found));
    }
    builder.source.numbered = are_numbers || wants_numbers;
    builder.classes.names = numbering.names;
    builder.classes.order = order;
    Ok(())
}

/// Gives each sample its final labels, or rejects it if one of its classes has no id.
fn renumber(
    builder: &mut SourceBuilder<'_>,
    found: &[String],
    ids: &[Option<u32>],
    why_no_id: &str,
) {
    let mut labels = Vec::new();
    for image in 0..builder.image_count() {
        let Some(sample) = builder.sample_mut(image) else {
            continue;
        };
        if let Some(&label) = sample
            .labels()
            .iter()
            .find(|&&label| ids[label as usize].is_none())
        {
            let reason = format!("its class {:?} {why_no_id}", found[label as usize]);
            builder.reject(image, SkipKind::BadLabel, &reason);
            continue;
        }
        labels.clear();
        labels.extend(
            sample
                .labels()
                .iter()
                .filter_map(|&label| ids[label as usize]),
        );
        labels.sort_unstable();
        labels.dedup();
        sample.set_labels(&labels);
        if labels.len() > 1 {
            builder.source.multi_label = true;
        }
    }
}

impl Numbering {
    /// The table for annotations that call the classes by the names that were found.
    fn object_table(&self, found: &[String]) -> ObjectTable {
        let mut classes = Vec::from_iter(self.names.iter().map(|name| (None, name)));
        for (name, id) in found.iter().zip(&self.ids) {
            let Some(at) = id.map(|id| id as usize) else {
                continue;
            };
            if let Some(earlier) = classes[at].0.replace(category_id(name)) {
                classes.push((Some(earlier), &self.names[at]));
            }
        }
        object_table(Format::Coco, classes.into_iter())
    }

    fn as_found(found: &[String]) -> Self {
        Self {
            names: found.to_vec(),
            ids: (0..found.len() as u32).map(Some).collect(),
        }
    }

    fn sorted(found: &[String]) -> Self {
        let mut names = found.to_vec();
        names.sort_unstable();
        let id_of = |name| names.binary_search(name).ok().map(|id| id as u32);
        let ids = found.iter().map(id_of).collect();
        Self { names, ids }
    }

    fn by_number(mut ids: Vec<Option<u32>>, names_of_numbers: &BTreeMap<u32, String>) -> Self {
        for id in &mut ids {
            *id = id.filter(|&number| number <= MAX_NUMBER);
        }
        let count = ids.iter().flatten().max().map_or(0, |max| max + 1);
        let name_of = |id: u32| match names_of_numbers.get(&id) {
            Some(name) => name.clone(),
            None => id.to_string(),
        };
        let names = (0..count).map(name_of).collect();
        Self { names, ids }
    }
}
