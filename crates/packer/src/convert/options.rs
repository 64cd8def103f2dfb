//! How to convert.

use std::ffi::OsString;

use shardpack_runtime::{Error, ErrorExt, Result};

use crate::options::Options;

/// How to convert. The fields are the command's options.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ConvertOptions {
    /// Those that it shares with a pack: for output, labels and images, `overwrite` and `threads`.
    pub pack: Options,
    /// A file of keys to leave out, one a line.
    pub drop: Option<OsString>,
    /// For shards that have no index: as
    /// [`IndexOptions::number_keys`](crate::IndexOptions::number_keys).
    pub number_keys: bool,
}

impl ConvertOptions {
    pub(super) fn check(&self) -> Result<()> {
        let pack = &self.pack;
        let source = &pack.source;
        let of_pack_alone = [
            ("append", pack.append),
            ("sync", pack.sync),
            ("repair", pack.repair),
            ("dry_run", pack.dry_run),
            ("plan_only", pack.plan_only),
            ("part", pack.part.is_some()),
            ("layout", source.layout.is_some()),
            ("include", !source.include.is_empty()),
            ("exclude", !source.exclude.is_empty()),
            ("ext", !source.ext.is_empty()),
            ("list", source.list.is_some()),
            ("holdout", !source.holdout.is_empty()),
            ("with", !source.with.is_empty()),
            ("optional", !source.optional.is_empty()),
        ];
        for (name, is_given) in of_pack_alone {
            if is_given {
                let cause = format!("{name} is an option of pack, not of convert");
                return Err(Error::usage(cause));
            }
        }
        pack.check()
    }
}
