//! From a sample's fields to its objects, with the labels that the whole dataset gives them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use shardpack_format::Field;
use shardpack_format::manifest::{CategoryId, Keypoints, ObjectTable};

use crate::annotations::{Annotations, Image};
use crate::format::{Format, read_fields};
use crate::keypoints::{merge_keypoints, mirrored};
use crate::object::{Object, Objects, Segmentation};
use crate::orientation::to_stored;
use crate::problem::{Problem, ProblemKind};
use crate::rle::pixels;

/// Coordinates are often rounded, so a box may pass the image's edge by this much.
const EDGE_TOLERANCE: f32 = 0.5;

/// The classes of a dataset's objects, and a parser for the samples of each generation.
#[derive(Debug, Default)]
pub struct Parsers {
    classes: Vec<String>,
    by_generation: BTreeMap<u32, Parser>,
    /// For the generations that have no annotations.
    without_objects: Parser,
}

/// Reads the objects of one generation's samples.
#[derive(Debug, Default)]
pub struct Parser {
    formats: Vec<Format>,
    /// Sorted by id.
    labels: Vec<(CategoryId, u32)>,
    /// As this generation's annotations have them.
    keypoints: Option<Keypoints>,
    /// For the keypoints of all generations.
    mirrored_keypoints: Arc<[usize]>,
    message: OnceLock<Vec<u8>>,
}

/// A [`Parser`] on its way to another process.
#[derive(Serialize, Deserialize)]
struct Message {
    formats: Vec<String>,
    labels: Vec<(CategoryId, u32)>,
    keypoints: Option<Keypoints>,
    mirrored_keypoints: Vec<usize>,
}

impl Parsers {
    /// Takes the tables by generation. Classes are united by name, the oldest generation's first,
    /// so that an append changes no label.
    pub fn new(tables: &BTreeMap<u32, ObjectTable>) -> Self {
        let keypoints = merge_keypoints(tables.values().flat_map(|table| &table.keypoints));
        let mirrored_keypoints: Arc<[usize]> = keypoints.iter().flat_map(mirrored).collect();
        let mut classes = Vec::new();
        let mut known = HashMap::new();
        let mut by_generation = BTreeMap::new();
        for (&generation, table) in tables {
            let mut labels = Vec::new();
            for category in &table.categories {
                let label = *known.entry(&category.name).or_insert_with(|| {
                    classes.push(category.name.clone());
                    classes.len() as u32 - 1
                });
                labels.extend(category.id.clone().map(|id| (id, label)));
            }
            labels.sort();
            let parser = Parser {
                formats: known_formats(&table.formats),
                labels,
                keypoints: table.keypoints.clone(),
                mirrored_keypoints: Arc::clone(&mirrored_keypoints),
                message: OnceLock::new(),
            };
            by_generation.insert(generation, parser);
        }
        let without_objects = Parser {
            mirrored_keypoints,
            ..Parser::default()
        };
        Self {
            classes,
            by_generation,
            without_objects,
        }
    }

    /// The names of the classes. A label is a position in this list.
    pub fn classes(&self) -> &[String] {
        &self.classes
    }

    /// The parser for the samples of a generation.
    pub fn of_generation(&self, generation: u32) -> &Parser {
        let parser = self.by_generation.get(&generation);
        parser.unwrap_or(&self.without_objects)
    }
}

fn known_formats(names: &[String]) -> Vec<Format> {
    names
        .iter()
        .filter_map(|name| Format::named(name))
        .collect()
}

impl Parser {
    /// Whether its generation has annotations.
    pub fn is_annotated(&self) -> bool {
        !self.formats.is_empty()
    }

