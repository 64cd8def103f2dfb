//! COCO, VOC and YOLO annotations as one type. Nothing here does I/O.
//!
//! A sample's annotations are stored as they were written, and refer to classes by id. A table
//! names those ids: the manifest has it, or a [`Survey`] of the samples derives it. [`Parsers`]
//! gives the classes of all a dataset's tables their labels, and a [`Parser`] for each table.
//!
//! ```
//! use shardpack_format::Field;
//! use shardpack_objects::{Image, Parsers, Survey};
//!
//! let fields = [Field::new("txt", b"1 0.5 0.5 0.25 0.5")];
//! let mut survey = Survey::default();
//! survey.add(&fields, &[]);
//! let table = survey.table(&[], &[]).unwrap();
//!
//! let parsers = Parsers::new(&[(1, table)].into());
//! let image = Image { size: [100, 200], orientation: 1 };
//! let objects = parsers.of_generation(1).objects(&fields, image)?;
//! assert_eq!(objects.items[0].bbox, [75.0, 25.0, 125.0, 75.0]);
//! assert_eq!(parsers.classes()[objects.items[0].label as usize], "1");
//! # Ok::<(), shardpack_objects::Problem>(())
//! ```

#![forbid(unsafe_code)]

// Each module uses only those above it.
mod object;
mod problem;

mod rle;

mod polygon;

mod masks;

mod annotations;
mod edits;
mod keypoints;

mod coco;
mod voc;
mod yolo;

mod format;
mod orientation;
mod unscalable;

mod parser;
mod rescale;
mod table;

mod survey;

#[cfg(test)]
mod tests;

pub use annotations::Image;
pub use format::Format;
pub use keypoints::merge_keypoints;
pub use object::{ImageId, Object, Objects, Rle, Segmentation};
pub use parser::{Parser, Parsers};
pub use problem::{Problem, ProblemKind};
pub use rescale::{RescaleError, rescale};
pub use survey::Survey;
pub use table::{merge_tables, voc_names, voc_table};
