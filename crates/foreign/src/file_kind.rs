//! What a file is, by its first bytes.

use shardpack_format::ShardFormat;
use shardpack_format::foreign::{is_record_start, is_tar_start};
use shardpack_runtime::{Error, ErrorExt, Result};
use shardpack_storage::Deflation;

/// So many bytes tell a file's kind: the length of a tar header.
pub(crate) const START_BYTES: usize = 512;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FileKind {
    Plain(ShardFormat),
    Compressed(Deflation),
    Parquet,
}

impl FileKind {
    /// That of a file that begins so. The error says why it is no shard.
    pub(crate) fn detect(start: &[u8]) -> Result<Self> {
        let is_empty_tar = start == [0; START_BYTES];
        if is_tar_start(start) || is_empty_tar {
            Ok(Self::Plain(ShardFormat::Tar))
        } else if is_record_start(start) {
            Ok(Self::Plain(ShardFormat::TfRecord))
        } else if start.starts_with(b"PAR1") {
            Ok(Self::Parquet)
        } else if let Some(deflation) = Deflation::of(start) {
            Ok(Self::Compressed(deflation))
        } else {
            Err(not_a_shard(start))
        }
    }

    pub(crate) fn is_plain(self) -> bool {
        matches!(self, Self::Plain(_))
    }
}

fn not_a_shard(start: &[u8]) -> Error {
    if start.is_empty() {
        Error::data("it is empty").remedy("download or write it again, or remove it")
    } else if start.starts_with(b"BZh") || start.starts_with(b"\xfd7zXZ") {
        Error::data("it is compressed with bzip2 or xz").remedy("decompress it first")
    } else if start.starts_with(b"version https://git-lfs") {
        Error::data("it is a Git LFS pointer, not the shard").remedy("run `git lfs pull`")
    } else {
        let cause = "at offset 0: it begins with neither a tar header nor a TFRecord length that \
                     has its checksum";
        Error::data(cause).remedy("download or write it again")
    }
}
