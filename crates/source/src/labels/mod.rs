//! Labels that take the place of the layout's (from a table, a pattern or `.cls` files), and the
//! classes that they come to.

mod class_list;
pub(crate) mod classes;
mod cls;
mod pattern;
pub(crate) mod relabel;
pub(crate) mod warnings;

use shardpack_runtime::{Error, ErrorExt, Result};

use crate::builder::SourceBuilder;
use crate::table::{self, TableKind};

pub(crate) fn apply(builder: &mut SourceBuilder<'_>) -> Result<()> {
    let options = builder.options;
    if let Some(given) = &options.labels {
        let file = builder.read_option(given)?;
        return table::apply(builder, vec![file], TableKind::Labels);
    }
    if options.names_columns() && builder.source.layout != "huggingface" {
        let cause = "--path-column, --label-column and --label-separator need a table";
        return Err(Error::usage(cause).remedy("name it with --labels"));
    }
    match &options.label_regex {
        Some(regex) => pattern::apply(builder, regex),
        None => cls::apply(builder),
    }
}
