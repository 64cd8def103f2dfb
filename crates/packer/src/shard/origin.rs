//! What the index knows of the files that a sample came from.

use shardpack_format::index::{Original, SourceFile};
use shardpack_format::{Field, LABEL_FIELD};
use shardpack_reader_core::SegmentIndex;
use shardpack_runtime::Result;

use super::piece::Schema;

/// The size and a hash of a sample's first file, by which it is known wherever it moves. The hash
/// is 0 if that is no image.
pub(crate) fn first_file(index: &SegmentIndex, position: u64) -> Result<Option<(u64, u128)>> {
    let sources = index.sources(position)?;
    let Some(first) = sources.first() else {
        return Ok(None);
    };
    let hash = match first.original {
        Original::Rewritten { hash, .. } => hash,
        _ => index.hashes(position)?.image(),
    };
    let bytes = first.bytes(&index.fields(position)?);
    Ok(bytes.map(|bytes| (bytes, hash)))
}

/// A `.cls` file is kept as it was, if it is no longer what the field says.
pub(crate) fn keep_label_file(
    source: &mut SourceFile,
    old: &[Field<'_>],
    schema: &Schema,
    labels: &[u32],
) {
    if source.field == LABEL_FIELD
        && source.original == Original::Same
        && let Some(before) = old.iter().find(|field| field.name == LABEL_FIELD)
        && schema.label_field(labels).as_ref() != Some(before)
    {
        source.original = Original::Kept(before.data.to_vec());
    }
}
