//! Joins the inputs' tables of objects into the one that the new generation has.

use shardpack_format::manifest::{ObjectTable, Segment};
use shardpack_objects::merge_tables;
use shardpack_reader_core::Catalog;
use shardpack_runtime::Result;
use shardpack_source::{Warning, examples, new_warning};

/// For every split, or `only` one. An annotated input that has no table is scanned for it.
pub(super) fn merged_table(
    catalogs: &[Catalog],
    only: Option<&str>,
    warnings: &mut Vec<Warning>,
) -> Result<Option<ObjectTable>> {
    let mut tables = Vec::new();
    for catalog in catalogs {
        if !catalog.appears_annotated()? {
            continue;
        }
        let mut taken = Vec::new();
        for (name, split) in &catalog.manifest().splits {
            if only.is_none_or(|only| only == name) {
                taken.extend(split.segments.iter().map(|segment| segment.generation));
            }
        }
        for (generation, table) in catalog.object_tables(&Segment::samples)? {
            if taken.contains(&generation) {
                tables.push(table);
            }
        }
    }
    if tables.is_empty() {
        return Ok(None);
    }
    let (merged, clashes) = merge_tables(&tables);
    if !clashes.is_empty() {
        let ids = Vec::from_iter(clashes.iter().map(ToString::to_string));
        let message = format!(
            "the inputs' annotations give the ids {} to different classes, so objects with those \
             ids cannot be read; to keep them, pack the sources into one dataset with --append",
            examples(&ids)
        );
        warnings.push(new_warning("category-clash", message));
    }
    Ok(Some(merged))
}
