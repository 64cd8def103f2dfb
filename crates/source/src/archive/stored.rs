//! Where a member's bytes lie in an archive, and how they are read.

use std::io::Read;
use std::ops::Range;

use flate2::bufread::DeflateDecoder;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};
use shardpack_storage::File;

/// The part of a zip member's header that comes before its name and its extra fields.
pub(super) const ZIP_HEADER_BYTES: usize = 30;

#[derive(Clone)]
pub(super) struct Stored {
    pub(super) range: Range<u64>,
    pub(super) bytes: u64,
    pub(super) stamp: u64,
    /// For a zip file's member, whose range begins with its header.
    pub(super) zipped: Option<Zipped>,
}

#[derive(Clone)]
pub(super) struct Zipped {
    pub(super) is_deflated: bool,
    pub(super) compressed_bytes: u64,
    pub(super) crc: u32,
}

impl Stored {
    /// Appends the member's first bytes. Those of a zip file are checked if they are all.
    pub(super) fn read_into(&self, file: &dyn File, bytes: u64, out: &mut Vec<u8>) -> Result<()> {
        let Some(zipped) = &self.zipped else {
            let start = self.range.start;
            out.extend_from_slice(&file.read(start..start + bytes)?);
            return Ok(());
        };
        let stored = file.read(self.range.clone())?;
        let data = zipped.data(&stored).unwrap_or_default();
        let start = out.len();
        let read = if zipped.is_deflated {
            DeflateDecoder::new(data).take(bytes).read_to_end(out)
        } else {
            data.take(bytes).read_to_end(out)
        };
        let is_complete = read.is_ok_and(|read| read as u64 == bytes);
        let is_whole = bytes == self.bytes;
        if is_complete && (!is_whole || crc32fast::hash(&out[start..]) == zipped.crc) {
            return Ok(());
        }
        // The kind makes it a file that cannot be read, and not one that has changed.
        let error = Error::new(ErrorKind::Denied, "it is damaged in the archive");
        Err(error.remedy("download or make that again"))
    }
}

impl Zipped {
    /// The data of the member that `stored` begins with.
    fn data<'a>(&self, stored: &'a [u8]) -> Option<&'a [u8]> {
        let (header, rest) = stored.split_first_chunk::<ZIP_HEADER_BYTES>()?;
        let name_bytes = usize::from(u16::from_le_bytes([header[26], header[27]]));
        let extra_bytes = usize::from(u16::from_le_bytes([header[28], header[29]]));
        let data = rest.get(name_bytes + extra_bytes..)?;
        data.get(..usize::try_from(self.compressed_bytes).ok()?)
    }
}
