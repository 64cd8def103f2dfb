//! From the bytes of a table or a list to its text.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};
use shardpack_runtime::{Error, ErrorExt, Result, printable};

use crate::{Warning, new_warning, text};

const GUESSED: &str = "guessed-encoding";
/// Python's and Windows' names for encodings that the web calls otherwise.
const ALIASES: [(&str, &str); 7] = [
    ("cp932", "shift_jis"),
    ("cp936", "gbk"),
    ("cp949", "euc-kr"),
    ("cp950", "big5"),
    ("latin-1", "latin1"),
    ("mac-roman", "macintosh"),
    ("utf-8-sig", "utf-8"),
];

pub(crate) fn encoding_named(name: &str) -> Result<&'static Encoding> {
    let dashed = name.to_lowercase().replace('_', "-");
    let alias = ALIASES.iter().find(|(alias, _)| *alias == dashed);
    let label = alias.map_or(dashed.as_str(), |(_, label)| label);
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        Error::usage(format!("there is no encoding {name:?}"))
            .remedy("use a name such as utf-8, shift_jis, gbk, big5, euc-kr or windows-1251")
    })
}

/// The rule for a file whose encoding is not named. It is promised, so it must not learn more.
/// A byte-order mark overrides what it gives.
fn assumed(bytes: &[u8]) -> &'static Encoding {
    let start = &bytes[..bytes.len().min(512)];
    // In UTF-16, every other byte of Latin text is zero.
    let has_zeros_at = |parity| {
        let every_other = start.iter().skip(parity).step_by(2);
        let zeros = every_other.filter(|&&byte| byte == 0).count();
        4 * zeros > start.len()
    };
    if Encoding::for_bom(bytes).is_some() {
        UTF_8
    } else if has_zeros_at(1) {
        UTF_16LE
    } else if has_zeros_at(0) {
        UTF_16BE
    } else if str::from_utf8(bytes).is_ok() {
        UTF_8
    } else {
        WINDOWS_1252
    }
}

/// A part of a file, as well as is needed to tell what kind of file it is.
pub(crate) fn skim(bytes: &[u8]) -> Cow<'_, str> {
    let (text, _, _) = assumed(bytes).decode(bytes);
    text
}

/// The text of the file at `path`. Fails if it is not valid in the encoding that is named.
pub(crate) fn decode<'b>(
    path: &[u8],
    bytes: &'b [u8],
    named: Option<&str>,
    warnings: &mut Vec<Warning>,
) -> Result<Cow<'b, str>> {
    let encoding = match named {
        Some(name) => encoding_named(name)?,
        None => assumed(bytes),
    };
    let (text, used, is_malformed) = encoding.decode(bytes);
    let show_line = |is_telling: fn(char) -> bool| {
        let mut lines = text::lines(&text);
        let telling = lines.clone().find(|(_, line)| line.contains(is_telling));
        let (number, line) = telling.or(lines.next()).unwrap_or((1, ""));
        format!("line {number} reads \"{:.100}\"", printable(line))
    };
    if named.is_some() && is_malformed {
        let line = show_line(|c| c == char::REPLACEMENT_CHARACTER);
        return Err(
            Error::data(format!("it is not valid {}: {line}", used.name()))
                .at(printable(path))
                .remedy("give --encoding the name of the one that it was saved in"),
        );
    }
    let is_first_guess = warnings.iter().all(|warning| warning.code != GUESSED);
    if named.is_none() && encoding != UTF_8 && is_first_guess {
        let message = format!(
            "{} is not UTF-8, and was taken for {}, in which {}; if that is garbled, \
             name the encoding, as in --encoding shift_jis",
            printable(path),
            used.name(),
            show_line(|c| !c.is_ascii())
        );
        warnings.push(new_warning(GUESSED, message));
    }
    Ok(text)
}

/// The lines of a text file that are not blank, each with its number.
pub fn text_lines(
    path: &[u8],
    bytes: &[u8],
    encoding: Option<&str>,
    warnings: &mut Vec<Warning>,
) -> Result<Vec<(usize, String)>> {
    let text = decode(path, bytes, encoding, warnings)?;
    let owned = |(number, line): (usize, &str)| (number, line.to_owned());
    Ok(text::lines(&text).map(owned).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The text, and whether there was a warning.
    fn read(bytes: &[u8], named: Option<&str>) -> Result<(String, bool)> {
        let mut warnings = Vec::new();
        let text = decode(b"t.csv", bytes, named, &mut warnings)?;
        Ok((text.into(), !warnings.is_empty()))
    }

    #[test]
    fn only_a_file_that_is_neither_utf_8_nor_marked_gives_a_warning() {
        let forms: [(&[u8], bool); 5] = [
            (b"caf\xc3\xa9", false),
            (b"\xef\xbb\xbfcaf\xc3\xa9", false),
            (b"\xff\xfec\0a\0f\0\xe9\0", false),
            (b"caf\xe9", true),
            (b"\0c\0a\0f\0\xe9", true),
        ];
        for (bytes, warns) in forms {
            assert_eq!(read(bytes, None).unwrap(), ("café".into(), warns));
        }
    }

    #[test]
    fn an_encoding_has_the_names_that_the_web_and_python_give_it() {
        for name in ["shift_jis", "Shift-JIS", "sjis", "cp932"] {
            assert_eq!(read(b"\x94\x4c", Some(name)).unwrap(), ("猫".into(), false));
        }
        assert_eq!(read(b"\xc3\xa8", Some("cp936")).unwrap().0, "猫");
        assert!(read(b"", Some("klingon")).is_err());
    }

    #[test]
    fn bytes_that_the_named_encoding_lacks_are_an_error() {
        let error = read(b"a\ncaf\xe9", Some("utf_8")).unwrap_err();
        assert!(error.message().contains("not valid UTF-8: line 2"));
    }
}
