//! Text files as people save them.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use unicode_normalization::UnicodeNormalization;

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

/// JSON with `null` for the `NaN` and `Infinity` that Python writes.
pub(crate) fn without_nan(json: &str) -> Cow<'_, str> {
    static STRING_OR_NAN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s)("(?:[^"\\]|\\.)*")|NaN|-?Infinity"#).expect("it is valid")
    });
    // `str::contains` would take a sixth of the time that a file of COCO's size needs in all.
    let has = |word: &str| memchr::memmem::find(json.as_bytes(), word.as_bytes()).is_some();
    if !has("NaN") && !has("Infinity") {
        return json.into();
    }
    STRING_OR_NAN.replace_all(json, |found: &Captures<'_>| {
        found
            .get(1)
            .map_or("null", |string| string.as_str())
            .to_owned()
    })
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
    fn nan_becomes_null_only_outside_strings() {
        let json = r#"{"NaN \" NaN": [NaN, -Infinity]}"#;
        assert_eq!(without_nan(json), r#"{"NaN \" NaN": [null, null]}"#);
    }

    #[test]
    fn only_a_fraction_of_zero_is_dropped() {
        assert_eq!(
            ["3.0", "3,00", "-1.000000", "3.5", "007", "1e3", "a.0"].map(without_zero_fraction),
            ["3", "3", "-1", "3.5", "007", "1e3", "a.0"]
        );
    }
}
