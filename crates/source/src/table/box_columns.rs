//! The columns of a table that has a row for each box, and what their numbers mean.

use std::collections::HashSet;

use super::annotations::{self, Record};
use super::headings::folded;
use super::numbers::{coordinate, is_blank};
use super::rows::{Row, Table};
use super::values;

/// What may stand before each of the names below.
const PREFIXES: [&str; 4] = ["boundingbox", "bndbox", "bbox", "box"];
const LEFT: &[&str] = &["xmin", "minx", "x1", "left", "xtl"];
const TOP: &[&str] = &["ymin", "miny", "y1", "top", "ytl"];
const RIGHT: &[&str] = &["xmax", "maxx", "x2", "right", "xbr"];
const BOTTOM: &[&str] = &["ymax", "maxy", "y2", "bottom", "ybr"];
const CENTRE_X: &[&str] = &["cx", "xc", "xcenter", "centerx", "xcentre", "centrex"];
const CENTRE_Y: &[&str] = &["cy", "yc", "ycenter", "centery", "ycentre", "centrey"];
/// In the order in which they are tried: beside `w`, a `width` is the image's.
const WIDTH: &[&str] = &["w", "width"];
const HEIGHT: &[&str] = &["h", "height"];
/// The names of four columns, and what they say of the format. `x` and `y` say nothing.
/// A prefix may stand before the first alone, as in `Bbox [x,y,w,h]`.
const NAMED: [([&[&str]; 4], Option<BoxFormat>); 5] = [
    ([LEFT, TOP, RIGHT, BOTTOM], Some(BoxFormat::Corners)),
    (
        [&["x0"], &["y0"], &["x1"], &["y1"]],
        Some(BoxFormat::Corners),
    ),
    (
        [CENTRE_X, CENTRE_Y, WIDTH, HEIGHT],
        Some(BoxFormat::Centred),
    ),
    ([LEFT, TOP, WIDTH, HEIGHT], Some(BoxFormat::Sized)),
    ([&["x", "bboxx"], &["y"], WIDTH, HEIGHT], None),
];
/// A box in shares may reach a little past the image.
const MAX_SHARE: f64 = 1.05;

#[derive(Clone, Copy, PartialEq, Eq)]
enum BoxFormat {
    Corners,
    Sized,
    Centred,
}

pub(super) struct BoxColumns {
    /// Four, or one that has all four numbers.
    pub(super) columns: Vec<usize>,
    format: BoxFormat,
    are_shares: bool,
    /// Another format that the numbers fit as well, where nothing names one.
    other_format: Option<BoxFormat>,
}

impl BoxFormat {
    fn name(self) -> &'static str {
        match self {
            Self::Corners => "xyxy",
            Self::Sized => "xywh",
            Self::Centred => "cxcywh",
        }
    }

    fn corners(self, [a, b, c, d]: [f64; 4]) -> [f64; 4] {
        match self {
            Self::Corners => [a, b, c, d],
            Self::Sized => [a, b, a + c, b + d],
            Self::Centred => [a - c / 2.0, b - d / 2.0, a + c / 2.0, b + d / 2.0],
        }
    }

    /// Whether it makes a box that could lie in an image.
    fn fits(self, numbers: [f64; 4], are_shares: bool) -> bool {
        let [left, top, right, bottom] = self.corners(numbers);
        let is_inside = left.min(top) >= 1.0 - MAX_SHARE && right.max(bottom) <= MAX_SHARE;
        left < right && top < bottom && (is_inside || !are_shares)
    }
}

impl BoxColumns {
    /// `given` is what `--box-format` says.
    pub(super) fn find(table: &Table, given: Option<&str>) -> Option<Self> {
        let (columns, named) = by_name(table).or_else(|| by_place(table, given.is_some()))?;
        let mut boxes = Vec::new();
        let mut malformed = 0;
        for row in &table.rows {
            match numbers(&columns, row) {
                Ok(found) => boxes.extend(found),
                Err(()) => malformed += 1,
            }
        }
        if boxes.len() <= malformed {
            return None;
        }
        let all_numbers = || boxes.iter().flatten();
        let are_shares = all_numbers().all(|number| number.abs() <= MAX_SHARE)
            && all_numbers().any(|number| number.fract() != 0.0);

        let all = [BoxFormat::Sized, BoxFormat::Centred, BoxFormat::Corners];
        let given = all.into_iter().find(|format| Some(format.name()) == given);
        // The usual one comes first. Columns that are called a width and a height are no corners.
        let likely: &[BoxFormat] = match (given.or(named), columns.len(), are_shares) {
            (Some(_), ..) => &[],
            (None, 1, true) => &all,
            (None, 1, false) => &[BoxFormat::Sized, BoxFormat::Corners],
            (None, _, true) => &[BoxFormat::Centred, BoxFormat::Sized],
            (None, _, false) => &[BoxFormat::Sized],
        };
        let fits = |format: &BoxFormat| {
            boxes
                .iter()
                .all(|&numbers| format.fits(numbers, are_shares))
        };
        let mut fitting = likely.iter().copied().filter(fits);
        let format = given
            .or(named)
            .or(fitting.next())
            .or(likely.first().copied())?;
        Some(Self {
            columns,
            format,
            are_shares,
            other_format: fitting.next(),
        })
    }

