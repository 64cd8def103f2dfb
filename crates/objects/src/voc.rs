//! Pascal VOC's XML.
//!
//! The text is not decoded, unless it is UTF-16: tags and numbers are ASCII in the encodings that
//! such files have, and the one that they declare is often not the true one.

use std::borrow::Cow;
use std::ops::Range;

use quick_xml::Reader;
use quick_xml::events::Event;
use shardpack_format::manifest::CategoryId;
use shardpack_runtime::{printable, to_text};

use crate::annotations::{Annotations, Image, boxed, check_coordinates, excerpt, stated_size};
use crate::edits::{Edits, Scale, decimal};

const CORNERS: [&str; 4] = ["xmin", "ymin", "xmax", "ymax"];
const MAX_DEPTH: usize = 128;

/// The elements of a document, in the order in which they begin.
struct Tree<'a> {
    xml: &'a [u8],
    elements: Vec<Element<'a>>,
}

struct Element<'a> {
    name: &'a [u8],
    /// Where its start tag begins.
    start: usize,
    content: Range<usize>,
    parent: Option<usize>,
    /// The position after the last element within it.
    next: usize,
}

/// Whether this XML has any object, well formed or not.
pub(crate) fn looks_annotated(xml: &[u8]) -> bool {
    memchr::memmem::find(&without_utf16(xml), b"<bndbox").is_some()
}

/// `None` if it is not VOC's.
pub(crate) fn read(xml: &[u8]) -> Result<Option<Annotations>, String> {
    let xml = without_utf16(xml);
    let tree = Tree::parse(&xml)?;
    if !tree.is_voc() {
        return Ok(None);
    }
    let mut found = Annotations {
        stated_size: tree.stated_size(),
        ..Annotations::default()
    };
    for at in 0..tree.elements.len() {
        let is_outermost = |name| tree.is(at, name) && !tree.is_within(at, "object");
        let (bndbox, name) = if is_outermost("object") {
            (tree.child(at, "bndbox"), tree.child(at, "name"))
        } else if is_outermost("bndbox") {
            (Some(at), None)
        } else {
            continue;
        };
        let corners = match bndbox {
            Some(bndbox) => tree.corners(bndbox),
            None => Err("it has no bndbox".into()),
        };
        let number = found.objects.len() + 1;
        let corners = corners.map_err(|cause| format!("object {number}: {cause}"))?;
        let class = name.map(|name| CategoryId::Text(tree.text(name)));
        found.push(boxed(corners.map(|(_, corner)| corner)), class);
    }
    Ok(Some(found))
}

/// The edits for the image at a new height and width. There are none if this is not VOC.
pub(crate) fn rescale(xml: &[u8], image: Image, to: [u32; 2]) -> Result<Edits, String> {
    let mut edits = Edits::default();
    let Some(tree) = Tree::parse(xml).ok().filter(Tree::is_voc) else {
        return Ok(edits);
    };
    let scale = Scale::new(image, to, tree.stated_size());
    for (at, element) in tree.elements.iter().enumerate() {
        let is_in = |name| element.parent.is_some_and(|parent| tree.is(parent, name));
        match (element.name, tree.number(at)) {
            (b"width", Some(x)) if is_in("size") => tree.edit(at, scale.x(x).round(), &mut edits),
            (b"height", Some(y)) if is_in("size") => tree.edit(at, scale.y(y).round(), &mut edits),
            (b"x", Some(x)) if is_in("point") => tree.edit(at, scale.x(x), &mut edits),
            (b"y", Some(y)) if is_in("point") => tree.edit(at, scale.y(y), &mut edits),
            (b"bndbox", _) => {
                let [left, top, right, bottom] = tree.corners(at)?;
                tree.edit_span([left, right], |x| scale.x(x), &mut edits);
                tree.edit_span([top, bottom], |y| scale.y(y), &mut edits);
                edits.mark_handled(element.start..element.content.start);
            }
            _ => {}
        }
    }
    Ok(edits)
}

/// Only UTF-16 begins with one of these bytes, as its mark.
fn without_utf16(xml: &[u8]) -> Cow<'_, [u8]> {
    match xml {
        [0xfe | 0xff, ..] => to_text(xml).into_owned().into_bytes().into(),
        _ => xml.into(),
    }
}

