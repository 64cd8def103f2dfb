//! Finds the records in a sample's JSON. Values stay text, so it is known where each lies.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::values::{is_list, is_nested_list, is_object, parse, scalar};
use crate::annotations::stated_size;

pub(super) type Member<'a> = Option<&'a RawValue>;

#[derive(Default, Deserialize)]
pub(super) struct Document<'a> {
    #[serde(borrow)]
    image: Member<'a>,
    #[serde(borrow)]
    image_id: Member<'a>,
    #[serde(borrow)]
    height: Member<'a>,
    #[serde(borrow)]
    width: Member<'a>,
    #[serde(borrow)]
    pub(super) annotations: Option<Vec<Record<'a>>>,
    /// The records of COCO's file of keypoints, which repeat some of the annotations.
    #[serde(borrow)]
    pub(super) keypoints: Member<'a>,
    #[serde(borrow)]
    pub(super) stuff: Member<'a>,
    #[serde(borrow)]
    pub(super) panoptic: Member<'a>,
    /// A table, as a list of rows or as an object of columns.
    #[serde(borrow)]
    objects: Member<'a>,
    /// If it has this, the document is itself one record, or an object of columns.
    #[serde(borrow)]
    bbox: Member<'a>,
}

#[derive(Default, Deserialize)]
pub(super) struct ImageRecord<'a> {
    #[serde(borrow)]
    pub(super) id: Member<'a>,
    #[serde(borrow)]
    pub(super) height: Member<'a>,
    #[serde(borrow)]
    pub(super) width: Member<'a>,
}

/// One object, or in a table a list for each member.
#[derive(Default, Deserialize)]
pub(super) struct Record<'a> {
    #[serde(borrow)]
    pub(super) id: Member<'a>,
    #[serde(borrow)]
    pub(super) image_id: Member<'a>,
    #[serde(borrow)]
    pub(super) bbox: Member<'a>,
    /// The corners, as a table may have them in place of `bbox`.
    #[serde(borrow)]
    pub(super) xmin: Member<'a>,
    #[serde(borrow)]
    pub(super) ymin: Member<'a>,
    #[serde(borrow)]
    pub(super) xmax: Member<'a>,
    #[serde(borrow)]
    pub(super) ymax: Member<'a>,
    /// Or the corners as shares of the image's sides.
    #[serde(borrow)]
    pub(super) corner_shares: Member<'a>,
    #[serde(borrow)]
    pub(super) area: Member<'a>,
    #[serde(borrow)]
    pub(super) iscrowd: Member<'a>,
    #[serde(borrow)]
    pub(super) segmentation: Member<'a>,
    #[serde(borrow)]
    pub(super) keypoints: Member<'a>,
    #[serde(borrow)]
    pub(super) category_id: Member<'a>,
    #[serde(borrow)]
    category: Member<'a>,
    #[serde(borrow)]
    categories: Member<'a>,
    #[serde(borrow)]
    label: Member<'a>,
    #[serde(borrow)]
    labels: Member<'a>,
    /// The records within one of panoptic segmentation.
    #[serde(borrow)]
    pub(super) segments_info: Member<'a>,
}

impl<'a> Document<'a> {
    /// A bare list counts as the annotations, if any of its items has a place in the image.
    pub(super) fn parse(text: &'a str) -> Result<Self, String> {
        let invalid = |error| format!("it is not valid COCO: {error}");
        if !text.trim_start().starts_with('[') {
            return serde_json::from_str(text).map_err(invalid);
        }
        let records: Vec<Record<'a>> = serde_json::from_str(text).map_err(invalid)?;
        let are_objects = records.is_empty() || records.iter().any(Record::has_geometry);
        Ok(Self {
            annotations: are_objects.then_some(records),
            ..Self::default()
        })
    }

