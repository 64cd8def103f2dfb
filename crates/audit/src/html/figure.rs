//! Reads samples, and makes each a picture with its marks, key, classes and caption.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use shardpack_format::{LABEL_FIELD, LABELS_FIELD, image_field};
use shardpack_objects::Parsers;
use shardpack_reader_core::{Dataset, DatasetExt, Sample, SampleExt};
use shardpack_runtime::limits::cores;
use shardpack_runtime::{ErrorKind, Result, Workers, parallel_map};
use shardpack_storage::StoreExt;

use super::colours::{MaskValue, legend};
use super::overlay::Marks;
use super::text::shorten;
use super::{caption, thumbnail};
use crate::inspect::Inspection;

const PLAIN_SIDE: u32 = 128;
/// For datasets of tiny images, which gain nothing from being shown larger.
const SMALL_SIDE: u32 = 64;
/// Names of boxes, legends and captions need room.
const DETAILED_SIDE: u32 = 184;
/// Each picture gets its share of these, so that crowded images do not swell the page.
const MAX_MARKS: usize = 6000;
const MAX_MARKS_EACH: usize = 100;
const MAX_LEGEND_VALUES: usize = 6;
pub(super) const MAX_NAME_CHARACTERS: usize = 120;
const MAX_CAPTION_CHARACTERS: usize = 200;
/// Among more classes than this, a key's folder is not looked for.
const MAX_CLASS_FOLDERS: usize = 1000;
const NETWORK_READS: usize = 32;

/// The splits that a page shows, by name.
pub(super) type Datasets<'a> = BTreeMap<&'a str, Dataset>;

/// A sample to show.
#[derive(Clone, Copy)]
pub(super) struct Pick<'a> {
    pub(super) dataset: &'a Dataset,
    pub(super) index: usize,
    pub(super) purpose: Purpose<'a>,
}

/// Why a sample is shown, which decides what is said of it.
#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    /// It stands under this title, which names its class.
    Gallery(&'a str),
    /// It is compared with one that may be of another split or class.
    Pair,
    /// It is one of a view.
    View,
}

pub(super) struct Figure {
    pub(super) html: String,
    pub(super) mask_values: BTreeSet<MaskValue>,
}

/// How a dataset's samples are shown.
#[derive(Clone)]
pub(super) struct Style {
    /// Of the square that a picture fills on the page.
    pub(super) side: u32,
    parsers: Option<Arc<Parsers>>,
}

impl Style {
    pub(super) fn of_page(inspection: &Inspection) -> Self {
        let splits = inspection.contents.values();
        let mut sides = splits.clone().flat_map(|it| it.longer_sides.keys());
        let are_small = sides.all(|&side| side <= SMALL_SIDE.into());
        let fields = BTreeSet::from_iter(splits.flat_map(|it| it.fields.keys().cloned()));
        Self::new(&fields, are_small, inspection.parsers.clone())
    }

    /// Goes by these samples' entries in the index, and never scans for the classes of objects.
    pub(super) fn of_picks(dataset: &Dataset, picks: &[Pick<'_>]) -> Result<Self> {
        let mut fields = BTreeSet::new();
        let mut are_small = true;
        for pick in picks {
            let (segment, position, _) = dataset.entry(pick.index)?;
            fields.extend(segment.fields(position)?.into_iter().map(|(name, _)| name));
            let (width, height) = segment.image(position)?.size();
            are_small &= width.max(height) <= SMALL_SIDE;
        }
        let parsers = dataset.catalog().known_object_parsers().cloned();
        Ok(Self::new(&fields, are_small, parsers))
    }

    fn new(fields: &BTreeSet<String>, are_small: bool, parsers: Option<Arc<Parsers>>) -> Self {
        let is_plain =
            |name: &String| name == LABEL_FIELD || name == LABELS_FIELD || is_main_image(name);
        let side = if !fields.iter().all(is_plain) {
            DETAILED_SIDE
        } else if are_small {
            SMALL_SIDE
        } else {
            PLAIN_SIDE
        };
        Self { side, parsers }
    }

    pub(super) fn is_detailed(&self) -> bool {
        self.side == DETAILED_SIDE
    }

    /// The same with room for a key and a class under each picture.
    pub(super) fn roomy(&self) -> Self {
        Self {
            side: self.side.max(PLAIN_SIDE),
            ..self.clone()
        }
    }

    /// The same with pictures no larger than so many can be sharp at. Names and captions are worth
    /// some blur.
    pub(super) fn fitted(&self, pictures: usize, max_pixels: usize) -> Self {
        let enlargement = if self.is_detailed() { 2 } else { 1 };
        let side = enlargement * self.stored_side(pictures, max_pixels);
        Self {
            side: self.side.min(side),
            ..self.clone()
        }
    }

    fn stored_side(&self, pictures: usize, max_pixels: usize) -> u32 {
        self.side.min((max_pixels / pictures.max(1)).isqrt() as u32)
    }

    /// Draws the samples with no more than `max_pixels` among them.
    pub(super) fn draw(&self, picks: &[Pick<'_>], max_pixels: usize) -> Result<Vec<Figure>> {
        let Some(first) = picks.first() else {
            return Ok(Vec::new());
        };
        let drawer = Drawer {
            style: self,
            stored_side: self.stored_side(picks.len(), max_pixels),
            max_marks: (MAX_MARKS / picks.len()).clamp(1, MAX_MARKS_EACH),
            decoders: Workers::new(cores()),
        };
        let readers = if first.dataset.catalog().shard_store().is_remote() {
            NETWORK_READS
        } else {
            cores()
        };
        parallel_map(picks, readers, |pick| drawer.figure(pick))
    }
}

fn is_main_image(field: &str) -> bool {
    !field.contains('.') && image_field([field].into_iter()).is_some()
}

struct Drawer<'a> {
    style: &'a Style,
    /// Of the JPEG, which the browser may enlarge.
    stored_side: u32,
    max_marks: usize,
    decoders: Workers,
}

/// What comes from a sample's own bytes.
#[derive(Default)]
struct Drawing {
    picture: String,
    notes: String,
    mask_values: BTreeSet<MaskValue>,
}

impl Drawer<'_> {
    /// Reads the sample on this thread, and has a decoder draw it.
    fn figure(&self, pick: &Pick<'_>) -> Result<Figure> {
        let Pick { dataset, index, .. } = *pick;
        let drawn = dataset
            .get(index)
            .and_then(|sample| self.draw(pick, &sample));
        let drawing = match drawn {
            Err(error) if error.kind() == ErrorKind::Data => Drawing {
                picture: "The sample is damaged.".into(),
                ..Drawing::default()
            },
            other => other?,
        };
        let key = dataset.key(index)?;
        let split = shorten(dataset.split(), MAX_NAME_CHARACTERS);
        let (short_key, about) = match pick.purpose {
            Purpose::Gallery(_) => (without_class_folder(&key, dataset.classes()), String::new()),
            Purpose::Pair => {
                let classes = class_names(pick)?;
                (&*key, format!("<p>{split} <strong>{classes}</strong></p>"))
            }
            Purpose::View => (&*key, format!("<p>{}</p>", class_names(pick)?)),
        };
        let html = format!(
            "<figure title=\"{split}: {}\"><div>{}</div><figcaption>{}</figcaption>{}{}</figure>",
            shorten(&key, MAX_NAME_CHARACTERS),
            drawing.picture,
            shorten(short_key, MAX_NAME_CHARACTERS),
            about,
            drawing.notes
        );
        let mask_values = drawing.mask_values;
        Ok(Figure { html, mask_values })
    }

