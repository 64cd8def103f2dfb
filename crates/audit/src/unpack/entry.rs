//! One file of a dataset's tree.

use shardpack_format::manifest::Input;

/// One file of a [`FileTree`](crate::FileTree).
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TreeEntry {
    /// Its path below the tree's root, with `/` between the parts. No part is empty, `.` or `..`.
    /// It need not be UTF-8.
    pub path: Vec<u8>,
    /// Its size.
    pub bytes: u64,
    /// Where its bytes are.
    pub content: EntryContent,
    /// Whether it differs from the file that was packed, as after `--max-side`.
    pub is_rewritten: bool,
}

/// Where the bytes of a [`TreeEntry`] are.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum EntryContent {
    /// In a field of a sample.
    Field {
        /// A position in [`FileTree::datasets`](crate::FileTree::datasets).
        dataset: usize,
        /// The sample's index there.
        index: usize,
        /// The field's name.
        field: String,
    },
    /// Here. The index has the bytes of small files such as `1.cls`.
    Inline(Vec<u8>),
    /// In the dataset's copy of a file that described the source, for `Catalog::read_kept`.
    Kept(Input),
}
