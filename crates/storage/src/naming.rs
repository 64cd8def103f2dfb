//! Which names a file system can hold. These are pure functions, so every platform tests the rules
//! of all.

use std::borrow::Cow;

const RESERVED_ON_WINDOWS: &[u8] = br#"<>:"|?*\"#;

/// The rules for the names of files and folders in a store.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Naming {
    /// Any bytes but `/`, and different bytes are different names.
    Any,
    /// Unicode only. Names that differ only in case or in normal form are one name.
    Apple,
    /// As [`Self::Apple`], and no device's name, no dot or blank at the end, no control character
    /// and none of `<>:"|?*\`. SMB, FAT and exFAT follow these rules on Linux too.
    Windows,
}

impl Naming {
    /// One part of a path, with `%3F` for each byte that could not be held or would be misread.
    pub fn escape(self, name: &[u8]) -> Cow<'_, [u8]> {
        if self == Self::Any {
            return name.into();
        }
        let is_device = is_device(name);
        let is_misread_on_windows = |at: usize, byte: u8| {
            let is_first = at == 0;
            let is_last = at + 1 == name.len();
            byte < b' '
                || RESERVED_ON_WINDOWS.contains(&byte)
                || (is_first && is_device)
                || (is_last && matches!(byte, b'.' | b' '))
        };
        let mut escaped = Vec::with_capacity(name.len());
        let mut at = 0;
        for chunk in name.utf8_chunks() {
            for byte in chunk.valid().bytes() {
                if self == Self::Windows && is_misread_on_windows(at, byte) {
                    push_escaped(&mut escaped, byte);
                } else {
                    escaped.push(byte);
                }
                at += 1;
            }
            for &byte in chunk.invalid() {
                push_escaped(&mut escaped, byte);
                at += 1;
            }
        }
        escaped.into()
    }
}

fn push_escaped(out: &mut Vec<u8>, byte: u8) {
    out.extend(format!("%{byte:02X}").bytes());
}

/// Whether Windows takes a name for a device, which it does whatever the extension.
fn is_device(name: &[u8]) -> bool {
    let stem = name
        .split(|byte| matches!(byte, b'.' | b':'))
        .next()
        .unwrap_or_default();
    match stem.trim_ascii_end().to_ascii_uppercase().as_slice() {
        b"CON" | b"PRN" | b"AUX" | b"NUL" | b"CONIN$" | b"CONOUT$" => true,
        [b'C', b'O', b'M', number @ ..] | [b'L', b'P', b'T', number @ ..] => {
            matches!(number, [b'0'..=b'9']) || matches!(str::from_utf8(number), Ok("¹" | "²" | "³"))
        }
        _ => false,
    }
}

/// Whether Windows reads this as a name in a folder, and not as a way out of it, a drive or another
/// file's stream.
#[cfg(any(windows, test))]
pub(crate) fn is_one_name_on_windows(name: &[u8]) -> bool {
    name != b".." && !name.iter().any(|byte| matches!(byte, b'\\' | b':'))
}

/// A Windows name from its bytes. They are UTF-8, in which a lone surrogate is written like any
/// other character.
#[cfg(any(windows, test))]
pub(crate) fn to_utf16(mut bytes: &[u8]) -> Option<Vec<u16>> {
    let mut units = Vec::with_capacity(bytes.len());
    while let Some(chunk) = bytes.utf8_chunks().next() {
        units.extend(chunk.valid().encode_utf16());
        bytes = match &bytes[chunk.valid().len()..] {
            [] => break,
            [0xED, high @ 0xA0..=0xBF, low @ 0x80..=0xBF, rest @ ..] => {
                units.push(0xD000 | u16::from(high & 0x3F) << 6 | u16::from(low & 0x3F));
                rest
            }
            _ => return None,
        };
    }
    Some(units)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_windows_would_refuse_or_misread_is_escaped() {
        for (name, expected) in [
            ("CON", "%43ON"),
            ("aux.jpg", "%61ux.jpg"),
            ("nul .tar.gz", "%6Eul .tar.gz"),
            ("Com1.png", "%43om1.png"),
            ("lpt².png", "%6Cpt².png"),
            ("dots..", "dots.%2E"),
            (" blank ", " blank%20"),
            (r#"<>:"|?*"#, "%3C%3E%3A%22%7C%3F%2A"),
            (r"..\..\x", "..%5C..%5Cx"),
            ("C:", "C%3A"),
            ("line\nfeed", "line%0Afeed"),
        ] {
            let escaped = Naming::Windows.escape(name.as_bytes());
            assert_eq!(escaped, expected.as_bytes(), "{name}");
            assert!(
                is_one_name_on_windows(&escaped) && Naming::Windows.escape(&escaped) == escaped,
                "{name}"
            );
            assert_eq!(Naming::Apple.escape(name.as_bytes()), name.as_bytes());
        }
    }

    #[test]
    fn names_that_only_look_reserved_stay() {
        for name in [
            "console.png",
            "com10",
            "com",
            "a.con",
            ".hidden",
            "100%",
            "猫 🐈.jpg",
        ] {
            assert_eq!(Naming::Windows.escape(name.as_bytes()), name.as_bytes());
        }
    }

    #[test]
    fn bytes_that_are_not_utf8_are_escaped_where_names_are_unicode() {
        assert_eq!(*Naming::Any.escape(b"caf\xe9"), *b"caf\xe9");
        assert_eq!(*Naming::Apple.escape(b"caf\xe9"), *b"caf%E9");
        assert_eq!(*Naming::Windows.escape(b"\xff?\xe9"), *b"%FF%3F%E9");
    }

    #[test]
    fn ways_out_of_a_folder_are_not_names_on_windows() {
        for name in [
            "..",
            r"..\x",
            r"\x",
            "C:",
            "C:x",
            r"\\server\share",
            "a.png:stream",
        ] {
            assert!(!is_one_name_on_windows(name.as_bytes()), "{name}");
        }
    }

    #[test]
    fn a_windows_name_comes_back_from_its_bytes() {
        assert_eq!(
            to_utf16("é🐈".as_bytes()),
            Some("é🐈".encode_utf16().collect())
        );
        assert_eq!(
            to_utf16(b"a\xed\xa0\x80b\xed\xbf\xbf"),
            Some(vec![97, 0xD800, 98, 0xDFFF])
        );
        assert_eq!((to_utf16(b"caf\xe9"), to_utf16(b"\xed\xa0")), (None, None));
    }
}
