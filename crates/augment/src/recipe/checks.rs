//! The checks that the rules for arguments are made of. Each failure is a sentence that follows the
//! step's name.

use shardpack_codec::{Interpolation, MAX_PIXELS};

/// As many as a dataset may have.
const MAX_CLASSES: u32 = 2_000_000;

pub(super) const FINITE: [f64; 2] = [f64::MIN, f64::MAX];
pub(super) const NON_NEGATIVE: [f64; 2] = [0.0, f64::MAX];
pub(super) const FROM_ONE: [f64; 2] = [1.0, f64::MAX];
pub(super) const ZERO_TO_ONE: [f64; 2] = [0.0, 1.0];

pub(super) type Checked = Result<(), String>;

pub(super) fn require(holds: bool, otherwise: impl Into<String>) -> Checked {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

fn describe([min, max]: [f64; 2]) -> String {
    match (min, max) {
        (f64::MIN, f64::MAX) => "finite".into(),
        (_, f64::MAX) => format!("at least {min}"),
        _ => format!("from {min} to {max}"),
    }
}

pub(super) fn within(name: &str, value: f64, allowed: [f64; 2]) -> Checked {
    if (allowed[0]..=allowed[1]).contains(&value) {
        return Ok(());
    }
    Err(format!("{name} must be {}, not {value}", describe(allowed)))
}

pub(super) fn positive(name: &str, value: f64) -> Checked {
    let holds = value > 0.0 && value.is_finite();
    require(holds, format!("{name} must be above 0, not {value}"))
}

pub(super) fn range(name: &str, [min, max]: [f64; 2], allowed: [f64; 2]) -> Checked {
    if allowed[0] <= min && min <= max && max <= allowed[1] {
        return Ok(());
    }
    let limits = describe(allowed);
    Err(format!(
        "{name} must be a least and a greatest value, both {limits}, not ({min}, {max})"
    ))
}

pub(super) fn optional_range(name: &str, given: Option<[f64; 2]>, allowed: [f64; 2]) -> Checked {
    match given {
        Some(given) => range(name, given, allowed),
        None => Ok(()),
    }
}

pub(super) fn positive_range(name: &str, [min, max]: [f64; 2]) -> Checked {
    if 0.0 < min && min <= max && max.is_finite() {
        return Ok(());
    }
    Err(format!(
        "{name} must be a least and a greatest value, both above 0, not ({min}, {max})"
    ))
}

pub(super) fn size([height, width]: [u32; 2]) -> Checked {
    match u64::from(height) * u64::from(width) {
        0 => Err(format!("size must be at least 1, not ({height}, {width})")),
        1..=MAX_PIXELS => Ok(()),
        _ => Err(format!(
            "size ({height}, {width}) is past the limit of {MAX_PIXELS} pixels"
        )),
    }
}

pub(super) fn padding(sides: [u32; 4]) -> Checked {
    if sides.iter().all(|&side| u64::from(side) <= MAX_PIXELS) {
        return Ok(());
    }
    Err(format!(
        "padding {sides:?} is past the limit of {MAX_PIXELS} pixels"
    ))
}

pub(super) fn center(center: Option<[f64; 2]>) -> Checked {
    if let Some([x, y]) = center {
        within("center", x, FINITE)?;
        within("center", y, FINITE)?;
    }
    Ok(())
}

pub(super) fn warp_interpolation(interpolation: Interpolation) -> Checked {
    let holds = interpolation != Interpolation::Lanczos;
    require(holds, "interpolation must be nearest, bilinear or bicubic")
}

pub(super) fn classes(count: u32) -> Checked {
    within("num_classes", count.into(), [1.0, MAX_CLASSES.into()])
}

/// There must be a weight for each of `count` options, and enough above zero for `draws` different
/// ones.
pub(super) fn weights(name: &str, weights: &[f64], count: usize, draws: usize) -> Checked {
    let given = weights.len();
    if given != count {
        return Err(format!("{name} has {given} weights for {count} steps"));
    }
    for &weight in weights {
        within(name, weight, NON_NEGATIVE)?;
    }
    let usable = weights.iter().filter(|&&weight| weight > 0.0).count();
    if usable < draws {
        return Err(format!(
            "{name} must have at least {draws} above 0, not {weights:?}"
        ));
    }
    Ok(())
}
