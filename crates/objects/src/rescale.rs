//! Makes a sample's annotations fit its image after that has shrunk.

use shardpack_format::Field;

use crate::annotations::Image;
use crate::edits::Edits;
use crate::format::Format;
use crate::problem::Problem;
use crate::unscalable::measured_in_pixels;
use crate::{coco, voc};

/// Why a field cannot follow its image.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum RescaleError {
    /// It is COCO or VOC, but not well formed.
    Malformed(Problem),
    /// It has this, which is measured in pixels in no form that is known.
    Unknown(String),
}

/// A field's bytes for the image at a new height and width, or `None` if they stay as they are.
///
/// COCO's and VOC's boxes, areas, keypoints, masks and stated sizes change, and no other byte.
pub fn rescale(
    field: &Field<'_>,
    image: Image,
    to: [u32; 2],
) -> Result<Option<Vec<u8>>, RescaleError> {
    let Field { name, data } = field;
    let edits = match Format::of_field(name) {
        Some(Format::Coco) => coco::rescale(data, image, to),
        Some(Format::Voc) => voc::rescale(data, image, to),
        // YOLO's numbers are shares of the image, and stay right.
        Some(Format::Yolo) | None => Ok(Edits::default()),
    };
    let malformed = |cause: String| RescaleError::Malformed(Problem::malformed_field(name, &cause));
    let edits = edits.map_err(malformed)?;
    if let Some(what) = measured_in_pixels(name, &edits.unhandled(data), image.size) {
        return Err(RescaleError::Unknown(what));
    }
    Ok(edits.apply(data))
}
