//! One sample as a small image, with its masks drawn on. There is no I/O here.

use std::collections::BTreeSet;

use shardpack_augment::{ArrayData, Program, Settings, Size, Transform, View};
use shardpack_codec::{Format, Info, Interpolation, Mode, ValueData, Values, observe, probe};
use shardpack_format::Field;
use shardpack_objects::Segmentation;

use super::colours::{MaskValue, Rgb};
use super::overlay::Marks;

const QUALITY: u8 = 70;
/// For images that are enlarged, and JPEG's blocks with them.
const SMALL_QUALITY: u8 = 95;
/// In a mask they stand for the background and for what is to be ignored.
const BACKGROUND: u32 = 0;
const IGNORED: u32 = 255;
/// A further image with more values than this is a photograph or a depth map, unless it is called a
/// mask.
const MAX_MASK_VALUES: usize = 40;
/// How much of a tinted pixel is the tint, for masks and for objects' own.
const MASK_OPACITY: f32 = 0.55;
const INSTANCE_OPACITY: f32 = 0.35;

/// An image as it is stored, as its boxes and masks are, but small.
pub(super) struct Thumbnail {
    pub(super) jpeg: Vec<u8>,
    /// Whether it has at most half the pixels that there is room for, each way.
    pub(super) is_small: bool,
    /// The values of its mask that are tinted.
    pub(super) mask_values: BTreeSet<MaskValue>,
}

/// An image besides the main one, and for choice one whose field is `mask`.
fn find_mask<'a>(fields: &'a [Field<'a>], main: usize) -> Option<&'a Field<'a>> {
    let mut first_image = None;
    for (at, field) in fields.iter().enumerate() {
        let extension = field.name.rsplit_once('.').map(|(_, extension)| extension);
        if at == main || extension.and_then(Format::from_extension).is_none() {
            continue;
        }
        if field.name.starts_with("mask.") {
            return Some(field);
        }
        first_image = first_image.or(Some(field));
    }
    first_image
}

/// Whether the page enlarges the image at least twice.
fn is_small(info: &Info, side: u32) -> bool {
    2 * info.width.max(info.height) <= side
}

