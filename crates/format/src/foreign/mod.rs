//! Shards that other programs wrote: where each sample ends, and what its fields are.
//!
//! A tar member's field is what follows the first dot of its base name, unless [`Names`] gives another. A
//! feature is a field of its own name if it is one run of bytes, and otherwise a JSON list under its name and
//! `.json`. [`Names`] says which features are the image, named for its content, and the label.

mod features;
mod members;

use std::collections::BTreeMap;

use crate::{Error, Fields, ShardFormat};

pub use features::{Feature, features, is_record_start};
pub use members::{is_tar_start, members};

/// What [`crate::manifest::Segment::fields`] maps the feature that holds the image to.
pub const IMAGE: &str = "image";

/// What the members or features of a segment are called as fields.
#[derive(Debug, Clone, Default)]
pub struct Names(BTreeMap<String, [String; 2]>);

/// What lies at the start of a shard's remaining bytes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Next {
    /// It cannot be told from fewer than this many bytes.
    Needs(usize),
    /// A sample.
    Sample {
        /// The length of its extent.
        length: usize,
        /// In a tar, what its members' names have before the field.
        stem: Option<Vec<u8>>,
        /// The names of the members that lie between its own, and are in no sample.
        strays: Vec<Vec<u8>>,
    },
    /// So many bytes that are no sample: zeros, a folder, or a member of this name that has no field.
    Other(usize, Option<Vec<u8>>),
}

impl Names {
    /// From a segment's map.
    pub fn new(map: &BTreeMap<String, String>) -> Self {
        let mut names = Self::default();
        map.iter()
            .for_each(|(stored, field)| names.insert(stored, field));
        names
    }

    /// Says what a member's suffix or a feature is called.
    pub fn insert(&mut self, stored: &str, field: &str) {
        self.0
            .insert(stored.into(), [field.into(), format!("{field}.json")]);
    }

    /// Whether that has been said.
    pub fn knows(&self, stored: &str) -> bool {
        self.0.contains_key(stored)
    }

    /// As a segment's map.
    pub fn to_map(&self) -> BTreeMap<String, String> {
        self.0
            .iter()
            .map(|(stored, [field, _])| (stored.clone(), field.clone()))
            .collect()
    }
}

/// Looks at the bytes that follow the last sample. `is_all` says that the shard has no more.
///
/// Fails, with the offset in `bytes`, where they are damaged or cut.
pub fn next(format: ShardFormat, bytes: &[u8], is_all: bool) -> Result<Next, (usize, Error)> {
    let next = match format {
        ShardFormat::Tar => members::next(bytes, is_all)?,
        ShardFormat::TfRecord => features::next(bytes).map_err(|error| (0, error))?,
    };
    match next {
        Next::Needs(needed) if needed as u64 > crate::limits::EXTENT_BYTES => Err((
            0,
            Error::malformed(format!(
                "a sample there has {needed} bytes, more than the limit of 1 GiB"
            )),
        )),
        Next::Needs(needed) if is_all => Err((
            0,
            Error::malformed(format!(
                "it is cut short: the sample there needs {needed} bytes, and {} are left",
                bytes.len()
            )),
        )),
        next => Ok(next),
    }
}

/// The fields of an extent that [`next`] found, in name order.
pub fn fields<'a>(
    format: ShardFormat,
    names: &'a Names,
    extent: &'a [u8],
) -> Result<Fields<'a>, Error> {
    let mut fields = match format {
        ShardFormat::Tar => members::fields(names, extent)?,
        ShardFormat::TfRecord => features::fields(names, extent)?,
    };
    fields.sort_unstable_by_key(|field| field.name);
    Ok(fields)
}