    fn draw(&self, pick: &Pick<'_>, sample: &Sample) -> Result<Drawing> {
        let fields = sample.all_fields()?;
        let mut marks = Marks::of(pick.dataset, sample, &fields, self.style.parsers.as_deref())?;
        let class = match pick.purpose {
            Purpose::Gallery(title) => Some(title),
            Purpose::Pair | Purpose::View => None,
        };
        marks.keep(self.max_marks, class);

        let mut drawing = Drawing::default();
        let names = Vec::from_iter(fields.iter().map(|field| field.name));
        if let Some(main) = image_field(names.iter().copied()) {
            let render = || thumbnail::render(&fields, main, &marks, self.stored_side);
            match self.decoders.run(render)? {
                Ok(thumbnail) => {
                    let class = if thumbnail.is_small {
                        " class=\"small\""
                    } else {
                        ""
                    };
                    let base64 = BASE64_STANDARD.encode(thumbnail.jpeg);
                    let boxes = marks.svg(self.style.side);
                    drawing.picture = format!(
                        "<img alt=\"\"{class} src=\"data:image/jpeg;base64,{base64}\">{boxes}"
                    );
                    drawing.mask_values = thumbnail.mask_values;
                }
                Err(error) => {
                    let reason = format!("It cannot be decoded: {error}");
                    drawing.picture = shorten(&reason, MAX_NAME_CHARACTERS);
                }
            }
        } else {
            drawing.picture = shorten(&names.join(", "), MAX_NAME_CHARACTERS);
        }
        drawing.notes = notes(&marks, &drawing.mask_values, caption::find(&fields));
        Ok(drawing)
    }
}

fn notes(marks: &Marks, mask_values: &BTreeSet<MaskValue>, caption: Option<String>) -> String {
    let mut html = String::new();
    if !mask_values.is_empty() {
        let legend = legend(mask_values, MAX_LEGEND_VALUES);
        let _ = write!(html, "<p class=\"legend\">{legend}</p>");
    }
    if marks.omitted > 0 {
        let _ = write!(html, "<p>{} more objects are not drawn.</p>", marks.omitted);
    }
    if marks.is_unreadable {
        html += "<p>Its annotations cannot be read.</p>";
    }
    if let Some(caption) = caption {
        let caption = shorten(&caption, MAX_CAPTION_CHARACTERS);
        let _ = write!(html, "<p class=\"caption\">{caption}</p>");
    }
    html
}

/// From the index, so that a damaged sample has them too.
fn class_names(pick: &Pick<'_>) -> Result<String> {
    let (segment, position, _) = pick.dataset.entry(pick.index)?;
    let mut names = Vec::new();
    for label in segment.labels(position)? {
        names.extend(
            pick.dataset
                .classes()
                .get(label as usize)
                .map(String::as_str),
        );
    }
    Ok(shorten(&names.join(", "), MAX_NAME_CHARACTERS))
}

/// There is little room, and the folders mostly repeat the class.
fn without_class_folder<'a>(key: &'a str, classes: &[String]) -> &'a str {
    let mut classes = classes.iter().take(MAX_CLASS_FOLDERS);
    match key.split_once('/') {
        Some((folder, rest)) if classes.any(|class| class == folder) => rest,
        _ => key,
    }
}
