//! Names the files that turn up under an image's extension, so that the error points at the cause.

use crate::Error;

const EXAMINED_BYTES: usize = 1024;

const UNSUPPORTED: [(&[u8], &str); 2] = [(b"8BPS", "Photoshop"), (b"\x76\x2F\x31\x01", "OpenEXR")];

const NOT_IMAGES: [(&[u8], &str); 5] = [
    (
        b"version https://git-lfs",
        "a Git LFS pointer; `git lfs pull` fetches the file itself",
    ),
    (b"%PDF-", "a PDF document"),
    (b"PK\x03\x04", "a ZIP archive"),
    (b"\x1F\x8B", "a gzip file"),
    (b"\0\x05\x16\x07", "macOS metadata (AppleDouble)"),
];

/// Says what `bytes` are, given that they are in no format that we read.
pub(super) fn identify(bytes: &[u8]) -> Error {
    let head = bytes.get(..EXAMINED_BYTES).unwrap_or(bytes);
    if let Some(name) = by_signature(head, &UNSUPPORTED) {
        return Error::Unsupported { name };
    }
    if bytes.iter().all(|&byte| byte == 0) {
        return Error::NotAnImage {
            looks_like: "an unfinished download, with nothing but zeros",
        };
    }
    match by_signature(head, &NOT_IMAGES) {
        Some(looks_like) => Error::NotAnImage { looks_like },
        None => identify_text(head),
    }
}

fn by_signature(head: &[u8], table: &[(&[u8], &'static str)]) -> Option<&'static str> {
    let (_, name) = table
        .iter()
        .find(|(signature, _)| head.starts_with(signature))?;
    Some(name)
}

fn identify_text(head: &[u8]) -> Error {
    let without_bom = head.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(head);
    let text = without_bom.trim_ascii_start();
    let has = |word: &[u8]| {
        text.windows(word.len())
            .any(|window| window.eq_ignore_ascii_case(word))
    };
    // The head may end in the middle of a character.
    let is_utf8 = match str::from_utf8(text) {
        Ok(_) => true,
        Err(error) => error.error_len().is_none(),
    };
    let is_printable = text
        .iter()
        .all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
    if !is_printable {
        return Error::Unrecognised;
    }
    let looks_like = match text.first() {
        Some(b'<') if has(b"<html") || has(b"<!doctype html") || has(b"<body") => "an HTML page",
        Some(b'<') if has(b"<svg") => return Error::Unsupported { name: "SVG" },
        Some(b'<') => "an XML document",
        _ if is_utf8 => "plain text",
        _ => return Error::Unrecognised,
    };
    Error::NotAnImage { looks_like }
}
