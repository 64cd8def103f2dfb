//! Rescales COCO's annotations. A table of boxes is left alone, since its unit is not certain.

use std::borrow::Cow;
use std::ops::Range;

use serde_json::value::RawValue;
use shardpack_runtime::to_text;

use super::document::{Document, Record, records};
use super::values::{self, RleRecord};
use crate::annotations::Image;
use crate::edits::{Edits, Scale, decimal};
use crate::rle::compress;

/// The edits for the image at a new height and width. There are none if this is not COCO.
pub(crate) fn rescale(json: &[u8], image: Image, to: [u32; 2]) -> Result<Edits, String> {
    // The edits are places in the bytes, which must then be the text itself.
    let Cow::Borrowed(text) = to_text(json) else {
        return Ok(Edits::default());
    };
    let Ok(mut document) = Document::parse(text) else {
        return Ok(Edits::default());
    };
    let Some(all) = all_records(&mut document) else {
        return Ok(Edits::default());
    };
    let stated = document.image()?;
    let mut editor = Editor {
        json,
        scale: Scale::new(image, to, stated.size()),
        edits: Edits::default(),
    };
    editor.side(stated.height, Scale::y);
    editor.side(stated.width, Scale::x);
    if let Ok(Some(_)) = records(document.keypoints) {
        editor.mark_name(document.keypoints, "keypoints");
    }
    for (at, record) in all.iter().enumerate() {
        let numbered = |cause| format!("annotation {}: {cause}", at + 1);
        editor.record(record).map_err(numbered)?;
    }
    Ok(editor.edits)
}

/// Those from all of COCO's files, unless they are not COCO's, or only label the whole image.
fn all_records<'a>(document: &mut Document<'a>) -> Option<Vec<Record<'a>>> {
    let mut lists = Vec::from_iter(document.annotations.take());
    for member in [document.keypoints, document.stuff] {
        lists.extend(records(member).ok()?);
    }
    for picture in records(document.panoptic).ok()?.unwrap_or_default() {
        lists.extend(records(picture.segments_info).ok()?);
    }
    if lists.is_empty() {
        return None;
    }
    let all = Vec::from_iter(lists.into_iter().flatten());
    let is_object = |record: &Record<'_>| record.category_id.is_some() && record.has_geometry();
    (all.is_empty() || all.iter().any(is_object)).then_some(all)
}

struct Editor<'a> {
    json: &'a [u8],
    scale: Scale,
    edits: Edits,
}

impl Editor<'_> {
    /// Values borrow from the document, so their addresses say where they lie.
    fn range(&self, value: &RawValue) -> Range<usize> {
        let start = value.get().as_ptr().addr() - self.json.as_ptr().addr();
        start..start + value.get().len()
    }

    fn replace(&mut self, value: &RawValue, text: String) {
        self.edits.replace(self.range(value), text);
    }

    /// Notes that the member with this value and name is dealt with.
    fn mark_name(&mut self, value: Option<&RawValue>, name: &str) {
        let Some(value) = value else { return };
        let before = &self.json[..self.range(value).start];
        if let Some(start) = memchr::memmem::rfind(before, name.as_bytes()) {
            self.edits.mark_handled(start..start + name.len());
        }
    }

    fn side(&mut self, value: Option<&RawValue>, scaled: fn(&Scale, f64) -> f64) {
        if let Some(value) = value
            && let Some(length) = values::scalar(value)
        {
            let length = scaled(&self.scale, length).round();
            let quote = if value.get().starts_with('"') {
                "\""
            } else {
                ""
            };
            self.replace(value, format!("{quote}{length}{quote}"));
        }
    }

    fn record(&mut self, record: &Record<'_>) -> Result<(), String> {
        self.mark_name(record.bbox, "bbox");
        self.mark_name(record.keypoints, "keypoints");
        self.mark_name(record.segmentation, "segmentation");
        if let Some(bbox) = record.bbox.filter(|bbox| !values::is_empty_list(bbox)) {
            values::bbox(bbox)?;
            self.points(bbox, 2)?;
        }
        if let Some(corners) = record.corners() {
            self.corners(corners)?;
        }
        if let Some(area) = record.area {
            let scaled = self.scale.x(self.scale.y(values::area(area)?));
            self.replace(area, decimal(scaled));
        }
        if let Some(keypoints) = record.keypoints {
            values::keypoints(keypoints)?;
            self.points(keypoints, 3)?;
        }
        match record.segmentation {
            Some(runs) if values::is_object(runs) => self.run_lengths(runs),
            Some(polygons) => {
                values::segmentation(polygons)?;
                self.points(polygons, 2)
            }
            None => Ok(()),
        }
    }

    fn corners(&mut self, corners: [&RawValue; 4]) -> Result<(), String> {
        let [left, top, right, bottom] = values::coordinates(corners)?;
        let scale = self.scale;
        let scaled = [scale.x(left), scale.y(top), scale.x(right), scale.y(bottom)];
        for (at, name) in ["xmin", "ymin", "xmax", "ymax"].into_iter().enumerate() {
            self.mark_name(Some(corners[at]), name);
            self.replace(corners[at], decimal(scaled[at]));
        }
        Ok(())
    }

    /// Scales a checked list, or list of lists, in which each x has its y after it, and the next x
    /// comes `step` numbers later.
    fn points(&mut self, list: &RawValue, step: usize) -> Result<(), String> {
        let items: Vec<&RawValue> = values::parse(list, "it is not a list")?;
        for (at, item) in items.into_iter().enumerate() {
            match (values::scalar(item), at % step) {
                (None, _) => self.points(item, step)?,
                // Keypoints that are not labelled stay as they are written.
                (Some(0.0), _) => {}
                (Some(x), 0) => self.replace(item, decimal(self.scale.x(x))),
                (Some(y), 1) => self.replace(item, decimal(self.scale.y(y))),
                (Some(_visibility), _) => {}
            }
        }
        Ok(())
    }

    fn run_lengths(&mut self, value: &RawValue) -> Result<(), String> {
        let record = RleRecord::parse(value)?;
        let rle = record.rle()?;
        if rle.size != self.scale.from {
            let [height, width] = rle.size;
            return Err(format!(
                "its mask is {width}x{height}, and the image is not"
            ));
        }
        let resized = rle.resized(self.scale.to);
        let counts = if values::is_list(record.counts) {
            serde_json::Value::from(resized.counts)
        } else {
            compress(&resized.counts).into()
        };
        let [height, width] = resized.size;
        self.replace(record.size, format!("[{height},{width}]"));
        self.replace(record.counts, counts.to_string());
        Ok(())
    }
}