impl<'a> Tree<'a> {
    fn parse(xml: &'a [u8]) -> Result<Self, String> {
        let mut reader = Reader::from_reader(xml);
        // Annotation tools and scripts write these slips, which leave the boxes in no doubt.
        let config = reader.config_mut();
        config.allow_dangling_amp = true;
        config.allow_unmatched_ends = true;
        config.check_end_names = false;

        let mut elements: Vec<Element<'a>> = Vec::new();
        let mut open: Vec<usize> = Vec::new();
        // Such as `<annotation/>`, which holds nothing and so is not among the elements.
        let mut has_empty_tag = false;
        loop {
            let start = xml.len() - reader.get_ref().len();
            let event = reader.read_event();
            let end = xml.len() - reader.get_ref().len();
            match event
                .map_err(|error| format!("it is not XML: {}", printable(error.to_string())))?
            {
                Event::Start(_) if open.len() == MAX_DEPTH => {
                    return Err(format!("it nests deeper than the limit of {MAX_DEPTH}"));
                }
                Event::Start(tag) => {
                    // The tag's text lies between its two brackets, and begins with its name.
                    let name_start = end - 1 - tag.len();
                    elements.push(Element {
                        name: &xml[name_start..name_start + tag.name().as_ref().len()],
                        start: name_start - 1,
                        content: end..end,
                        parent: open.last().copied(),
                        next: 0,
                    });
                    open.push(elements.len() - 1);
                }
                Event::End(tag) => {
                    // An end tag with a slip in its name still ends the innermost element.
                    let has_name = |&at: &usize| elements[at].name == tag.name().as_ref();
                    let depth = open.iter().rposition(has_name);
                    let next = elements.len();
                    for at in open.drain(depth.unwrap_or(open.len().saturating_sub(1))..) {
                        let bracket = memchr::memrchr(b'<', &xml[..end]).unwrap_or(start);
                        elements[at].content.end = bracket.max(elements[at].content.start);
                        elements[at].next = next;
                    }
                }
                Event::Empty(_) => has_empty_tag = true,
                Event::Eof if elements.is_empty() && !has_empty_tag => {
                    return Err("it is empty, or not XML".into());
                }
                Event::Eof if open.is_empty() => return Ok(Self { xml, elements }),
                Event::Eof => return Err("it is cut short".into()),
                _ => {}
            }
        }
    }

    fn is_voc(&self) -> bool {
        let is_root = |element: &Element<'_>| element.name == b"annotation";
        let is_box = |element: &Element<'_>| element.name == b"bndbox";
        self.elements.first().is_some_and(is_root) || self.elements.iter().any(is_box)
    }

    fn is(&self, at: usize, name: &str) -> bool {
        self.elements[at].name == name.as_bytes()
    }

    fn is_within(&self, at: usize, name: &str) -> bool {
        let parent = |&at: &usize| self.elements[at].parent;
        std::iter::successors(parent(&at), parent).any(|ancestor| self.is(ancestor, name))
    }

    fn child(&self, parent: usize, name: &str) -> Option<usize> {
        let mut at = parent + 1;
        while at < self.elements[parent].next {
            if self.is(at, name) {
                return Some(at);
            }
            at = self.elements[at].next;
        }
        None
    }

    fn content(&self, at: usize) -> &'a [u8] {
        self.xml[self.elements[at].content.clone()].trim_ascii()
    }

    /// Bytes that are not UTF-8 become escapes, so that different names stay different.
    fn text(&self, at: usize) -> String {
        let Ok(text) = str::from_utf8(self.content(at)) else {
            return printable(self.content(at));
        };
        if let Some(literal) = text.strip_prefix("<![CDATA[") {
            return literal.trim_end_matches("]]>").trim().into();
        }
        let unescaped = quick_xml::escape::unescape(text);
        unescaped.map_or_else(|_| text.into(), String::from)
    }

    fn number(&self, at: usize) -> Option<f64> {
        let is_leaf = self.elements[at].next == at + 1;
        if !is_leaf {
            return None;
        }
        let number: f64 = str::from_utf8(self.content(at)).ok()?.parse().ok()?;
        number.is_finite().then_some(number)
    }

    fn stated_size(&self) -> Option<[u32; 2]> {
        let size = (0..self.elements.len()).find(|&at| self.is(at, "size"))?;
        let side = |name| self.number(self.child(size, name)?);
        stated_size(side("height"), side("width"))
    }

    /// The element and the value of each of [`CORNERS`].
    fn corners(&self, bndbox: usize) -> Result<[(usize, f64); 4], String> {
        let mut corners = [(0, 0.0); 4];
        for (corner, name) in corners.iter_mut().zip(CORNERS) {
            let Some(at) = self.child(bndbox, name) else {
                return Err(format!("its bndbox has no {name}"));
            };
            let Some(number) = self.number(at) else {
                let text = excerpt(&self.text(at));
                return Err(format!("its {name} is not a number: {text}"));
            };
            check_coordinates(&[number])?;
            *corner = (at, number);
        }
        Ok(corners)
    }

    /// Many programs read VOC's numbers only as integers, so a whole number stays one.
    fn edit(&self, at: usize, value: f64, edits: &mut Edits) {
        let text = if self.is_whole(at) {
            (value.round() as i64).to_string()
        } else {
            decimal(value)
        };
        edits.replace(self.elements[at].content.clone(), text);
    }

    fn is_whole(&self, at: usize) -> bool {
        !self.content(at).contains(&b'.')
    }

    /// Scales one axis of a box, so that rounding never makes it empty.
    fn edit_span(&self, span: [(usize, f64); 2], scaled: impl Fn(f64) -> f64, edits: &mut Edits) {
        let [(first, start), (second, end)] = span;
        let mut new = [scaled(start), scaled(end)];
        let is_rounded = self.is_whole(first) || self.is_whole(second);
        if is_rounded && start < end && new[0].round() == new[1].round() {
            new = [new[0].floor(), new[1].ceil()];
        }
        self.edit(first, new[0], edits);
        self.edit(second, new[1], edits);
    }
}
