//! Lists a zip file from its directory alone, and reads each member with one request.

use std::io::Read;
use std::sync::Arc;

use flate2::bufread::DeflateDecoder;
use rawzip::extra_fields::ExtraFieldId;
use rawzip::{CompressionMethod, ZipArchive};
use shardpack_runtime::{Error, ErrorExt, Result, printable};
use shardpack_storage::{Deflation, File};

use super::{Archive, Member, Stored};

const DIRECTORY_READ_BYTES: usize = 4 << 20;
const HEADER_BYTES: usize = 30;
/// A member's header has a name and extra fields, each of at most this size.
const MAX_NAME_BYTES: u64 = u16::MAX as u64;
const ENCRYPTED: u16 = 1;
/// The bytes from 0x80 on in code page 437, which the format prescribes for names that are not UTF-8.
const CODE_PAGE: &str = "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒáíóúñÑªº¿⌐¬½¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐\
    └┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u{a0}";

#[derive(Clone)]
pub(super) struct Zipped {
    is_deflated: bool,
    compressed_bytes: u64,
    crc: u32,
}

struct Ranges(Arc<dyn File>, u64);

impl rawzip::ReaderAt for Ranges {
    fn read_at(&self, out: &mut [u8], offset: u64) -> std::io::Result<usize> {
        let range = offset.min(self.1)..offset.saturating_add(out.len() as u64).min(self.1);
        (&self.0.read(range).map_err(std::io::Error::other)?[..]).read(out)
    }
}

pub(super) fn list(archive: &mut Archive, bytes: u64) -> Result<()> {
    let damaged = |error: rawzip::Error| match error.into_kind() {
        rawzip::ErrorKind::IO(error) => shardpack_storage::parser_error(error, "archive"),
        other => Error::data(format!(
            "the archive is cut short or damaged: {}",
            printable(other.to_string())
        ))
        .remedy("download or make it again"),
    };
    let mut buffer = vec![0; DIRECTORY_READ_BYTES];
    let located = ZipArchive::with_max_search_space(1 << 20).locate_in_reader(
        Ranges(Arc::clone(&archive.file), bytes),
        &mut buffer,
        bytes,
    );
    let zip = located.map_err(|(_, error)| damaged(error))?;
    let (mut entries, mut found, mut total) = (zip.entries(&mut buffer), Vec::new(), 0u64);
    while let Some(entry) = entries.next_entry().map_err(damaged)? {
        let unicode = entry
            .extra_fields()
            .find(|(id, _)| *id == ExtraFieldId::INFO_ZIP_UNICODE_PATH);
        let name = name(entry.file_path().as_ref(), unicode.map(|(_, field)| field));
        let (method, start) = (entry.compression_method(), entry.local_header_offset());
        let zipped = Zipped {
            is_deflated: method == CompressionMethod::DEFLATE,
            compressed_bytes: entry.compressed_size_hint(),
            crc: entry.crc32(),
        };
        total = total.saturating_add(entry.uncompressed_size_hint());
        Deflation::check_expansion(bytes, total)?;
        if name.ends_with(b"/") {
            archive.add(&name, Member::Folder);
        } else if entry.flags().bits() & ENCRYPTED != 0 {
            return Err(Error::usage("it is encrypted").remedy("extract it, and pack the folder"));
        } else if !zipped.is_deflated && method != CompressionMethod::STORE {
            return Err(Error::usage(format!(
                "it is compressed with {method}, and only deflate can be read"
            ))
            .remedy("extract it, and pack the folder"));
        } else {
            let end = start
                .saturating_add(zipped.compressed_bytes)
                .saturating_add(HEADER_BYTES as u64 + 2 * MAX_NAME_BYTES);
            let stored = Stored {
                range: start.min(bytes)..end.min(bytes),
                bytes: entry.uncompressed_size_hint(),
                stamp: zipped.crc.into(),
                zipped: Some(zipped),
            };
            found.push((name, stored, entry.mode().is_symlink()));
        }
    }
    // The directory does not say how long a member's own header is, but the member ends where the next begins.
    let mut starts: Vec<u64> = found
        .iter()
        .map(|(_, stored, _)| stored.range.start)
        .collect();
    starts.sort_unstable();
    for (name, mut stored, is_link) in found {
        let next = starts.get(starts.partition_point(|&start| start <= stored.range.start));
        stored.range.end = stored.range.end.min(next.copied().unwrap_or(bytes));
        if is_link {
            let mut target = Vec::new();
            stored.read_into(
                &*archive.file,
                stored.bytes.min(MAX_NAME_BYTES),
                &mut target,
            )?;
            archive.add_link(&name, &target);
        } else {
            archive.add(&name, Member::File(stored));
        }
    }
    Ok(())
}

/// A member's name in UTF-8. Info-ZIP's extra field has it so after a version and the checksum of the stored name,
/// which no longer fits once another tool has renamed the member.
fn name(stored: &[u8], unicode_field: Option<&[u8]>) -> Vec<u8> {
    let unicode = unicode_field.and_then(|field| {
        field
            .strip_prefix(&[1])?
            .strip_prefix(&crc32fast::hash(stored).to_le_bytes())
    });
    let letter = |&byte: &u8| {
        byte.checked_sub(0x80)
            .and_then(|at| CODE_PAGE.chars().nth(at.into()))
            .unwrap_or(byte.into())
    };
    let name = match str::from_utf8(unicode.filter(|name| !name.is_empty()).unwrap_or(stored)) {
        Ok(name) => name.to_owned(),
        Err(_) => stored.iter().map(letter).collect(),
    };
    // Some tools on Windows write backslashes.
    name.replace('\\', "/").into()
}

impl Zipped {
    /// Appends the first `bytes` of the member that `stored` begins with, and checks them if they are all.
    pub(super) fn unzip(
        &self,
        stored: &[u8],
        bytes: u64,
        is_whole: bool,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let data = stored
            .split_first_chunk::<HEADER_BYTES>()
            .and_then(|(header, rest)| {
                let length =
                    |at: usize| usize::from(u16::from_le_bytes([header[at], header[at + 1]]));
                rest.get(length(26) + length(28)..)?
                    .get(..usize::try_from(self.compressed_bytes).ok()?)
            });
        let (data, start) = (data.unwrap_or_default(), out.len());
        let read = if self.is_deflated {
            DeflateDecoder::new(data).take(bytes).read_to_end(out)
        } else {
            data.take(bytes).read_to_end(out)
        };
        if read.is_ok_and(|read| read as u64 == bytes)
            && (!is_whole || crc32fast::hash(&out[start..]) == self.crc)
        {
            return Ok(());
        }
        Err(Error::data(
            "it is damaged in the archive; download or make that again",
        ))
    }
}
