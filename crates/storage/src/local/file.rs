//! Open files of the file system.

use std::fs;
use std::io::Write;
use std::ops::Range;

use bytes::{Buf, Bytes};
use shardpack_runtime::{Error, ErrorExt, Result, memory};

use super::os::{self, ErrorClass};
use super::retry::{Retry, read_error};
use crate::backend::{copy_parts, range_of};
use crate::{File, Sink, buffer, errors};

/// Writing back in steps of this size keeps the disk busy meanwhile, so the last sync is short.
const WRITE_BACK_BYTES: u64 = 4 << 20;

pub(super) struct LocalFile {
    pub(super) file: fs::File,
    pub(super) name: String,
    pub(super) is_remote: bool,
}

/// As [`os::read_at`]. A mount reports a lost connection as an I/O error, so after one the read
/// goes on from where it was, until several attempts in a row have brought nothing.
#[inline]
pub(crate) fn read_with_retries(
    file: &fs::File,
    offset: u64,
    min_bytes: usize,
    max_bytes: usize,
    out: &mut Vec<u8>,
) -> Result<usize> {
    let start = out.len();
    let mut retry = Retry::on(ErrorClass::Transient);
    loop {
        let done = out.len() - start;
        let next = offset + done as u64;
        let Err(error) = os::read_at(file, next, min_bytes - done, max_bytes - done, out) else {
            return Ok(out.len() - start);
        };
        let has_advanced = out.len() - start > done;
        if has_advanced {
            retry = Retry::on(ErrorClass::Transient);
        }
        retry.wait_after(error).map_err(read_error)?;
    }
}

/// All of a file that is said to have `bytes`. A mount may give a size that it has cached, so the
/// end decides.
pub(super) fn read_to_end(file: &fs::File, bytes: u64, max_bytes: u64) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    let mut expected = bytes;
    while expected <= max_bytes {
        memory::check_available(expected)?;
        let offset = content.len() as u64;
        let left = (expected - offset) as usize;
        let read = read_with_retries(file, offset, left, left + 1, &mut content)?;
        if read <= left {
            return Ok(content);
        }
        let found = content.len() as u64;
        expected = (2 * found).min(max_bytes).max(found);
    }
    Err(errors::too_large(expected, max_bytes))
}

impl File for LocalFile {
    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let mut bytes = buffer::take_for(range.start, (range.end - range.start) as usize);
        let padding = bytes.len();
        self.read_onto(range, &mut bytes)?;
        let mut bytes = buffer::share(bytes);
        bytes.advance(padding);
        Ok(bytes)
    }

    #[inline]
    fn read_onto(&self, range: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        let wanted = (range.end - range.start) as usize;
        match read_with_retries(&self.file, range.start, wanted, wanted, out) {
            Ok(read) if read == wanted => Ok(()),
            Ok(_) => {
                let cause = format!("it was cut short of {} bytes while open", range.end);
                Err(Error::data(cause).at(&self.name))
            }
            Err(error) => Err(error.at(&self.name)),
        }
    }

    /// The kernel puts each part straight into its own buffer, which saves a copy of every byte.
    fn read_parts(&self, parts: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let start = range_of(parts).start;
        let mut end = start;
        // A gap and a part in turn, each with the number of bytes that it is to gain.
        let mut buffers = Vec::with_capacity(2 * parts.len());
        for part in parts {
            let bytes = (part.end - part.start) as usize;
            buffers.push((Vec::new(), (part.start - end) as usize));
            buffers.push((buffer::take_for(part.start, bytes), bytes));
            end = part.end;
        }
        if !os::read_scattered(&self.file, start, &mut buffers) {
            drop(buffers);
            // This one tries again, and names what is wrong.
            return copy_parts(self, parts);
        }
        let mut filled = Vec::with_capacity(parts.len());
        for (padded, bytes) in buffers.into_iter().skip(1).step_by(2) {
            let mut part = buffer::share(padded);
            part.advance(part.len() - bytes);
            filled.push(part);
        }
        Ok(filled)
    }

    /// Under a mapping an I/O error is SIGBUS, so files on a mount are never mapped.
    #[allow(unsafe_code)]
    fn map(&self) -> Option<Bytes> {
        if self.is_remote || !os::MAPS_FILES {
            return None;
        }
        // SAFETY: a dataset's files are written once and never changed; they are replaced under new
        // names and unlinked, which leaves a mapping intact. Another program that overwrites one in
        // place breaks that rule, which the manual states.
        let map = unsafe { memmap2::Mmap::map(&self.file) }.ok()?;
        Some(Bytes::from_owner(map))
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
        Self {
            file,
            name,
            unstarted: write_back.then_some(0..0),
        }
    }
}

impl Sink for LocalSink {
    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file
            .write_all(bytes)
            .map_err(|error| Error::from(error).at(&self.name))?;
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

#[cfg(test)]
mod tests {
    use shardpack_runtime::ErrorKind;

    use super::*;

    #[test]
    fn parts_come_without_their_gaps_or_fail_past_the_end() {
        let content: Vec<u8> = (0..200_000u32).map(|n| (n % 251) as u8).collect();
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&content).unwrap();
        let file = LocalFile {
            file,
            name: "shard".into(),
            is_remote: false,
        };
        let few = vec![5..40_000, 40_000..40_003, 50_001..50_001, 90_077..200_000];
        let too_many_for_one_call = (0..2000).map(|n| 10 * n..10 * n + 7).collect();
        for parts in [few, too_many_for_one_call] {
            let expected = |part: &Range<u64>| &content[part.start as usize..part.end as usize];
            let expected: Vec<&[u8]> = parts.iter().map(expected).collect();
            assert_eq!(file.read_parts(&parts).unwrap(), expected);
        }
        let error = file.read_parts(&[0..10, 199_999..200_001]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Data);
    }

    #[test]
    fn a_whole_file_is_read_whatever_size_it_was_said_to_have() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(b"0123456789").unwrap();
        for said in [0, 3, 9, 10] {
            assert_eq!(read_to_end(&file, said, 10).unwrap(), b"0123456789");
            let error = read_to_end(&file, said, 9).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Data);
        }
        assert_eq!(read_to_end(&file, 20, 99).unwrap(), b"0123456789");
    }
}