/// Draws the field at `main` so that it fits in a square with this side.
pub(super) fn render(
    fields: &[Field<'_>],
    main: usize,
    marks: &Marks,
    side: u32,
) -> Result<Thumbnail, shardpack_augment::Error> {
    let image = &*fields[main].data;
    let mask = find_mask(fields, main);
    let info = probe(image)?;
    let longer = u64::from(info.width.max(info.height));
    let new_longer = longer.min(side.into());
    let shrink = |length: u32| (u64::from(length) * new_longer / longer).max(1) as u32;
    let height = shrink(info.height);
    let width = shrink(info.width);
    let resize = Transform::Resize {
        size: Size::Exact([height, width]),
        max_size: None,
        interpolation: Interpolation::Bilinear,
    };
    let resized = |mode| {
        let settings = Settings {
            mode,
            ..Settings::default()
        };
        let program = Program::new(std::slice::from_ref(&resize), settings)?;
        let with_mask = mask.map(|mask| program.run_to_arrays(image, &[&mask.data], 0));
        match with_mask {
            Some(Ok(views)) => Ok(views),
            // A mask that does not fit is left out of the thumbnail.
            _ => program.run_to_arrays(image, &[], 0),
        }
    };
    let (mut views, notes) = observe(|| resized(Mode::Rgb));
    if notes.is_clipped {
        views = resized(Mode::Float);
    }
    let View { image, masks, .. } = views?.remove(0);
    let mut pixels = match image.data {
        ArrayData::U8(pixels) => pixels,
        ArrayData::F32(greys) => stretched(&greys),
        ArrayData::F16(_) => unreachable!("a resize keeps the type"),
    };
    let mut tinted = BTreeSet::new();
    if let Some((field, resized)) = mask.zip(masks.first()) {
        let values = mask_values(resized);
        if field.name.contains("mask") || BTreeSet::from_iter(&values).len() <= MAX_MASK_VALUES {
            let has_colours = matches!(resized.data, ValueData::U8(_)) && resized.channels >= 3;
            tinted = tint_mask(&mut pixels, &values, has_colours);
        }
    }
    tint_instances(&mut pixels, [height, width], marks);
    let quality = if is_small(&info, side) {
        SMALL_QUALITY
    } else {
        QUALITY
    };
    let thumbnail = Values {
        height,
        width,
        channels: 3,
        data: ValueData::U8(pixels),
    };
    Ok(Thumbnail {
        jpeg: thumbnail.encode(Format::Jpeg, quality)?,
        is_small: is_small(&info, side),
        mask_values: tinted,
    })
}

/// RGB that goes from black to white as the greys go from their least to their greatest.
fn stretched(greys: &[f32]) -> Vec<u8> {
    let finite = greys.iter().copied().filter(|grey| grey.is_finite());
    let least = finite.clone().fold(f32::MAX, f32::min);
    let greatest = finite.fold(f32::MIN, f32::max);
    let level = |grey: &f32| (255.0 * (grey - least) / (greatest - least)) as u8;
    greys.iter().flat_map(|grey| [level(grey); 3]).collect()
}

/// One number for each pixel.
fn mask_values(mask: &Values) -> Vec<u32> {
    match &mask.data {
        ValueData::U8(values) => values.chunks(mask.channels).map(pack_colour).collect(),
        ValueData::U16(values) => {
            let first_channel = values.iter().step_by(mask.channels);
            first_channel.map(|&value| value.into()).collect()
        }
    }
}

fn pack_colour(pixel: &[u8]) -> u32 {
    // The second of two channels is alpha.
    let channels = pixel.iter().take(if pixel.len() < 3 { 1 } else { 3 });
    channels.fold(0, |packed, &channel| packed << 8 | u32::from(channel))
}

/// Blends a colour of its own into the pixels of each of a mask's values, and returns those values.
fn tint_mask(pixels: &mut [u8], values: &[u32], has_colours: bool) -> BTreeSet<MaskValue> {
    // A mask of only black and white marks its object with the white.
    let is_binary = values
        .iter()
        .all(|&value| value == BACKGROUND || value == IGNORED);
    let mut tinted = BTreeSet::new();
    let mut last = (BACKGROUND, Rgb::default());
    for (pixel, &number) in pixels.chunks_mut(3).zip(values) {
        if number == BACKGROUND || (number == IGNORED && !is_binary && !has_colours) {
            continue;
        }
        if number != last.0 {
            let value = MaskValue::new(number, has_colours);
            tinted.insert(value);
            last = (number, value.colour());
        }
        last.1.blend_into(pixel, MASK_OPACITY);
    }
    tinted
}

/// Fills objects' own masks with the colours of their boxes.
fn tint_instances(pixels: &mut [u8], size: [u32; 2], marks: &Marks) {
    let [height, width] = size.map(|length| length as usize);
    for mark in &marks.items {
        let Some(segmentation) = &mark.segmentation else {
            continue;
        };
        let runs = scaled(segmentation, marks.size, size).to_rle(size).counts;
        // Runs of 0 and of 1 take turns, down each column.
        let mut start = 0;
        for (number, run) in runs.into_iter().enumerate() {
            let end = (start + run as usize).min(height * width);
            if number % 2 == 1 {
                for at in start..end {
                    let offset = 3 * (at % height * width + at / height);
                    mark.colour
                        .blend_into(&mut pixels[offset..], INSTANCE_OPACITY);
                }
            }
            start = end;
        }
    }
}

/// Run lengths know their own size, and polygons do not.
fn scaled(segmentation: &Segmentation, from: [u32; 2], to: [u32; 2]) -> Segmentation {
    let mut scaled = segmentation.clone();
    if let Segmentation::Polygons(polygons) = &mut scaled {
        let factors = [1, 0].map(|axis| f64::from(to[axis]) / f64::from(from[axis].max(1)));
        for polygon in polygons {
            for (at, coordinate) in polygon.iter_mut().enumerate() {
                *coordinate *= factors[at % 2];
            }
        }
    }
    scaled
}
