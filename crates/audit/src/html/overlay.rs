//! A sample's objects as boxes that are coloured and named by class.

use std::fmt::Write;

use shardpack_format::{Field, content_hash};
use shardpack_objects::{Objects, Parsers, Segmentation, Survey};
use shardpack_reader_core::{Dataset, DatasetExt, Sample, SampleExt};
use shardpack_runtime::{ErrorKind, Result};

use super::colours::Rgb;
use super::text::shorten;

const MAX_NAME_CHARACTERS: usize = 24;
/// The height of a name on the page.
const NAME_PIXELS: f32 = 11.0;
/// The width of a usual letter, as a share of its height.
const LETTER_WIDTH: f32 = 0.65;

/// What to draw of one sample's objects.
#[derive(Default)]
pub(super) struct Marks {
    /// The height and width of the image that they lie on.
    pub(super) size: [u32; 2],
    pub(super) items: Vec<Mark>,
    /// How many objects there was no room for.
    pub(super) omitted: usize,
    /// Whether the dataset's own reading of the annotations fails, as it will in training.
    pub(super) is_unreadable: bool,
}

pub(super) struct Mark {
    bbox: [f32; 4],
    class: String,
    /// Whether the picture is shown for the sake of another class.
    is_other: bool,
    pub(super) colour: Rgb,
    pub(super) segmentation: Option<Segmentation>,
}

impl Marks {
    /// Where `parsers` are missing or fail, it goes by the sample alone, which takes no scan.
    pub(super) fn of(
        dataset: &Dataset,
        sample: &Sample,
        fields: &[Field<'_>],
        parsers: Option<&Parsers>,
    ) -> Result<Self> {
        if let Some(parsers) = parsers
            && let Some(objects) = readable(sample.objects_by(parsers))?
        {
            return Ok(Self::new(objects, parsers, |label, _| label));
        }
        let generation = dataset.generation(sample.index())?;
        let recorded = dataset.catalog().recorded_table(generation);
        let mut survey = Survey::default();
        survey.add(fields, &[]);
        let mut marks = Self::default();
        if let Some(table) = survey.table(&[], recorded.as_slice()) {
            let own = Parsers::new(&[(generation, table)].into());
            // A label that one sample gives means nothing in the next.
            let known = parsers.map_or(&[][..], Parsers::classes);
            let colour_number = |_, name: &str| match known.iter().position(|it| it == name) {
                Some(known_label) => known_label as u32,
                None => name.parse().unwrap_or(content_hash(name.as_bytes()) as u32),
            };
            if let Some(objects) = readable(sample.objects_by(&own))? {
                marks = Self::new(objects, &own, colour_number);
            }
        }
        marks.is_unreadable = parsers.is_some() && recorded.is_some();
        Ok(marks)
    }

    fn new(objects: Objects, parsers: &Parsers, colour_number: impl Fn(u32, &str) -> u32) -> Self {
        let mut items = Vec::new();
        for object in objects.items {
            let class = &parsers.classes()[object.label as usize];
            items.push(Mark {
                bbox: object.bbox,
                class: class.clone(),
                is_other: false,
                colour: Rgb::numbered(colour_number(object.label, class)),
                segmentation: object.segmentation,
            });
        }
        Self {
            size: objects.size,
            items,
            ..Self::default()
        }
    }

    /// Keeps so many, and before all others those of the class that the picture is shown for.
    pub(super) fn keep(&mut self, max_marks: usize, class: Option<&str>) {
        if let Some(class) = class
            && self.items.iter().any(|mark| mark.class == class)
        {
            for mark in &mut self.items {
                mark.is_other = mark.class != class;
            }
            self.items.sort_by_key(|mark| mark.is_other);
        }
        self.omitted = self.items.len().saturating_sub(max_marks);
        self.items.truncate(max_marks);
    }

    /// An SVG in the coordinates of the stored image, for a picture that is shown with this side.
    pub(super) fn svg(&self, side: u32) -> String {
        if self.items.is_empty() {
            return String::new();
        }
        let [height, width] = self.size;
        let font_size = NAME_PIXELS * height.max(width) as f32 / side as f32;
        let mut svg =
            format!("<svg viewBox=\"0 0 {width} {height}\" font-size=\"{font_size:.2}\">");
        // What is drawn last lies on top.
        for mark in self.items.iter().rev() {
            mark.write(&mut svg, self.size, font_size);
        }
        svg + "</svg>"
    }
}

impl Mark {
    fn write(&self, svg: &mut String, [image_height, image_width]: [u32; 2], font_size: f32) {
        let [left, top, right, bottom] = self.bbox;
        let [x, y] = [left.min(right), top.min(bottom)];
        let [width, height] = [(right - left).abs(), (bottom - top).abs()];
        let class = if self.is_other {
            " class=\"other\""
        } else {
            ""
        };

        // The name stands above the box, but never outside the image.
        let name = shorten(&self.class, MAX_NAME_CHARACTERS);
        let letters = self.class.chars().count().min(MAX_NAME_CHARACTERS);
        let name_width = letters as f32 * LETTER_WIDTH * font_size;
        let name_x = x.min(image_width as f32 - name_width).max(font_size / 4.0);
        let name_y = (y - font_size / 4.0)
            .min(image_height as f32)
            .max(font_size);
        let _ = write!(
            svg,
            "<g color=\"{}\"{class}>\
             <rect x=\"{x:.1}\" y=\"{y:.1}\" width=\"{width:.1}\" height=\"{height:.1}\"/>\
             <text x=\"{name_x:.1}\" y=\"{name_y:.1}\">{name}</text></g>",
            self.colour
        );
    }
}

fn readable(objects: Result<Objects>) -> Result<Option<Objects>> {
    match objects {
        Err(error) if error.kind() == ErrorKind::Data => Ok(None),
        other => other.map(Some),
    }
}
