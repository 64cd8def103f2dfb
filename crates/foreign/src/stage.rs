//! Brings shards that cannot be read at random into a temporary file, as plain shards.

use std::io::BufRead;

use shardpack_runtime::{ErrorExt, ErrorKind, Progress, Result, Unit};
use shardpack_storage::{Scratch, StoreExt, Stream};

use crate::find::{Kind, kind};
use crate::{Problem, Shards};

/// The same samples in files that [`crate::survey`] takes. Remote ones are fetched too, since they will be
/// read twice, and out of order. A file that is damaged is left out, and becomes a [`Problem`].
pub fn stage(mut shards: Shards, progress: &dyn Progress) -> Result<Shards> {
    if !shards.store.is_remote()
        && shards
            .files
            .iter()
            .all(|file| matches!(file.kind, Kind::Plain(_)))
    {
        return Ok(shards);
    }
    progress.begin(
        "staging",
        Unit::Bytes(shards.files.iter().map(|file| file.bytes).sum()),
    );
    let (mut scratch, store) = (Scratch::new()?, &shards.store);
    let mut whole = Vec::new();
    for file in &std::mem::take(&mut shards.files) {
        let mut stream = Stream::open(store, &file.path, file.bytes)?;
        let staged = match file.kind {
            Kind::Compressed(way) => way
                .inflate(stream, file.bytes, &mut scratch, progress)
                .map(drop),
            #[cfg(feature = "parquet")]
            Kind::Parquet => crate::parquet::to_tar(store, file, &mut shards.classes, &mut scratch)
                .inspect(|()| progress.advance(file.bytes)),
            #[cfg(not(feature = "parquet"))]
            Kind::Parquet => Err(shardpack_runtime::Error::usage(
                "it is Parquet, which needs the Cargo feature `parquet`",
            )),
            Kind::Plain(_) => scratch.write_stream(&mut stream, progress),
        };
        match staged {
            Ok(()) => whole.push(file.clone()),
            Err(error) if error.kind() == ErrorKind::Data => {
                shards
                    .problems
                    .push(Problem::error("damaged", &file.path, error.message()));
            }
            Err(error) => return Err(error.or_at(store.describe(&file.path))),
        }
        scratch.end_file(&file.path);
    }
    shards.store = scratch.into_store(store);
    for mut file in whole {
        file.bytes = shards.store.size(&file.path)?.unwrap_or(0);
        let mut stream = Stream::open(&shards.store, &file.path, file.bytes)?;
        let start = stream.fill_buf()?;
        if let Ok(plain @ Kind::Plain(_)) = kind(&start[..start.len().min(512)]) {
            file.kind = plain;
            shards.files.push(file);
        } else {
            let message = "it is compressed, but holds neither tar nor TFRecord; move it away";
            shards
                .problems
                .push(Problem::error("not-a-shard", &file.path, message));
        }
    }
    Ok(shards)
}

#[cfg(test)]
mod tests;
