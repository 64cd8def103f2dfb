//! Text files as people save them.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1252};
use unicode_normalization::UnicodeNormalization;

/// UTF-8 or UTF-16, with or without a byte-order mark; failing those, Windows-1252.
pub(crate) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let start = &bytes[..bytes.len().min(512)];
    // In UTF-16, every other byte of Latin text is zero.
    let has_zeros_at = |parity| {
        let every_other = start.iter().skip(parity).step_by(2);
        let zeros = every_other.filter(|&&byte| byte == 0).count();
        4 * zeros > start.len()
    };
    let (encoding, mark_bytes) = match Encoding::for_bom(bytes) {
        Some(marked) => marked,
        None if has_zeros_at(1) => (UTF_16LE, 0),
        None if has_zeros_at(0) => (UTF_16BE, 0),
        None => match str::from_utf8(bytes) {
            Ok(text) => return text.into(),
            Err(_) => (WINDOWS_1252, 0),
        },
    };
    let (text, _) = encoding.decode_without_bom_handling(&bytes[mark_bytes..]);
    text
}

/// Without the blanks around it, those that cannot be seen included.
pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| {
        c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{1a}' | '\0')
    })
}

/// Without the blanks and the quotation marks around it.
pub(crate) fn unquote(text: &str) -> &str {
    trim(text).trim_matches('"')
}

/// In NFC, so that a name from macOS equals the same name from elsewhere.
pub(crate) fn nfc<'a>(text: impl Into<Cow<'a, str>>) -> Cow<'a, str> {
    let text = text.into();
    if text.is_ascii() {
        return text;
    }
    text.nfc().collect::<String>().into()
}

/// The lines that are not blank, each with its number, whatever ends them.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> + Clone {
    let ending = if text.contains('\n') { '\n' } else { '\r' };
    (1..)
        .zip(text.split(ending).map(trim))
        .filter(|(_, line)| !line.is_empty())
}

/// The lines of a text file that are not blank, each with its number, however the file was saved.
pub fn text_lines(bytes: &[u8]) -> Vec<(usize, String)> {
    lines(&decode(bytes))
        .map(|(number, line)| (number, line.into()))
        .collect()
}

/// `3.0`, `3,00` and `3.000e+00` as `3`. Anything else, `007` too, stays as it is.
pub(crate) fn without_zero_fraction(text: &str) -> Cow<'_, str> {
    let has_fraction = text.contains('.') || text.ends_with(",0") || text.ends_with(",00");
    if has_fraction
        && let Ok(number) = text.replace(',', ".").parse::<f64>()
        && number.fract() == 0.0
        && number.abs() < 1e15
    {
        return (number as i64).to_string().into();
    }
    text.into()
}

/// A number that can be a class's id, with or without a fraction of zero.
pub(crate) fn whole_number(text: &str) -> Option<u32> {
    without_zero_fraction(text).parse().ok()
}

/// Whether it is a number that can be a class's id, with no fraction.
pub(crate) fn is_u32(text: &str) -> bool {
    text.parse::<u32>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_encoding_gives_the_same_text() {
        let forms: [&[u8]; 5] = [
            b"caf\xc3\xa9",
            b"\xef\xbb\xbfcaf\xc3\xa9",
            b"caf\xe9",
            b"\xff\xfec\0a\0f\0\xe9\0",
            b"\0c\0a\0f\0\xe9",
        ];
        assert!(forms.iter().all(|form| decode(form) == "café"));
    }

    #[test]
    fn only_a_fraction_of_zero_is_dropped() {
        assert_eq!(
            ["3.0", "3,00", "-1.000000", "3.5", "007", "1e3", "a.0"].map(without_zero_fraction),
            ["3", "3", "-1", "3.5", "007", "1e3", "a.0"]
        );
    }
}
