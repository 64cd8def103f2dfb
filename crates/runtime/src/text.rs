//! Text and names as people save, read and type them.

use std::borrow::Cow;
use std::fmt::Write;

/// The Jaro similarity above which `clap` too takes a word for a slip.
const MIN_SIMILARITY: f64 = 0.7;

/// UTF-8, or what a byte-order mark names. Bytes that are not valid in it become U+FFFD.
pub fn to_text(bytes: &[u8]) -> Cow<'_, str> {
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    text
}

/// Makes a name safe for a terminal: control characters, direction overrides and bytes that are
/// not UTF-8 become escapes, and everything else stays.
pub fn printable(name: impl AsRef<[u8]>) -> String {
    escape(name.as_ref())
}

/// Not generic, so that it is compiled only once.
fn escape(name: &[u8]) -> String {
    let mut text = String::new();
    for chunk in name.utf8_chunks() {
        for c in chunk.valid().chars() {
            if c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
                text.extend(c.escape_default());
            } else {
                text.push(c);
            }
        }
        let _ = write!(text, "{}", chunk.invalid().escape_ascii());
    }
    text
}

/// The known name that `given` is likeliest to be a slip for, if any is close.
pub fn nearest<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let given = given.to_lowercase();
    let similarity = |name: &str| strsim::jaro(&given, &name.to_lowercase());
    known
        .into_iter()
        .map(|name| (similarity(name), name))
        .filter(|(similarity, _)| *similarity > MIN_SIMILARITY)
        .max_by(|(a, _), (b, _)| a.total_cmp(b))
        .map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_cannot_steer_a_terminal() {
        assert_eq!(
            printable(b"caf\xc3\xa9 \x1b[2J\n\xff"),
            "café \\u{1b}[2J\\n\\xff"
        );
    }
}