    /// The objects in a sample's fields, in the pixels of its image as that is stored.
    ///
    /// Fails if they cannot be read, or have a class or a mask that does not fit. Boxes are given
    /// as they are written, even if [`Self::problems`] would report them.
    pub fn objects(&self, fields: &[Field<'_>], image: Image) -> Result<Objects, Problem> {
        let (mut found, image) = self.read(fields, image)?;
        let is_upright = image.is_upright_at(found.stated_size);
        let size = annotated_size(&found, image);
        for (at, (object, class)) in found.objects.iter_mut().zip(&found.classes).enumerate() {
            self.complete(object, class, size)
                .map_err(|problem| numbered(at, problem))?;
            if is_upright {
                to_stored(object, image, &self.mirrored_keypoints);
            }
        }
        Ok(Objects {
            size: image.size,
            image_id: found.image_id,
            items: found.objects,
            mirrored_keypoints: Arc::clone(&self.mirrored_keypoints),
            bitmaps: None,
        })
    }

    /// The first problem of each kind that a sample's annotations have.
    pub fn problems(&self, fields: &[Field<'_>], image: Image) -> Vec<Problem> {
        self.check(fields, image, &mut BTreeSet::new())
    }

    /// As [`Self::problems`], and adds the labels of the sample's objects to `labels`.
    pub fn check(
        &self,
        fields: &[Field<'_>],
        image: Image,
        labels: &mut BTreeSet<u32>,
    ) -> Vec<Problem> {
        let (mut found, image) = match self.read(fields, image) {
            Ok(read) => read,
            Err(problem) => return vec![problem],
        };
        let size = annotated_size(&found, image);
        let mut problems = Vec::new();
        if let Some(stated) = found.stated_size.filter(|&stated| stated != size) {
            problems.push(wrong_size("its annotations are for", stated, size));
        }
        for (at, (object, class)) in found.objects.iter_mut().zip(&found.classes).enumerate() {
            let incomplete = self.complete(object, class, size).err();
            if incomplete
                .as_ref()
                .is_none_or(|it| it.kind != ProblemKind::UnknownClass)
            {
                labels.insert(object.label);
            }
            for problem in [incomplete, box_problem(object, size)]
                .into_iter()
                .flatten()
            {
                if problems.iter().all(|other| other.kind != problem.kind) {
                    problems.push(numbered(at, problem));
                }
            }
        }
        problems
    }

    /// Gives the image the size that the annotations state, if its own is not known.
    fn read(
        &self,
        fields: &[Field<'_>],
        mut image: Image,
    ) -> Result<(Annotations, Image), Problem> {
        let found = read_fields(&self.formats, fields, image.size, self.keypoints.as_ref())?;
        if image.size == [0, 0] {
            image.size = found.stated_size.unwrap_or_default();
        }
        Ok((found, image))
    }

    /// Gives an object its label and all the dataset's keypoints, and checks its mask.
    fn complete(
        &self,
        object: &mut Object,
        class: &CategoryId,
        size: [u32; 2],
    ) -> Result<(), Problem> {
        let Ok(at) = self.labels.binary_search_by(|(id, _)| id.cmp(class)) else {
            let cause = format!("its class {class} is not one of the dataset's");
            return Err(Problem::new(ProblemKind::UnknownClass, cause));
        };
        object.label = self.labels[at].1;
        object.category_id = match class {
            CategoryId::Number(number) => *number,
            CategoryId::Text(_) => object.label.into(),
        };

        let count = object.keypoints.len();
        let expected = self.mirrored_keypoints.len();
        if count > expected {
            let cause = format!("it has {count} keypoints, and the dataset has {expected}");
            return Err(Problem::new(ProblemKind::Malformed, cause));
        }
        if count > 0 {
            object.keypoints.resize(expected, [0.0; 3]);
        }

        match &object.segmentation {
            Some(Segmentation::Rle(rle)) if rle.size != size => {
                Err(wrong_size("its mask is", rle.size, size))
            }
            Some(_) if pixels(size) > u32::MAX.into() => {
                let cause = "its image is too large for masks";
                Err(Problem::new(ProblemKind::Malformed, cause))
            }
            _ => Ok(()),
        }
    }

    /// The parser as bytes, for [`Self::from_message`] in another process.
    pub fn to_message(&self) -> &[u8] {
        self.message.get_or_init(|| {
            let message = Message {
                formats: self.formats.iter().map(|it| it.name().into()).collect(),
                labels: self.labels.clone(),
                keypoints: self.keypoints.clone(),
                mirrored_keypoints: self.mirrored_keypoints.to_vec(),
            };
            serde_json::to_vec(&message).expect("it has no maps")
        })
    }

    /// The parser that [`Self::to_message`] was called on, or `None` for other bytes.
    pub fn from_message(bytes: &[u8]) -> Option<Self> {
        let message: Message = serde_json::from_str(str::from_utf8(bytes).ok()?).ok()?;
        let count = message.mirrored_keypoints.len();
        let is_valid = message.keypoints.as_ref().is_none_or(Keypoints::is_valid)
            && message
                .mirrored_keypoints
                .iter()
                .all(|&other| other < count);
        is_valid.then(|| Self {
            formats: known_formats(&message.formats),
            labels: message.labels,
            keypoints: message.keypoints,
            mirrored_keypoints: message.mirrored_keypoints.into(),
            message: OnceLock::new(),
        })
    }
}

/// The image's height and width as the annotations see it: stored, or upright.
fn annotated_size(found: &Annotations, image: Image) -> [u32; 2] {
    let [height, width] = image.size;
    if image.is_upright_at(found.stated_size) {
        return [width, height];
    }
    [height, width]
}

fn numbered(at: usize, Problem { kind, cause }: Problem) -> Problem {
    Problem::new(kind, format!("object {}: {cause}", at + 1))
}

fn wrong_size(subject: &str, stated: [u32; 2], actual: [u32; 2]) -> Problem {
    let [stated, actual] = [stated, actual].map(|[height, width]| format!("{width}x{height}"));
    let cause = format!("{subject} {stated}, but the image is {actual}");
    Problem::new(ProblemKind::WrongSize, cause)
}

fn box_problem(object: &Object, [height, width]: [u32; 2]) -> Option<Problem> {
    let [left, top, right, bottom] = object.bbox;
    let overhangs = [-left, -top, right - width as f32, bottom - height as f32];
    let is_outside = width > 0 && overhangs.iter().any(|&overhang| overhang > EDGE_TOLERANCE);
    let (kind, fault) = if right < left || bottom < top {
        (ProblemKind::InvertedBox, "ends before it begins".into())
    } else if right == left || bottom == top {
        (ProblemKind::EmptyBox, "is empty".into())
    } else if is_outside {
        let fault = format!("reaches outside the image of {width}x{height}");
        (ProblemKind::BoxOutside, fault)
    } else {
        return None;
    };
    let cause = format!("its box from ({left}, {top}) to ({right}, {bottom}) {fault}");
    Some(Problem::new(kind, cause))
}
