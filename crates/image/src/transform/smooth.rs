//! Resizes whole images with antialiasing, keeping their channels and depth.

use super::geometry::Step;
use super::pipeline::RENDERER;
use super::resize;
use super::weights::{SHARE_BITS, Weights};
use super::write::{Output, Pixels};
use crate::decode::{Samples, Source};
use crate::planes::Planes;
use crate::{Error, Interpolation, Mode};

/// The default of Pillow's `resize` and `thumbnail`.
const FILTER: Interpolation = Interpolation::Bicubic;

/// Decodes to 8-bit grey or RGB at the height and width `to`, in this thread's buffers.
pub(crate) fn decode_resized(source: &Source, to: [u32; 2]) -> Result<Samples, Error> {
    let step = Step::Resize { from: source.size(), to, interpolation: FILTER, mirrored: [false; 2] };
    let step = (source.size() != to).then_some(step);
    RENDERER.with_borrow_mut(|renderer| {
        let rendered = renderer.render(source, Mode::Rgb, step.as_slice(), &to.map(|end| 0..end as usize));
        let samples = rendered.map(|()| interleave(&renderer.image));
        renderer.release_if_large();
        samples
    })
}

/// Resizes levels to the height and width `to`.
pub(crate) fn resize_levels(image: Samples, to: [u32; 2]) -> Samples {
    if image.size == to {
        return image;
    }
    let weights =
        [0, 1].map(|axis| Weights::new(image.size[axis], to[axis], 0..to[axis] as usize, FILTER, false));
    let data = match image.channels {
        1 | 3 if image.sample_bytes == 1 => return resize_bytes(&image, &weights),
        1 => resize_floats::<1>(&image, &weights),
        2 => resize_floats::<2>(&image, &weights),
        3 => resize_floats::<3>(&image, &weights),
        _ => resize_floats::<4>(&image, &weights),
    };
    Samples { size: to, data, ..image }
}

fn interleave(image: &Planes) -> Samples {
    let mut data = vec![0; image.count * image.height * image.width];
    let output = Output { channels: image.count, channels_first: false, normalise: None };
    output.write(image, [false; 2], Pixels::U8(&mut data));
    Samples::levels([image.height as u32, image.width as u32], image.count, 1, data)
}

fn resize_bytes(image: &Samples, [rows, columns]: &[Weights; 2]) -> Samples {
    let [height, width] = image.size.map(|length| length as usize);
    let (mut planes, mut spare) = (Planes::default(), Planes::default());
    planes.reshape(image.channels, height, width);
    for (y, row) in image.data.chunks_exact(width * image.channels).enumerate() {
        for plane in 0..image.channels {
            let pixels = row.chunks_exact(image.channels);
            planes.row_mut(plane, y).iter_mut().zip(pixels).for_each(|(to, pixel)| *to = pixel[plane]);
        }
    }
    planes.crop(&[rows.source.clone(), columns.source.clone()]);
    resize::across(&planes, columns, &mut spare);
    resize::down(&spare, rows, &mut planes);
    interleave(&planes)
}

/// Colours are weighted by their alpha, so that those of transparent pixels do not bleed into their neighbours.
fn resize_floats<const CHANNELS: usize>(image: &Samples, [rows, columns]: &[Weights; 2]) -> Vec<u8> {
    let (sample_bytes, has_alpha) = (image.sample_bytes, image.has_alpha());
    let most = if sample_bytes == 1 { 255.0 } else { 65535.0 };
    let weigh = |mut pixel: [f32; CHANNELS], factor: &dyn Fn(f32) -> f32| {
        if let (true, [colours @ .., alpha]) = (has_alpha, &mut pixel[..]) {
            let factor = factor(*alpha);
            colours.iter_mut().for_each(|colour| *colour *= factor);
        }
        pixel
    };
    let width = columns.starts.len();
    let (mut line, mut narrow) = (Vec::new(), Vec::with_capacity(rows.source.len() * width));
    let lines = image.data.chunks_exact(image.size[1] as usize * image.pixel_bytes());
    for row in lines.skip(rows.source.start) {
        line.clear();
        line.extend(row.chunks_exact(image.pixel_bytes()).skip(columns.source.start).map(|pixel| {
            let level = |at: usize| match sample_bytes {
                1 => f32::from(pixel[at]),
                _ => f32::from(u16::from_be_bytes([pixel[2 * at], pixel[2 * at + 1]])),
            };
            weigh(std::array::from_fn(level), &|alpha| alpha / most)
        }));
        narrow.extend(columns.outputs().map(|(start, shares)| blend(line[start..].iter(), shares, most)));
    }
    let mut data = Vec::with_capacity(rows.starts.len() * width * image.pixel_bytes());
    for (start, shares) in rows.outputs() {
        for x in 0..width {
            let pixel = blend(narrow[start * width + x..].iter().step_by(width), shares, most);
            for level in weigh(pixel, &|alpha| if alpha < 0.5 { 0.0 } else { most / alpha }) {
                data.extend(&((level.min(most) + 0.5) as u16).to_be_bytes()[2 - sample_bytes..]);
            }
        }
    }
    data
}

fn blend<'a, const CHANNELS: usize>(
    pixels: impl Iterator<Item = &'a [f32; CHANNELS]>,
    shares: &[i16],
    most: f32,
) -> [f32; CHANNELS] {
    let mut sums = [0.0; CHANNELS];
    for (pixel, &share) in pixels.zip(shares) {
        sums.iter_mut().zip(pixel).for_each(|(sum, level)| *sum += level * f32::from(share));
    }
    sums.map(|sum| (sum / f32::from(1_i16 << SHARE_BITS)).clamp(0.0, most))
}
