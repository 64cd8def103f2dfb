//! COCO, VOC and YOLO annotations as one type. Nothing here does I/O.

#![forbid(unsafe_code)]

mod object;

pub use object::{ImageId, Object, Objects, Rle, Segmentation};
