//! Shards that other programs wrote: where each sample ends, and what its fields are.
//!
//! A tar member's field is what follows the first dot of its base name, unless [`FieldNames`] gives
//! another. A feature is a field of its own name if it is one run of bytes, and otherwise a JSON
//! list under its name and `.json`. [`FieldNames`] says which features are the image, named for its
//! content, and the label.

mod example;
mod field_names;
mod item;
mod tar;
mod tar_entry;
mod tfrecord;

use crate::{Error, Fields, ShardFormat, limits};

pub use example::Feature;
pub use field_names::{FieldNames, IMAGE};
pub use item::{ErrorAt, Item};
pub use tar::members;
pub use tar_entry::is_tar_start;
pub use tfrecord::{features, is_record_start};

/// Looks at the bytes that follow the last item. `at_end` says that the shard has no more.
///
/// Fails where they are damaged or cut.
pub fn next_item(format: ShardFormat, bytes: &[u8], at_end: bool) -> Result<Item, ErrorAt> {
    let item = match format {
        ShardFormat::Tar => tar::next_item(bytes, at_end)?,
        ShardFormat::TfRecord => tfrecord::next_item(bytes)?,
    };
    let Item::Incomplete { needed } = item else {
        return Ok(item);
    };
    if needed as u64 > limits::EXTENT_BYTES {
        let reason = format!("a sample there has {needed} bytes, more than the limit of 1 GiB");
        return Err(ErrorAt::malformed(0, reason));
    }
    if at_end {
        let left = bytes.len();
        let reason =
            format!("it is cut short: the sample there needs {needed} bytes, and {left} are left");
        return Err(ErrorAt::malformed(0, reason));
    }
    Ok(item)
}

/// The fields of an extent that [`next_item`] found, in name order.
pub fn fields<'a>(
    format: ShardFormat,
    names: &'a FieldNames,
    extent: &'a [u8],
) -> Result<Fields<'a>, Error> {
    let mut fields = match format {
        ShardFormat::Tar => tar::fields(names, extent)?,
        ShardFormat::TfRecord => tfrecord::fields(names, extent)?,
    };
    fields.sort_unstable_by_key(|field| field.name);
    Ok(fields)
}
