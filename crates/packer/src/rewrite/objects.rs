//! Keeps the tables of objects right through a change of the samples.

use std::collections::{BTreeSet, HashSet};

use shardpack_format::manifest::{Category, Manifest, ObjectTable, Segment};
use shardpack_objects::{Format, voc_table};
use shardpack_reader_core::Catalog;
use shardpack_runtime::Result;

/// VOC's classes are whatever its files name, so a changed file may bring a new one.
pub(super) fn add_voc_names(manifest: &mut Manifest, generation: u32, names: BTreeSet<String>) {
    let record = manifest
        .generations
        .iter_mut()
        .find(|it| it.number == generation);
    let is_voc = |table: &&mut ObjectTable| table.formats == [Format::Voc.name()];
    let Some(table) = record.and_then(|it| it.objects.as_mut()).filter(is_voc) else {
        return;
    };
    for category in voc_table(names).categories {
        if !table.categories.contains(&category) {
            table.categories.push(category);
        }
    }
}

/// An object's label is its class's place among the names of all tables. Where those have changed,
/// the first table gets the old names in their old order, so that no label changes.
pub(super) fn keep_labels(before: &Catalog, manifest: &mut Manifest) -> Result<()> {
    let tables = |manifest: &Manifest| {
        Vec::from_iter(
            manifest
                .generations
                .iter()
                .filter_map(|it| it.objects.clone()),
        )
    };
    if tables(before.manifest()) == tables(manifest) {
        return Ok(());
    }
    let old_tables = before.object_tables(&Segment::samples)?;
    let Some(first) = manifest
        .generations
        .iter_mut()
        .find_map(|it| it.objects.as_mut())
    else {
        return Ok(());
    };
    let mut rest = std::mem::take(&mut first.categories);
    let mut seen = HashSet::new();
    for Category { name, .. } in old_tables.values().flat_map(|table| &table.categories) {
        if !seen.insert(name) {
            continue;
        }
        let own = rest.iter().position(|category| category.name == *name);
        let unused = || Category {
            id: None,
            name: name.clone(),
        };
        first
            .categories
            .push(own.map_or_else(unused, |at| rest.remove(at)));
    }
    first.categories.extend(rest);
    Ok(())
}
