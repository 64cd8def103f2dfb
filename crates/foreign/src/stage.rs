//! Brings shards that cannot be read at random into a temporary file, as plain shards.

use std::io::BufRead;

use shardpack_storage::{Error, Progress, Result, Scratch, Stream, Unit};

use crate::Shards;
use crate::find::{Kind, kind};

/// The same samples in files that [`crate::survey`] takes. Remote ones are fetched too, since they will be
/// read twice, and out of order.
pub fn stage(mut shards: Shards, progress: &dyn Progress) -> Result<Shards> {
    if !shards.store.is_remote() && shards.files.iter().all(|file| matches!(file.kind, Kind::Plain(_))) {
        return Ok(shards);
    }
    progress.begin("staging", Unit::Bytes(shards.files.iter().map(|file| file.bytes).sum()));
    let (mut scratch, store) = (Scratch::new()?, &shards.store);
    for file in &shards.files {
        let mut stream = Stream::open(store, &file.path, file.bytes)?;
        let staged = match file.kind {
            Kind::Compressed(way) => way.inflate(stream, file.bytes, &mut scratch, progress).map(drop),
            #[cfg(feature = "parquet")]
            Kind::Parquet => crate::parquet::to_tar(store, file, &mut shards.classes, &mut scratch)
                .inspect(|()| progress.advance(file.bytes)),
            #[cfg(not(feature = "parquet"))]
            Kind::Parquet => Err(Error::usage("it is Parquet, which needs the Cargo feature `parquet`")),
            Kind::Plain(_) => scratch.write_stream(&mut stream, progress),
        };
        staged.map_err(|error| error.or_at(store.describe(&file.path)))?;
        scratch.end_file(&file.path);
    }
    shards.store = scratch.into_store(store);
    for file in &mut shards.files {
        file.bytes = shards.store.size(&file.path)?.unwrap_or(0);
        let mut stream = Stream::open(&shards.store, &file.path, file.bytes)?;
        let start = stream.fill_buf()?;
        file.kind = match kind(&start[..start.len().min(512)]) {
            Ok(plain @ Kind::Plain(_)) => plain,
            _ => {
                return Err(Error::data("it is compressed, but holds neither tar nor TFRecord")
                    .at(shards.store.describe(&file.path)));
            }
        };
    }
    Ok(shards)
}
