//! The values of a record's members. An error says what is wrong with the value.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;
use shardpack_format::manifest::CategoryId;

use crate::annotations::{check_coordinates, excerpt};
use crate::object::{ImageId, Rle, Segmentation};
use crate::rle::decompress;

/// Above this, floats no longer hold every whole number.
const MAX_WHOLE_FLOAT: f64 = 1e15;

#[derive(Deserialize)]
pub(super) struct RleRecord<'a> {
    #[serde(borrow)]
    pub(super) size: &'a RawValue,
    #[serde(borrow)]
    pub(super) counts: &'a RawValue,
}

pub(super) fn parse<'a, T: Deserialize<'a>>(value: &'a RawValue, fault: &str) -> Result<T, String> {
    serde_json::from_str(value.get()).map_err(|_| format!("{fault}: {}", excerpt(value.get())))
}

pub(super) fn is_object(value: &RawValue) -> bool {
    value.get().starts_with('{')
}

pub(super) fn is_list(value: &RawValue) -> bool {
    value.get().starts_with('[')
}

pub(super) fn is_empty_list(value: &RawValue) -> bool {
    is_list(value) && value.get()[1..].trim_start() == "]"
}

/// Whether it is a list of lists, as an empty one is too.
pub(super) fn is_nested_list(value: &RawValue) -> bool {
    is_list(value) && value.get()[1..].trim_start().starts_with(['[', ']'])
}

/// A number, with or without quotation marks.
pub(super) fn scalar(value: &RawValue) -> Option<f64> {
    let number: f64 = value.get().trim_matches('"').parse().ok()?;
    number.is_finite().then_some(number)
}

/// A whole number, also when it is written as `7.0`.
fn whole(value: &RawValue) -> Option<i64> {
    if let Ok(number) = value.get().parse() {
        return Some(number);
    }
    let number: f64 = value.get().parse().ok()?;
    (number.fract() == 0.0 && number.abs() < MAX_WHOLE_FLOAT).then_some(number as i64)
}

fn text(value: &RawValue) -> Option<String> {
    serde_json::from_str(value.get()).ok()
}

/// Text stays text, since results are matched with the original file by this value.
pub(super) fn image_id(value: &RawValue) -> ImageId {
    match whole(value) {
        Some(number) => ImageId::Number(number),
        None => ImageId::Text(text(value).unwrap_or_else(|| value.get().into())),
    }
}

/// Tools write the same id as `7`, `7.0` and `"7"`, but `"007"` is another.
pub(super) fn category_id(value: &RawValue) -> Result<CategoryId, String> {
    if let Some(number) = whole(value) {
        return Ok(CategoryId::Number(number));
    }
    if value.get().bytes().all(|byte| byte.is_ascii_digit()) {
        return Ok(CategoryId::Text(value.get().into()));
    }
    let text: String = parse(value, "its category is neither a whole number nor a name")?;
    Ok(match text.parse::<i64>() {
        Ok(number) if number.to_string() == text => CategoryId::Number(number),
        _ => CategoryId::Text(text),
    })
}

pub(super) fn is_crowd(value: &RawValue) -> Result<bool, String> {
    match scalar(value) {
        Some(number) => Ok(number != 0.0),
        None => parse(value, "its iscrowd is not 0 or 1"),
    }
}

pub(super) fn area(value: &RawValue) -> Result<f64, String> {
    let area = scalar(value).filter(|&area| (area as f32).is_finite());
    area.ok_or_else(|| format!("its area is not a number: {}", excerpt(value.get())))
}

/// A list of four coordinates.
pub(super) fn bbox(value: &RawValue) -> Result<[f64; 4], String> {
    coordinates(parse(value, "its bbox is not four numbers")?)
}

pub(super) fn coordinates(values: [&RawValue; 4]) -> Result<[f64; 4], String> {
    let mut numbers = [0.0; 4];
    for (number, value) in numbers.iter_mut().zip(values) {
        let fault = || format!("its bbox is not four numbers: {}", excerpt(value.get()));
        *number = scalar(value).ok_or_else(fault)?;
    }
    check_coordinates(&numbers)?;
    Ok(numbers)
}

pub(super) fn keypoints(value: &RawValue) -> Result<Vec<[f64; 3]>, String> {
    let fault = "its keypoints are not numbers in threes";
    let keypoints: Vec<[f64; 3]> = if is_nested_list(value) {
        parse(value, fault)?
    } else {
        let numbers: Vec<f64> = parse(value, fault)?;
        let (threes, []) = numbers.as_chunks() else {
            return Err(format!("{fault}: there are {}", numbers.len()));
        };
        threes.to_vec()
    };
    check_coordinates(keypoints.as_flattened())?;
    Ok(keypoints)
}

pub(super) fn segmentation(value: &RawValue) -> Result<Option<Segmentation>, String> {
    if is_object(value) {
        return Ok(Some(Segmentation::Rle(RleRecord::parse(value)?.rle()?)));
    }
    let fault = "its segmentation is neither polygons nor run lengths";
    let mut polygons: Vec<Vec<f64>> = if is_nested_list(value) {
        parse(value, fault)?
    } else {
        vec![parse(value, fault)?]
    };
    polygons.retain(|polygon| !polygon.is_empty());
    for polygon in &polygons {
        if polygon.len() % 2 == 1 {
            let count = polygon.len();
            return Err(format!("its polygon has an odd count of numbers, {count}"));
        }
        check_coordinates(polygon)?;
    }
    Ok((!polygons.is_empty()).then_some(Segmentation::Polygons(polygons)))
}

impl<'a> RleRecord<'a> {
    pub(super) fn parse(value: &'a RawValue) -> Result<Self, String> {
        parse(value, "its run lengths lack a size or counts")
    }

    pub(super) fn rle(&self) -> Result<Rle, String> {
        let size = parse(self.size, "its mask's size is not a height and a width")?;
        let fault = "its run lengths are not valid";
        if is_list(self.counts) {
            return Rle::checked(size, parse(self.counts, fault)?);
        }
        let text: Cow<'_, str> = parse(self.counts, fault)?;
        let counts = decompress(&text).ok_or_else(|| format!("{fault}: {}", excerpt(&text)))?;
        Rle::checked(size, counts)
    }
}
