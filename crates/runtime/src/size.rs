//! Sizes in bytes as people read and type them.

use crate::{Error, ErrorExt, Result};

/// Parses a size such as `256MiB`, `1.5 GB` or `500000`. `M` alone is taken as `MiB`, as `tar` and
/// `split` take it.
pub fn parse_size(text: &str) -> Result<u64> {
    let bytes = size_in_bytes(&text.trim().to_ascii_lowercase());
    match bytes {
        Some(bytes) if (1.0..2f64.powi(63)).contains(&bytes) => Ok(bytes.round() as u64),
        _ => Err(Error::usage(format!("{text:?} is not a size"))
            .remedy("write one such as 256MiB, 1GB or 500000")),
    }
}

fn size_in_bytes(text: &str) -> Option<f64> {
    let unit_start = text.find(char::is_alphabetic).unwrap_or(text.len());
    let (number, unit) = text.split_at(unit_start);
    let number: f64 = number.trim().replace('_', "").parse().ok()?;
    Some(number * unit_in_bytes(unit)?)
}

fn unit_in_bytes(unit: &str) -> Option<f64> {
    if matches!(unit, "" | "b") {
        return Some(1.0);
    }
    let (prefix, rest) = unit.split_at_checked(1)?;
    let power = 1 + "kmgt".find(prefix)? as i32;
    match rest {
        "" | "i" | "ib" => Some(1024f64.powi(power)),
        "b" => Some(1000f64.powi(power)),
        _ => None,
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
}
