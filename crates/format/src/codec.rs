//! From an extent to its fields, whoever wrote the shard.

use crate::foreign::{self, FieldNames};
use crate::manifest::Segment;
use crate::{Compression, Error, Fields, ShardFormat, ShardFormatExt, tar, tfrecord};

/// How to read the extents of one segment.
#[derive(Debug, Clone, Default)]
pub struct Codec {
    /// The shards' container.
    pub format: ShardFormat,
    /// What must be undone before [`Self::fields`].
    pub compression: Compression,
    /// Only shards that another program wrote have these.
    foreign_names: Option<FieldNames>,
}

impl Codec {
    /// The codec of a segment, whose shards are all alike.
    pub fn new(segment: &Segment) -> Self {
        let Some(shard) = segment.shards.first() else {
            return Self::default();
        };
        let is_foreign = !shard.owned;
        Self {
            format: shard.format,
            compression: shard.compression,
            foreign_names: is_foreign.then(|| FieldNames::new(&segment.fields)),
        }
    }

    /// The fields of an extent that is not compressed, in name order. Fails if it is malformed.
    #[inline]
    pub fn fields<'a>(&'a self, extent: &'a [u8]) -> Result<Fields<'a>, Error> {
        match &self.foreign_names {
            None => self.format.fields(extent),
            Some(names) => foreign::fields(self.format, names, extent),
        }
    }

    /// Whether we wrote the shards, so that [`Self::has_key`] can tell.
    pub fn stores_keys(&self) -> bool {
        self.foreign_names.is_none()
    }

    /// Whether an extent that is not compressed is one that we wrote for this key.
    pub fn has_key(&self, extent: &[u8], key: &str) -> bool {
        match self.format {
            ShardFormat::Tar => tar::has_key(extent, key),
            ShardFormat::TfRecord => tfrecord::has_key(extent, key),
        }
    }
}
