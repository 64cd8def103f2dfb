//! Labels that take the place of the layout's (from a table, a tool's export, a pattern or `.cls`
//! files), and the classes that they come to.

pub(crate) mod class_list;
pub(crate) mod classes;
mod cls;
mod exports;
mod pattern;
pub(crate) mod relabel;
pub(crate) mod warnings;

use shardpack_runtime::{Error, ErrorExt, Result};

use crate::builder::SourceBuilder;
use crate::table::{self, TableFile, TableKind};

pub(crate) fn apply(builder: &mut SourceBuilder<'_>) -> Result<()> {
    let options = builder.options;
    let for_all = options.labels.iter().map(|given| (None, given));
    let for_splits = options.split_labels.iter();
    let mut tables = Vec::new();
    for (split, given) in for_all.chain(for_splits.map(|(split, given)| (Some(split), given))) {
        let (path, bytes) = builder.read_option(given)?;
        let split = split.cloned();
        tables.push(TableFile { path, bytes, split });
    }
    if !tables.is_empty() {
        return table::apply(builder, tables, TableKind::Labels);
    }
    let exported = exports::read(builder)?;
    if !exported.is_empty() {
        return table::apply(builder, exported, TableKind::Export);
    }
    if options.names_columns() && builder.source.layout != "huggingface" {
        let cause =
            "--path-column, --label-column, --label-separator and --box-format need a table";
        return Err(Error::usage(cause).remedy("name it with --labels"));
    }
    match &options.label_regex {
        Some(regex) => pattern::apply(builder, regex),
        None => cls::apply(builder),
    }
}
