//! Changes numbers in a document for a smaller image, and leaves all its other bytes as they are.

use std::borrow::Cow;
use std::ops::Range;

use crate::annotations::Image;

/// How an image shrinks, as its annotations see it. Sizes are a height and a width.
#[derive(Clone, Copy)]
pub(crate) struct Scale {
    pub(crate) from: [u32; 2],
    pub(crate) to: [u32; 2],
}

impl Scale {
    pub(crate) fn new(image: Image, to: [u32; 2], stated_size: Option<[u32; 2]>) -> Self {
        let mut scale = Self {
            from: image.size,
            to,
        };
        if image.is_upright_at(stated_size) {
            scale.from.reverse();
            scale.to.reverse();
        }
        scale
    }

    pub(crate) fn x(&self, x: f64) -> f64 {
        x * f64::from(self.to[1]) / f64::from(self.from[1])
    }

    pub(crate) fn y(&self, y: f64) -> f64 {
        y * f64::from(self.to[0]) / f64::from(self.from[0])
    }
}

/// Enough decimals for a ten thousandth of a pixel, and at least one.
pub(crate) fn decimal(number: f64) -> String {
    let mut text = format!("{number:.4}");
    while text.ends_with('0') && !text.ends_with(".0") {
        text.pop();
    }
    text
}

/// Ranges of a document, none of which overlaps another.
#[derive(Default)]
pub(crate) struct Edits {
    replacements: Vec<(Range<usize>, String)>,
    /// What has been dealt with, names and tags included.
    handled: Vec<Range<usize>>,
}

impl Edits {
    pub(crate) fn replace(&mut self, range: Range<usize>, text: String) {
        self.replacements.push((range, text));
    }

    pub(crate) fn mark_handled(&mut self, range: Range<usize>) {
        self.handled.push(range);
    }

    /// The document with the replacements, if there are any.
    pub(crate) fn apply(&self, document: &[u8]) -> Option<Vec<u8>> {
        if self.replacements.is_empty() {
            return None;
        }
        let replacements = self.replacements.iter();
        let replacements = replacements.map(|(range, text)| (range, text.as_str()));
        Some(splice(document, replacements.collect()))
    }

    /// The document without what has been dealt with.
    pub(crate) fn unhandled<'a>(&self, document: &'a [u8]) -> Cow<'a, [u8]> {
        if self.handled.is_empty() {
            return document.into();
        }
        let cuts = self.handled.iter().map(|range| (range, ""));
        splice(document, cuts.collect()).into()
    }
}

fn splice(document: &[u8], mut replacements: Vec<(&Range<usize>, &str)>) -> Vec<u8> {
    replacements.sort_by_key(|(range, _)| range.start);
    let mut spliced = Vec::with_capacity(document.len());
    let mut copied = 0;
    for (range, text) in replacements {
        spliced.extend_from_slice(&document[copied..range.start.max(copied)]);
        spliced.extend_from_slice(text.as_bytes());
        copied = copied.max(range.end);
    }
    spliced.extend_from_slice(&document[copied..]);
    spliced
}
