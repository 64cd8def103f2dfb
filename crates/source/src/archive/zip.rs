//! Lists a zip file from its directory alone, and reads each member with one request.

use std::io::Read;
use std::sync::Arc;

use rawzip::extra_fields::ExtraFieldId;
use rawzip::{CompressionMethod, ZipArchive, ZipFileHeaderRecord};
use shardpack_runtime::{Error, ErrorExt, Result, printable};
use shardpack_storage::{Deflation, File};

use super::backend::Archive;
use super::members::Member;
use super::stored::{Stored, ZIP_HEADER_BYTES, Zipped};

const DIRECTORY_READ_BYTES: usize = 4 << 20;
/// A member's header has a name and extra fields, each of at most this size.
const MAX_NAME_BYTES: u64 = u16::MAX as u64;
const ENCRYPTED: u16 = 1;
/// The bytes from 0x80 on in code page 437, which the format prescribes for names that are not
/// UTF-8.
const CODE_PAGE: &str = "ÇüéâäàåçêëèïîìÄÅÉæÆôöòûùÿÖÜ¢£¥₧ƒáíóúñÑªº¿⌐¬½¼¡«»░▒▓│┤╡╢╖╕╣║╗╝╜╛┐\
    └┴┬├─┼╞╟╚╔╩╦╠═╬╧╨╤╥╙╘╒╓╫╪┘┌█▄▌▐▀αßΓπΣσµτΦΘΩδ∞φε∩≡±≥≤⌠⌡÷≈°∙·√ⁿ²■\u{a0}";
const EXTRACT_IT: &str = "extract it, and pack the folder";

/// A file of a store, as the zip parser reads it.
struct RangeReader {
    file: Arc<dyn File>,
    bytes: u64,
}

impl rawzip::ReaderAt for RangeReader {
    fn read_at(&self, out: &mut [u8], offset: u64) -> std::io::Result<usize> {
        let start = offset.min(self.bytes);
        let end = offset.saturating_add(out.len() as u64).min(self.bytes);
        let data = self.file.read(start..end).map_err(std::io::Error::other)?;
        data.as_ref().read(out)
    }
}

/// A file or a link in the directory.
struct Listed {
    name: Vec<u8>,
    stored: Stored,
    is_symlink: bool,
}

pub(super) fn list(archive: &mut Archive) -> Result<()> {
    let files = read_directory(archive)?;
    // The directory does not say how long a member's own header is, but the member ends where the
    // next begins.
    let mut starts: Vec<u64> = files.iter().map(|file| file.stored.range.start).collect();
    starts.sort_unstable();
    for Listed {
        name,
        mut stored,
        is_symlink,
    } in files
    {
        let next = starts.partition_point(|&start| start <= stored.range.start);
        if let Some(&next_start) = starts.get(next) {
            stored.range.end = stored.range.end.min(next_start);
        }
        if is_symlink {
            let bytes = stored.bytes.min(MAX_NAME_BYTES);
            let mut target = Vec::new();
            stored.read_into(&*archive.file, bytes, &mut target)?;
            archive.members.add_symlink(&name, &target);
        } else {
            archive.members.add(&name, Member::File(stored));
        }
    }
    Ok(())
}

/// Adds the folders to the archive, and returns the other members.
fn read_directory(archive: &mut Archive) -> Result<Vec<Listed>> {
    let bytes = archive.bytes;
    let file = Arc::clone(&archive.file);
    let mut buffer = vec![0; DIRECTORY_READ_BYTES];
    let zip = ZipArchive::with_max_search_space(1 << 20)
        .locate_in_reader(RangeReader { file, bytes }, &mut buffer, bytes)
        .map_err(|(_, error)| damaged(error))?;
    let mut entries = zip.entries(&mut buffer);
    let mut files = Vec::new();
    let mut total_bytes = 0_u64;
    while let Some(entry) = entries.next_entry().map_err(damaged)? {
        total_bytes = total_bytes.saturating_add(entry.uncompressed_size_hint());
        Deflation::check_expansion(bytes, total_bytes)?;
        let name = name_of(&entry);
        if name.ends_with(b"/") {
            archive.members.add(&name, Member::Folder);
        } else {
            files.push(Listed {
                name,
                stored: locate(&entry, bytes)?,
                is_symlink: entry.mode().is_symlink(),
            });
        }
    }
    Ok(files)
}

/// Its range allows for the longest header that there can be. Fails if the member cannot be
/// unzipped.
fn locate(entry: &ZipFileHeaderRecord<'_>, archive_bytes: u64) -> Result<Stored> {
    if entry.flags().bits() & ENCRYPTED != 0 {
        return Err(Error::usage("it is encrypted").remedy(EXTRACT_IT));
    }
    let method = entry.compression_method();
    let is_deflated = method == CompressionMethod::DEFLATE;
    if !is_deflated && method != CompressionMethod::STORE {
        let cause = format!("it is compressed with {method}, and only deflate can be read");
        return Err(Error::usage(cause).remedy(EXTRACT_IT));
    }
    let compressed_bytes = entry.compressed_size_hint();
    let crc = entry.crc32();
    let start = entry.local_header_offset();
    let end = start
        .saturating_add(compressed_bytes)
        .saturating_add(ZIP_HEADER_BYTES as u64 + 2 * MAX_NAME_BYTES);
    Ok(Stored {
        range: start.min(archive_bytes)..end.min(archive_bytes),
        bytes: entry.uncompressed_size_hint(),
        stamp: crc.into(),
        zipped: Some(Zipped {
            is_deflated,
            compressed_bytes,
            crc,
        }),
    })
}

fn damaged(error: rawzip::Error) -> Error {
    match error.into_kind() {
        rawzip::ErrorKind::IO(error) => shardpack_storage::parser_error(error, "archive"),
        other => {
            let detail = printable(other.to_string());
            Error::data(format!("the archive is cut short or damaged: {detail}"))
                .remedy("download or make it again")
        }
    }
}

/// A member's name in UTF-8.
fn name_of(entry: &ZipFileHeaderRecord<'_>) -> Vec<u8> {
    let path = entry.file_path();
    let stored = path.as_ref();
    let name = match str::from_utf8(unicode_name(entry, stored).unwrap_or(stored)) {
        Ok(name) => name.to_owned(),
        Err(_) => stored.iter().map(|&byte| from_code_page(byte)).collect(),
    };
    // Some tools on Windows write backslashes.
    name.replace('\\', "/").into()
}

/// Info-ZIP's extra field has the name after a version and the checksum of the stored name, which
/// no longer fits once another tool has renamed the member.
fn unicode_name<'a>(entry: &'a ZipFileHeaderRecord<'_>, stored: &[u8]) -> Option<&'a [u8]> {
    let mut fields = entry.extra_fields();
    let (_, field) = fields.find(|(id, _)| *id == ExtraFieldId::INFO_ZIP_UNICODE_PATH)?;
    let after_version = field.strip_prefix(&[1])?;
    let name = after_version.strip_prefix(&crc32fast::hash(stored).to_le_bytes())?;
    (!name.is_empty()).then_some(name)
}

fn from_code_page(byte: u8) -> char {
    match byte.checked_sub(0x80) {
        Some(at) => CODE_PAGE.chars().nth(at.into()).unwrap_or(byte.into()),
        None => byte.into(),
    }
}