    /// From its member `image`, or else from its own members.
    pub(super) fn image(&self) -> Result<ImageRecord<'a>, String> {
        let mut image = ImageRecord::default();
        if let Some(record) = self.image.filter(|record| is_object(record)) {
            image = parse(record, "its image is not valid")?;
        }
        Ok(ImageRecord {
            id: image.id.or(self.image_id),
            height: image.height.or(self.height),
            width: image.width.or(self.width),
        })
    }

    /// The rows of its table of boxes, if it has one. `text` is the whole document.
    pub(super) fn table(&self, text: &'a str) -> Result<Option<Vec<Record<'a>>>, String> {
        if let Some(rows) = records(self.objects)? {
            let are_objects = rows.iter().any(Record::has_geometry);
            return Ok(are_objects.then_some(rows));
        }
        let columns = match self.objects {
            Some(objects) if is_object(objects) => objects.get(),
            _ if self.bbox.is_some() => text,
            _ => return Ok(None),
        };
        let columns: Record<'a> = serde_json::from_str(columns)
            .map_err(|error| format!("its table of boxes is not valid: {error}"))?;
        match columns.bbox {
            Some(boxes) if is_nested_list(boxes) => columns.rows().map(Some),
            Some(_) => Ok(Some(vec![columns])),
            None => Ok(None),
        }
    }
}

/// The records in a member, if it is a list of such.
pub(super) fn records(member: Member<'_>) -> Result<Option<Vec<Record<'_>>>, String> {
    let Some(list) = member.filter(|member| is_list(member)) else {
        return Ok(None);
    };
    if !list.get()[1..].trim_start().starts_with(['{', ']']) {
        return Ok(None);
    }
    parse(list, "it has no valid list of annotations").map(Some)
}

impl ImageRecord<'_> {
    pub(super) fn size(&self) -> Option<[u32; 2]> {
        stated_size(self.height.and_then(scalar), self.width.and_then(scalar))
    }
}

impl<'a> Record<'a> {
    pub(super) fn has_geometry(&self) -> bool {
        let has_box = self.bbox.is_some() || self.corners().is_some();
        let has_shape = self.segmentation.is_some() || self.keypoints.is_some();
        has_box || has_shape || self.corner_shares.is_some()
    }

    /// Left, top, right and bottom.
    pub(super) fn corners(&self) -> Option<[&'a RawValue; 4]> {
        Some([self.xmin?, self.ymin?, self.xmax?, self.ymax?])
    }

    pub(super) fn class(&self) -> Member<'a> {
        let coco = self.category_id.or(self.category).or(self.categories);
        coco.or(self.label).or(self.labels)
    }

    /// A record for each box, where this one has the columns.
    fn rows(&self) -> Result<Vec<Self>, String> {
        let boxes = column(self.bbox, "bbox")?;
        let others = [
            (self.class(), "category"),
            (self.area, "area"),
            (self.iscrowd, "iscrowd"),
            (self.segmentation, "segmentation"),
            (self.keypoints, "keypoints"),
        ];
        let mut columns = Vec::new();
        for (member, name) in others {
            // A value beside the columns, such as the image's own label, says nothing of a box.
            let list = member.filter(|member| is_list(member));
            let cells = column(list, name)?;
            if list.is_some() && cells.len() != boxes.len() {
                let (boxes, cells) = (boxes.len(), cells.len());
                return Err(format!(
                    "it has {boxes} boxes, but {cells} values of {name}"
                ));
            }
            columns.push(cells);
        }
        let mut rows = Vec::with_capacity(boxes.len());
        for (at, bbox) in boxes.into_iter().enumerate() {
            let [category_id, area, iscrowd, segmentation, keypoints] =
                std::array::from_fn(|column| columns[column].get(at).copied().flatten());
            rows.push(Self {
                bbox,
                category_id,
                area,
                iscrowd,
                segmentation,
                keypoints,
                ..Self::default()
            });
        }
        Ok(rows)
    }
}

fn column<'a>(member: Member<'a>, name: &str) -> Result<Vec<Member<'a>>, String> {
    match member {
        Some(list) => parse(list, &format!("its {name} is not a list")),
        None => Ok(Vec::new()),
    }
}
