//! Sizes and names as people read and type them.

use std::fmt::Write;

use crate::{Error, Result};

/// The Jaro similarity above which `clap` too takes a word for a slip.
const MIN_SIMILARITY: f64 = 0.7;

/// Makes a name safe for a terminal: control characters, direction overrides and bytes that are
/// not UTF-8 become escapes, and everything else stays.
pub fn printable(name: impl AsRef<[u8]>) -> String {
    let mut text = String::new();
    for chunk in name.as_ref().utf8_chunks() {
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
    let rated = known
        .into_iter()
        .map(|name| (strsim::jaro(&given, &name.to_lowercase()), name));
    let close = rated.filter(|(similarity, _)| *similarity > MIN_SIMILARITY);
    close
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// Parses a size such as `256MiB`, `1.5 GB` or `500000`. `M` alone is taken as `MiB`, as `tar` and
/// `split` take it.
pub fn parse_size(text: &str) -> Result<u64> {
    let trimmed = text.trim().to_ascii_lowercase();
    let (number, unit) =
        trimmed.split_at(trimmed.find(char::is_alphabetic).unwrap_or(trimmed.len()));
    let scale = match unit.as_bytes() {
        [] | [b'b'] => Some(1.0),
        [prefix, rest @ ..] => (1..)
            .zip(b"kmgt")
            .find(|(_, known)| *known == prefix)
            .and_then(|(power, _)| match rest {
                b"" | b"i" | b"ib" => Some(1024f64.powi(power)),
                b"b" => Some(1000f64.powi(power)),
                _ => None,
            }),
    };
    match number
        .trim()
        .replace('_', "")
        .parse::<f64>()
        .ok()
        .zip(scale)
        .map(|(number, scale)| number * scale)
    {
        Some(bytes) if (1.0..2f64.powi(63)).contains(&bytes) => Ok(bytes.round() as u64),
        _ => Err(Error::usage(format!(
            "{text:?} is not a size; write one such as 256MiB, 1GB or 500000"
        ))),
    }
}

/// A size to three or four figures, in decimal units.
pub fn format_size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog10() / 3).min(5);
    match power {
        0 => format!("{bytes} B"),
        _ => {
            let unit = ["kB", "MB", "GB", "TB", "PB"][power as usize - 1];
            format!("{:.1} {unit}", bytes as f64 / 1000f64.powi(power as i32))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_parse_as_people_type_them() {
        let cases = [
            ("256MiB", 256 << 20),
            ("1GB", 1_000_000_000),
            ("500000", 500_000),
            (" 1.5 kib ", 1536),
            ("64M", 64 << 20),
        ];
        for (text, bytes) in cases {
            assert_eq!(parse_size(text).unwrap(), bytes, "{text}");
        }
        for text in [
            "",
            "0",
            "-1",
            "MB",
            "1,5GB",
            "3 bananas",
            "1e400",
            "nan",
            "9999999999TB",
        ] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn names_cannot_steer_a_terminal() {
        assert_eq!(
            printable(b"caf\xc3\xa9 \x1b[2J\n\xff"),
            "café \\u{1b}[2J\\n\\xff"
        );
    }
}
