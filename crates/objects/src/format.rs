//! The formats of annotations, and which of a sample's fields has them.

use shardpack_format::manifest::{Keypoints, ObjectTable};
use shardpack_format::{Field, LABELS_FIELD};

use crate::annotations::Annotations;
use crate::problem::Problem;
use crate::{coco, voc, yolo};

/// A format of annotations.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    /// JSON.
    Coco,
    /// XML.
    Voc,
    /// Text.
    Yolo,
}

impl Format {
    const ALL: [Self; 3] = [Self::Coco, Self::Voc, Self::Yolo];

    /// What a manifest calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Coco => "coco",
            Self::Voc => "voc",
            Self::Yolo => "yolo",
        }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|format| format.name() == name)
    }

    pub(crate) fn is_in(self, table: &ObjectTable) -> bool {
        table.formats.iter().any(|name| name == self.name())
    }

    /// The format that a field of this name has, if it holds annotations at all.
    pub fn of_field(name: &str) -> Option<Self> {
        match name.rsplit('.').next()? {
            "json" if name != LABELS_FIELD => Some(Self::Coco),
            "xml" => Some(Self::Voc),
            // Other text fields beside YOLO's own are as a rule captions.
            "txt" if name == "txt" => Some(Self::Yolo),
            _ => None,
        }
    }

    fn read(
        self,
        data: &[u8],
        size: [u32; 2],
        keypoints: Option<&Keypoints>,
    ) -> Result<Option<Annotations>, String> {
        match self {
            Self::Coco => coco::read(data, size),
            Self::Voc => voc::read(data),
            Self::Yolo => yolo::read(data, size, keypoints).map(Some),
        }
    }

    fn looks_annotated(self, data: &[u8]) -> bool {
        match self {
            Self::Coco => coco::looks_annotated(data),
            Self::Voc => voc::looks_annotated(data),
            Self::Yolo => true,
        }
    }
}

/// The annotations in the first field that has objects, for an image of this height and width.
///
/// A sample may have JSON or XML of the user's own beside its annotations. So a field that cannot
/// be read is passed over if it shows no sign of objects, and another is in the format.
pub(crate) fn read_fields(
    formats: &[Format],
    fields: &[Field<'_>],
    size: [u32; 2],
    keypoints: Option<&Keypoints>,
) -> Result<Annotations, Problem> {
    let mut without_objects = None;
    let mut unreadable = None;
    for &format in formats {
        for Field { name, data } in fields {
            if Format::of_field(name) != Some(format) {
                continue;
            }
            match format.read(data, size, keypoints) {
                Ok(Some(found)) if !found.objects.is_empty() => return Ok(found),
                Ok(found) => without_objects = found.or(without_objects),
                Err(cause) if format.looks_annotated(data) => {
                    return Err(Problem::malformed_field(name, &cause));
                }
                Err(cause) => unreadable = Some(Problem::malformed_field(name, &cause)),
            }
        }
    }
    match (without_objects, unreadable) {
        (None, Some(problem)) => Err(problem),
        (found, _) => Ok(found.unwrap_or_default()),
    }
}
