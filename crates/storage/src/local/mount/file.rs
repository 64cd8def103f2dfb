//! Open files of a mount.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use shardpack_runtime::{Error, ErrorExt, ReadWatch, Result};

use super::watchdog::{Load, Watchdog};
use crate::backend::{copy_parts, range_of};
use crate::{File, Sink, buffer};

/// A helper may outlive the call, so it is given a copy of what it is to write. This bounds the
/// copy.
const MAX_WRITE_BYTES: usize = 4 << 20;

pub(super) struct MountFile {
    /// Taken only to be closed.
    file: Option<Arc<dyn File>>,
    name: Arc<str>,
    watchdog: Watchdog,
}

impl MountFile {
    pub(super) fn new(file: Box<dyn File>, name: String, watchdog: Watchdog) -> Self {
        Self {
            file: Some(file.into()),
            name: name.into(),
            watchdog,
        }
    }

    fn file(&self) -> &Arc<dyn File> {
        self.file.as_ref().expect("it is open until it is dropped")
    }

    fn read_watched<T>(
        &self,
        watch: &ReadWatch,
        bytes: u64,
        read: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let name = Arc::clone(&self.name);
        let name = move || name.to_string();
        let result = self.watchdog.read_watched(watch, bytes, name, read);
        result.map_err(|error| error.or_at(&*self.name))
    }
}

impl File for MountFile {
    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let bytes = range.end - range.start;
        if let Some(watch) = ReadWatch::current() {
            return self.read_watched(&watch, bytes, || self.file().read(range));
        }
        let file = Arc::clone(self.file());
        self.watchdog
            .run(Load::Read(bytes), move || file.read(range))
            .map_err(|error| error.or_at(&*self.name))
    }

    fn read_onto(&self, range: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        if let Some(watch) = ReadWatch::current() {
            let bytes = range.end - range.start;
            return self.read_watched(&watch, bytes, || self.file().read_onto(range, out));
        }
        out.extend_from_slice(&self.read(range)?);
        Ok(())
    }

    fn read_parts(&self, parts: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let Some(watch) = ReadWatch::current() else {
            return copy_parts(self, parts);
        };
        let range = range_of(parts);
        let bytes = range.end - range.start;
        self.read_watched(&watch, bytes, || self.file().read_parts(parts))
    }
}

impl Drop for MountFile {
    fn drop(&mut self) {
        self.watchdog.close(self.file.take());
    }
}

pub(super) struct MountSink {
    /// Each call takes the sink with it. One that fails closes it, and leaves the reason.
    sink: Option<Box<dyn Sink>>,
    failure: Option<Error>,
    written_bytes: u64,
    name: String,
    watchdog: Watchdog,
}

impl MountSink {
    pub(super) fn new(sink: Box<dyn Sink>, name: String, watchdog: Watchdog) -> Self {
        Self {
            sink: Some(sink),
            failure: None,
            written_bytes: 0,
            name,
            watchdog,
        }
    }

    fn run<T: Send + 'static>(
        &mut self,
        bytes: u64,
        call: impl FnOnce(Box<dyn Sink>) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let Some(sink) = self.sink.take() else {
            let failure = self.failure.clone();
            return Err(failure.expect("only a failure leaves it without a sink"));
        };
        let result = self.watchdog.run(Load::Change(bytes), move || call(sink));
        result
            .map_err(|error| error.or_at(&self.name))
            .inspect_err(|error| self.failure = Some(error.clone()))
    }
}

impl Sink for MountSink {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        for piece in bytes.chunks(MAX_WRITE_BYTES) {
            let copy = buffer::gather(piece.len(), |copy| copy.extend_from_slice(piece));
            self.written_bytes += piece.len() as u64;
            // A driver may hold a write back until it has uploaded the earlier ones.
            let sink = self.run(self.written_bytes, move |mut sink| {
                sink.write(&copy)?;
                Ok(sink)
            })?;
            self.sink = Some(sink);
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.run(self.written_bytes, |sink| sink.finish())
    }

    fn close(mut self: Box<Self>) -> Result<()> {
        self.run(self.written_bytes, |sink| sink.close())
    }
}

impl Drop for MountSink {
    fn drop(&mut self) {
        if let Some(sink) = self.sink.take() {
            self.watchdog.close(sink);
        }
    }
}
