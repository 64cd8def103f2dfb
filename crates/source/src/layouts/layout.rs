//! What each layout defines.

use shardpack_runtime::Result;

use crate::builder::SourceBuilder;

pub(super) struct Layout {
    /// What `--layout` calls it.
    pub(super) name: &'static str,
    /// What the summary calls it.
    pub(super) description: &'static str,
    /// What a tree must have to be in this layout, in words that follow "it needs".
    pub(super) needs: &'static str,
    /// Whether the tree has that. It goes by names, and reads little or nothing. What cannot be
    /// read is an error.
    pub(super) fits: fn(&SourceBuilder<'_>) -> Result<bool>,
    /// Makes samples of the images, with their splits, labels and fields.
    pub(super) arrange: fn(&mut SourceBuilder<'_>) -> Result<()>,
}
