//! What a manifest says of the objects in its samples' annotations.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::limits;

/// What is needed to read the annotations of one generation's samples, and is not in them.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObjectTable {
    /// `coco`, `voc` or `yolo`, in the order in which they are tried. Others are passed over.
    pub formats: Vec<String>,
    /// The classes of objects, in order.
    pub categories: Vec<Category>,
    /// The keypoints that objects may have.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keypoints: Option<Keypoints>,
}

/// A class of objects.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Category {
    /// What annotations call it, unless that is not known.
    pub id: Option<CategoryId>,
    /// What people call it.
    pub name: String,
}

/// What annotations call a class.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged)]
pub enum CategoryId {
    /// As in YOLO, and as a rule in COCO.
    Number(i64),
    /// As in VOC.
    Text(String),
}

/// The keypoints of an object.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Keypoints {
    /// How many there are.
    pub count: usize,
    /// How many numbers YOLO's text has for each: 2, or 3 with the visibility.
    pub values: usize,
    /// A name for each, or none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
    /// For each, the one that takes its place in a mirror image. If empty, the names decide.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flip: Vec<usize>,
}

impl Keypoints {
    /// So many, each with a visibility and no name.
    pub fn unnamed(count: usize) -> Self {
        Self {
            count,
            values: 3,
            names: Vec::new(),
            flip: Vec::new(),
        }
    }

    /// Whether its members agree with each other and with the limit.
    pub fn is_valid(&self) -> bool {
        let fits = |length: usize| length == 0 || length == self.count;
        (1..=limits::KEYPOINTS).contains(&self.count)
            && matches!(self.values, 2 | 3)
            && fits(self.names.len())
            && fits(self.flip.len())
            && self.flip.iter().all(|&other| other < self.count)
    }
}

/// Text is quoted, and so safe to print.
impl fmt::Display for CategoryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => number.fmt(f),
            Self::Text(text) => write!(f, "{text:?}"),
        }
    }
}
