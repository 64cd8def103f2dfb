//! Brings shards that cannot be read at random into a temporary file, as plain shards.

use std::io::BufRead;

use shardpack_runtime::{ErrorExt, ErrorKind, Progress, Result, Unit};
use shardpack_storage::{Scratch, Store, StoreExt, Stream};

use crate::Problem;
use crate::file_kind::{FileKind, START_BYTES};
use crate::shards::{ShardFile, Shards, total_bytes};

/// The same samples in files that [`crate::index_shards`] takes. Remote ones are fetched too, since
/// they will be read twice, and out of order. A file that is damaged is left out, and becomes a
/// [`Problem`].
pub fn stage(mut shards: Shards, progress: &dyn Progress) -> Result<Shards> {
    let are_plain = shards.files.iter().all(|file| file.kind.is_plain());
    if are_plain && !shards.store.is_remote() {
        return Ok(shards);
    }
    progress.begin("staging", Unit::Bytes(total_bytes(&shards.files)));
    let mut scratch = Scratch::new()?;
    let mut copied = Vec::new();
    for file in std::mem::take(&mut shards.files) {
        let stream = Stream::open(&shards.store, &file.path, file.bytes)?;
        let outcome = copy_plain(&mut shards, &file, stream, &mut scratch, progress);
        scratch.end_file(&file.path);
        match outcome {
            Ok(()) => copied.push(file),
            Err(error) if error.kind() == ErrorKind::Data => {
                let problem = Problem::error("damaged", &file.path, error.message());
                shards.problems.push(problem);
            }
            Err(error) => return Err(error.or_at(shards.store.describe(&file.path))),
        }
    }

    shards.store = scratch.into_store(&shards.store);
    for mut file in copied {
        file.bytes = shards.store.size(&file.path)?.unwrap_or(0);
        if let Some(kind) = plain_kind(&shards.store, &file)? {
            shards.files.push(ShardFile { kind, ..file });
        } else {
            let cause = "it is compressed, but holds neither tar nor TFRecord";
            let problem = Problem::error("not-a-shard", &file.path, cause);
            shards.problems.push(problem.remedy("move it away"));
        }
    }
    Ok(shards)
}

/// Writes a file to the scratch as a plain shard. Parquet also gives `shards` their classes.
#[cfg_attr(not(feature = "parquet"), expect(unused_variables))]
fn copy_plain(
    shards: &mut Shards,
    file: &ShardFile,
    mut stream: Stream,
    scratch: &mut Scratch,
    progress: &dyn Progress,
) -> Result<()> {
    match file.kind {
        FileKind::Plain(_) => scratch.write_stream(&mut stream, progress),
        FileKind::Compressed(deflation) => {
            deflation.inflate(stream, file.bytes, scratch, progress)?;
            Ok(())
        }
        #[cfg(feature = "parquet")]
        FileKind::Parquet => {
            crate::parquet::to_tar(&shards.store, file, &mut shards.classes, scratch)?;
            progress.advance(file.bytes);
            Ok(())
        }
        #[cfg(not(feature = "parquet"))]
        FileKind::Parquet => Err(shardpack_runtime::Error::usage(
            "it is Parquet, which needs the Cargo feature `parquet`",
        )),
    }
}

/// The kind of a copy, if it is tar or TFRecord.
fn plain_kind(store: &Store, file: &ShardFile) -> Result<Option<FileKind>> {
    let mut stream = Stream::open(store, &file.path, file.bytes)?;
    let read = stream.fill_buf()?;
    match FileKind::detect(&read[..read.len().min(START_BYTES)]) {
        Ok(kind) if kind.is_plain() => Ok(Some(kind)),
        _ => Ok(None),
    }
}

#[cfg(test)]
mod tests;
