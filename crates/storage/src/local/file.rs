//! Open files of the file system.

use std::fs;
use std::io::Write;
use std::ops::Range;
use std::time::Duration;

use bytes::{Buf, Bytes};

use super::os;
use crate::backoff::Backoff;
use crate::{Error, File, Result, Sink, buffer};

/// Writing back in steps of this size keeps the disk busy meanwhile, so the last sync is short.
const WRITE_BACK_BYTES: u64 = 4 << 20;

/// The pauses add up to about five seconds.
const MOST_ATTEMPTS: u32 = 13;
const BACKOFF: Backoff = Backoff::new(Duration::from_millis(5), Duration::from_secs(2));

pub(super) struct LocalFile {
    pub(super) file: fs::File,
    pub(super) name: String,
    pub(super) remote: bool,
}

/// As [`os::read_at`]. A mount reports a lost connection as an I/O error, so after one the read goes
/// on from where it was, until [`MOST_ATTEMPTS`] in a row have brought nothing.
#[inline]
pub(super) fn read_patiently(
    file: &fs::File,
    offset: u64,
    least: usize,
    most: usize,
    out: &mut Vec<u8>,
) -> Result<usize> {
    let (start, mut failures, mut backoff) = (out.len(), 0, BACKOFF);
    loop {
        let done = out.len() - start;
        let Err(error) = os::read_at(file, offset + done as u64, least - done, most - done, out) else {
            return Ok(out.len() - start);
        };
        if out.len() - start > done {
            (failures, backoff) = (0, BACKOFF);
        }
        failures += 1;
        match failures {
            _ if !os::may_pass(&error) => return Err(error.into()),
            MOST_ATTEMPTS => {
                return Err(Error::from(error)
                    .remedy(format!("{MOST_ATTEMPTS} attempts failed, so check the disk or the mount")));
            }
            1 => {}
            _ => backoff.wait()?,
        }
    }
}

impl File for LocalFile {
    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let wanted = (range.end - range.start) as usize;
        let mut bytes = buffer::take_for(range.start, wanted);
        let lead = bytes.len();
        match read_patiently(&self.file, range.start, wanted, wanted, &mut bytes) {
            Ok(read) if read == wanted => {
                let mut bytes = buffer::share(bytes);
                bytes.advance(lead);
                Ok(bytes)
            }
            Ok(_) => {
                Err(Error::data(format!("it was cut short of {} bytes while open", range.end)).at(&self.name))
            }
            Err(error) => Err(error.at(&self.name)),
        }
    }

    /// Under a mapping an I/O error is SIGBUS, so files on a mount are never mapped.
    #[allow(unsafe_code)]
    fn map(&self) -> Option<Bytes> {
        // SAFETY: a dataset's files are written once and never changed; they are replaced under new
        // names and unlinked, which leaves a mapping intact. Another program that overwrites one in
        // place breaks that rule, which the manual states.
        (!self.remote).then(|| unsafe { memmap2::Mmap::map(&self.file) }.ok())?.map(Bytes::from_owner)
    }
}

pub(super) struct LocalSink {
    file: fs::File,
    name: String,
    /// The bytes that the disk has not been asked to take yet, if asking helps.
    unstarted: Option<Range<u64>>,
}

impl LocalSink {
    pub(super) fn new(file: fs::File, name: String, write_back: bool) -> Self {
        Self { file, name, unstarted: write_back.then_some(0..0) }
    }
}

impl Sink for LocalSink {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(|error| Error::from(error).at(&self.name))?;
        if let Some(unstarted) = &mut self.unstarted {
            unstarted.end += bytes.len() as u64;
            // A page that is being written back would stall the next write into it.
            let whole = unstarted.end - unstarted.end % WRITE_BACK_BYTES;
            if whole > unstarted.start {
                os::start_write_back(&self.file, unstarted.start..whole);
                unstarted.start = whole;
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        os::sync(&self.file).map_err(|error| Error::from(error).at(&self.name))?;
        self.close()
    }

    fn close(self: Box<Self>) -> Result<()> {
        let Self { file, name, .. } = *self;
        os::close(file).map_err(|error| Error::from(error).at(name))
    }
}
