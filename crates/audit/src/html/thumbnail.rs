//! One sample as a small image, with its mask and boxes drawn on. There is no I/O here.

use std::collections::BTreeSet;
use std::fmt::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use shardpack_augment::{ArrayData, Program, Settings, Size, Transform, View};
use shardpack_codec::{Format, Info, Interpolation, Mode, ValueData, Values, observe, probe};
use shardpack_format::manifest::Keypoints;
use shardpack_format::{Field, image_field};
use shardpack_objects::{Image, boxes};
use shardpack_reader_core::{Sample, SampleExt};
use shardpack_runtime::ErrorExt;

const MAX_BOXES: usize = 50;
const QUALITY: u8 = 70;
/// For images that are enlarged, and JPEG's blocks with them.
const SMALL_QUALITY: u8 = 95;
/// In a mask they stand for the background and for what is to be ignored.
const BACKGROUND: u32 = 0;
const IGNORED: u32 = 255;
/// A further image with more values than this is a photograph or a depth map, unless it is called a
/// mask.
const MAX_MASK_VALUES: usize = 40;

/// The HTML of a thumbnail, or else the text to show in its place. The image is shown as it is
/// stored, as its boxes and masks are. `keypoints` tell YOLO's poses from its polygons.
pub(super) fn draw(
    sample: &Sample,
    side: u32,
    keypoints: Option<&Keypoints>,
) -> Result<String, String> {
    let fields = sample.all_fields().map_err(|error| error.message())?;
    let names: Vec<&str> = fields.iter().map(|field| field.name).collect();
    let Some(main) = image_field(names.iter().copied()) else {
        return Err(names.join(", "));
    };
    let mask = find_mask(&fields, main);
    let (info, jpeg) = render(&fields[main].data, mask, side)
        .map_err(|error| format!("It cannot be decoded: {error}"))?;

    let mut html = String::from("<img alt=\"\"");
    if is_small(&info, side) {
        html += " class=\"small\"";
    }
    let base64 = BASE64_STANDARD.encode(jpeg);
    let _ = write!(html, " src=\"data:image/jpeg;base64,{base64}\">");
    Ok(html + &box_overlay(&fields, &info, keypoints))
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

/// The image's own header, and a JPEG of it that fits in a square with this side.
fn render(
    image: &[u8],
    mask: Option<&Field<'_>>,
    side: u32,
) -> Result<(Info, Vec<u8>), shardpack_augment::Error> {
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
    if let Some((field, resized)) = mask.zip(masks.first()) {
        let values = mask_values(resized);
        if field.name.contains("mask") || BTreeSet::from_iter(&values).len() <= MAX_MASK_VALUES {
            tint(&mut pixels, &values);
        }
    }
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
    Ok((info, thumbnail.encode(Format::Jpeg, quality)?))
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
    let channels = pixel.iter().take(3);
    channels.fold(0, |packed, &channel| packed << 8 | u32::from(channel))
}

/// Blends a colour of its own into the pixels of each of a mask's values.
fn tint(pixels: &mut [u8], values: &[u32]) {
    // A mask of only black and white marks its object with the white.
    let is_binary = values
        .iter()
        .all(|&value| value == BACKGROUND || value == IGNORED);
    for (pixel, &value) in pixels.chunks_mut(3).zip(values) {
        if value == BACKGROUND || (value == IGNORED && !is_binary) {
            continue;
        }
        // Steps of the golden angle keep the hues of neighbouring values apart.
        let hue = f64::from(value) * 2.399_963;
        for (channel, phase) in pixel.iter_mut().zip([0.0, 2.094, 4.189]) {
            let colour = 70.0 * (1.0 + (hue + phase).cos());
            *channel = (f64::from(*channel) * 0.45 + colour) as u8;
        }
    }
}

/// An SVG in the coordinates of the stored image, or nothing if there are no boxes.
fn box_overlay(fields: &[Field<'_>], info: &Info, keypoints: Option<&Keypoints>) -> String {
    let image = Image {
        size: [info.height, info.width],
        orientation: info.orientation,
    };
    let boxes = boxes(fields, image, keypoints);
    if boxes.is_empty() {
        return String::new();
    }
    let mut svg = format!("<svg viewBox=\"0 0 {} {}\">", info.width, info.height);
    for [left, top, right, bottom] in boxes.into_iter().take(MAX_BOXES) {
        let [x, y] = [left.min(right), top.min(bottom)];
        let _ = write!(
            svg,
            "<rect x=\"{x:.1}\" y=\"{y:.1}\" width=\"{:.1}\" height=\"{:.1}\"/>",
            (right - left).abs(),
            (bottom - top).abs()
        );
    }
    svg + "</svg>"
}
