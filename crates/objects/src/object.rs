//! The objects of one image, whatever format they were read from.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The objects of one image. Coordinates are in pixels from its top left corner, so the first
/// pixel reaches from 0 to 1.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Objects {
    /// The height and width of the image that they lie on.
    pub size: [u32; 2],
    /// What the annotations call the image, if they do.
    pub image_id: Option<ImageId>,
    /// In the order of the annotations.
    pub items: Vec<Object>,
    /// For each keypoint of an object, the one that takes its place in a mirror image. It is as
    /// long as any object's keypoints, and is empty if the dataset has none.
    pub mirrored_keypoints: Arc<[usize]>,
    /// Once instance masks are drawn: for each item in turn, the image's rows of 0 and 1.
    pub bitmaps: Option<Vec<u8>>,
}

/// COCO files have both kinds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum ImageId {
    /// The usual one.
    Number(i64),
    /// Any other.
    Text(String),
}

/// One annotated thing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Object {
    /// Left, top, right and bottom.
    pub bbox: [f32; 4],
    /// The position of its class among the dataset's classes of objects.
    pub label: u32,
    /// Its class's number in the annotations.
    pub category_id: i64,
    /// Whether it stands for many things, which training and scoring pass over.
    pub is_crowd: bool,
    /// In square pixels: as the annotations state it, or else that of its box.
    pub area: f32,
    /// Each one's x, y and visibility, which is 0 if it is not labelled. It is empty, or as long
    /// as [`Objects::mirrored_keypoints`].
    pub keypoints: Vec<[f32; 3]>,
    /// Its instance mask, if it has one.
    pub segmentation: Option<Segmentation>,
}

/// An instance mask, as it is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Segmentation {
    /// The union of polygons, each with x and y in turns.
    Polygons(Vec<Vec<f64>>),
    /// Run lengths.
    Rle(Rle),
}

/// A mask as COCO's run lengths.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rle {
    /// Its height and width.
    pub size: [u32; 2],
    /// The lengths of runs of 0 and of 1 in turns, down each column from the left. They add up to
    /// the number of pixels.
    pub counts: Vec<u32>,
}