    /// A row's box, unless its cells are blank. The error is the reason to skip its image.
    pub(super) fn read(&self, row: &Row) -> Result<Option<Record>, String> {
        let found = numbers(&self.columns, row).map_err(|()| "its box is not four numbers")?;
        Ok(found.map(|numbers| {
            let [left, top, right, bottom] = self.format.corners(numbers);
            match self.format {
                _ if self.are_shares => annotations::in_shares([left, top, right, bottom]),
                BoxFormat::Corners => annotations::cornered(numbers),
                _ => annotations::sized([left, top, right - left, bottom - top]),
            }
        }))
    }

    /// How they are read, for the summary.
    pub(super) fn describe(&self) -> String {
        let meaning = match self.format {
            BoxFormat::Corners => "left, top, right and bottom",
            BoxFormat::Sized => "left, top, width and height",
            BoxFormat::Centred => "centre, width and height",
        };
        let unit = if self.are_shares {
            "shares of the image"
        } else {
            "pixels"
        };
        format!("{meaning} in {unit} ({})", self.format.name())
    }

    /// What to tell the user, if the format is a guess between two.
    pub(super) fn doubt(&self) -> Option<String> {
        let other = self.other_format?.name();
        let read = self.describe();
        Some(format!(
            "were read as {read}; if that is wrong, pass --box-format {other}"
        ))
    }
}

fn numbers(columns: &[usize], row: &Row) -> Result<Option<[f64; 4]>, ()> {
    let texts = match columns {
        [only] => values::parts(row.cell(*only)),
        _ => columns.iter().map(|&column| row.text(column)).collect(),
    };
    if texts.iter().all(|text| is_blank(text)) {
        return Ok(None);
    }
    let numbers: Option<Vec<f64>> = texts.iter().map(|text| coordinate(text)).collect();
    numbers
        .and_then(|all| all.try_into().ok())
        .map(Some)
        .ok_or(())
}

fn by_name(table: &Table) -> Option<(Vec<usize>, Option<BoxFormat>)> {
    let names = Vec::from_iter(table.columns.iter().map(|name| folded(name)));
    let column_of = |prefix: &str, words: &[&str]| {
        let position = |word: &&str| {
            names
                .iter()
                .position(|name| name.strip_prefix(prefix) == Some(word))
        };
        words.iter().find_map(position)
    };
    for prefix in PREFIXES.into_iter().chain([""]) {
        for (words, format) in NAMED {
            let columns: Option<Vec<usize>> =
                words.iter().map(|words| column_of(prefix, words)).collect();
            // A point and the size of its image are no box.
            let is_constant = |column| HashSet::<_>::from_iter(table.texts(column)).len() == 1;
            let is_point = |columns: &Vec<usize>| {
                let is_plain = format.is_none() && names[columns[2]] == "width";
                is_plain
                    && table.rows.len() > 2
                    && is_constant(columns[2])
                    && is_constant(columns[3])
            };
            if let Some(columns) = columns.filter(|columns| !is_point(columns)) {
                return Some((columns, format));
            }
        }
    }
    Some((vec![table.column_called(&PREFIXES)?], None))
}

/// With no header, RetinaNet's table has a path, four corners and a class. Where the user says that
/// there are boxes, they are the last four columns of numbers in a row.
fn by_place(table: &Table, is_sure: bool) -> Option<(Vec<usize>, Option<BoxFormat>)> {
    let has_boxes = |columns: &Vec<usize>| {
        let is_box = |row| match numbers(columns, row) {
            Ok(Some(found)) => is_sure || (BoxFormat::Corners.fits(found, false) && found[2] > 1.0),
            other => other.is_ok(),
        };
        table.rows.iter().all(is_box)
    };
    let starts = match table.columns.len() {
        count if is_sure => 0..count.saturating_sub(3),
        6 if table.headerless => 1..2,
        _ => return None,
    };
    let columns = starts
        .rev()
        .map(|start| Vec::from_iter(start..start + 4))
        .find(has_boxes)?;
    Some((columns, Some(BoxFormat::Corners)))
}
