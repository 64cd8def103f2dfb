//! Resizes whole images and masks, keeping their channels and depth.

use crate::decode::{ColourModel, Samples, Source, with_planes};
use crate::memory::reserve;
use crate::planes::Planes;
use crate::resize::{PRECISION_BITS, Weights, allowed_reduction, nearest, nearest_16_bit, resize};
use crate::{Error, Interpolation, Mode};

/// The default of Pillow's `resize` and `thumbnail`.
const FILTER: Interpolation = Interpolation::Bicubic;

/// Decodes to 8-bit grey or RGB at the height and width `to`, in this thread's buffers.
pub(super) fn decode_resized(source: &Source, to: [u32; 2]) -> Result<Samples, Error> {
    let from = source.size();
    let source = source.reduced(allowed_reduction(from, to, FILTER));
    let read_bytes = source.bytes_to_read(&source.area());
    let _reservation = reserve(read_bytes + bytes_to_resize::<u8>(source.size(), to))?;
    let weights = [0, 1].map(|axis| {
        if source.reduction() == 1 {
            return whole_axis(from[axis], to[axis]);
        }
        let length = to[axis] as usize;
        let span = source.reduced_span(axis, 0..from[axis]);
        Weights::of_span(span, length, 0..length, FILTER)
    });
    with_planes(|decoder, image, spare| {
        let area = weights.each_ref().map(|weights| weights.source.clone());
        decoder.read(&source, &area, Mode::Rgb, image)?;
        if from != to {
            resize(image, &weights, spare);
        }
        Ok(interleave(image))
    })
}

fn whole_axis(from: u32, to: u32) -> Weights {
    Weights::new(from, to, 0..to as usize, FILTER, false)
}

/// Resizes to the height and width `to` with no new values.
pub(super) fn resize_mask(mask: Samples, to: [u32; 2]) -> Result<Samples, Error> {
    let [height, width] = to.map(|length| length as usize);
    let pixel_bytes = mask.pixel_bytes();
    let _reservation = reserve(height * width * pixel_bytes + (height + width) * 16 * pixel_bytes)?;
    let is_16_bit =
        mask.model == ColourModel::Direct && mask.channels == 1 && mask.sample_bytes == 2;
    let [rows, columns] = [0, 1].map(|axis| {
        let from = mask.size[axis] as usize;
        let to = to[axis] as usize;
        if is_16_bit {
            let source = |at| nearest_16_bit(from, to, at, false);
            (0..to).map(source).collect()
        } else {
            nearest(from, to, 0..to, false)
        }
    });
    let offsets: Vec<usize> = columns
        .iter()
        .flat_map(|x| x * pixel_bytes..(x + 1) * pixel_bytes)
        .collect();
    let mut data = Vec::with_capacity(rows.len() * offsets.len());
    for y in rows {
        let row = &mask.data[y * mask.size[1] as usize * pixel_bytes..];
        data.extend(offsets.iter().map(|&offset| row[offset]));
    }
    Ok(Samples {
        size: to,
        data,
        ..mask
    })
}

/// Resizes direct colour to the height and width `to`.
pub(super) fn resize_direct(image: Samples, to: [u32; 2]) -> Result<Samples, Error> {
    if image.size == to {
        return Ok(image);
    }
    let is_plain = matches!(image.channels, 1 | 3) && image.sample_bytes == 1;
    let weights = || [0, 1].map(|axis| whole_axis(image.size[axis], to[axis]));
    if is_plain {
        let input_bytes = Planes::<u8>::bytes_for(image.size.map(|length| length as usize));
        let _reservation = reserve(input_bytes + bytes_to_resize::<u8>(image.size, to))?;
        return Ok(resize_bytes(&image, &weights()));
    }
    // Three planes of six bytes hold four channels of floats.
    let _reservation = reserve(bytes_to_resize::<[u8; 6]>(image.size, to))?;
    let weights = weights();
    let data = match image.channels {
        1 => resize_floats::<1>(&image, &weights),
        2 => resize_floats::<2>(&image, &weights),
        3 => resize_floats::<3>(&image, &weights),
        _ => resize_floats::<4>(&image, &weights),
    };
    Ok(Samples {
        size: to,
        data,
        ..image
    })
}

/// The most memory that a resize takes besides its input: the weights, the image between the
/// passes, and the result.
fn bytes_to_resize<T: Copy + Default>(from: [u32; 2], to: [u32; 2]) -> usize {
    let [height, width] = to.map(|length| length as usize);
    let weights =
        Weights::bytes_for(from[0], to[0], height) + Weights::bytes_for(from[1], to[1], width);
    weights
        + Planes::<T>::bytes_for([from[0] as usize, width])
        + Planes::<T>::bytes_for([height, width])
}

fn interleave(image: &Planes) -> Samples {
    let mut data = vec![0; image.count * image.height * image.width];
    image.interleave(image.count, [false; 2], &mut data);
    let size = [image.height as u32, image.width as u32];
    Samples::direct(size, image.count, 1, data)
}

fn resize_bytes(image: &Samples, weights: &[Weights; 2]) -> Samples {
    let [height, width] = image.size.map(|length| length as usize);
    let mut planes = Planes::default();
    planes.reshape(image.channels, height, width);
    for (y, row) in image.data.chunks_exact(width * image.channels).enumerate() {
        for plane in 0..image.channels {
            let pixels = row.chunks_exact(image.channels);
            for (to, pixel) in planes.row_mut(plane, y).iter_mut().zip(pixels) {
                *to = pixel[plane];
            }
        }
    }
    planes.crop(&weights.each_ref().map(|weights| weights.source.clone()));
    resize(&mut planes, weights, &mut Planes::default());
    interleave(&planes)
}

/// Colours are weighted by their alpha, so that those of transparent pixels do not bleed into their
/// neighbours.
fn resize_floats<const CHANNELS: usize>(
    image: &Samples,
    [rows, columns]: &[Weights; 2],
) -> Vec<u8> {
    let sample_bytes = image.sample_bytes;
    let pixel_bytes = image.pixel_bytes();
    let has_alpha = image.has_alpha();
    let white = if sample_bytes == 1 { 255.0 } else { 65535.0 };
    let premultiplied = |bytes: &[u8]| {
        let mut pixel = read_pixel::<CHANNELS>(bytes, sample_bytes);
        if has_alpha {
            scale_colours(&mut pixel, |alpha| alpha / white);
        }
        pixel
    };

    let width = columns.starts.len();
    let mut line = Vec::new();
    let mut narrowed = Vec::with_capacity(rows.source.len() * width);
    let lines = image
        .data
        .chunks_exact(image.size[1] as usize * pixel_bytes);
    for row in lines.skip(rows.source.start) {
        let pixels = row.chunks_exact(pixel_bytes).skip(columns.source.start);
        line.clear();
        line.extend(pixels.map(premultiplied));
        let output = |(start, coefficients)| blend(line[start..].iter(), coefficients, white);
        narrowed.extend(columns.outputs().map(output));
    }

    let mut data = Vec::with_capacity(rows.starts.len() * width * pixel_bytes);
    for (start, coefficients) in rows.outputs() {
        for x in 0..width {
            let column = narrowed[start * width + x..].iter().step_by(width);
            let mut pixel = blend(column, coefficients, white);
            if has_alpha {
                scale_colours(
                    &mut pixel,
                    |alpha| if alpha < 0.5 { 0.0 } else { white / alpha },
                );
            }
            for level in pixel {
                let [high, low] = ((level.min(white) + 0.5) as u16).to_be_bytes();
                if sample_bytes == 2 {
                    data.push(high);
                }
                data.push(low);
            }
        }
    }
    data
}

fn read_pixel<const CHANNELS: usize>(bytes: &[u8], sample_bytes: usize) -> [f32; CHANNELS] {
    std::array::from_fn(|at| match sample_bytes {
        1 => f32::from(bytes[at]),
        _ => f32::from(u16::from_be_bytes([bytes[2 * at], bytes[2 * at + 1]])),
    })
}

/// Multiplies all channels but the last by a function of that one.
fn scale_colours(pixel: &mut [f32], factor: impl Fn(f32) -> f32) {
    if let [colours @ .., alpha] = pixel {
        let factor = factor(*alpha);
        colours.iter_mut().for_each(|colour| *colour *= factor);
    }
}

fn blend<'a, const CHANNELS: usize>(
    pixels: impl Iterator<Item = &'a [f32; CHANNELS]>,
    coefficients: &[i16],
    white: f32,
) -> [f32; CHANNELS] {
    let mut sums = [0.0; CHANNELS];
    for (pixel, &coefficient) in pixels.zip(coefficients) {
        for (sum, level) in sums.iter_mut().zip(pixel) {
            *sum += level * f32::from(coefficient);
        }
    }
    sums.map(|sum| (sum / f32::from(1_i16 << PRECISION_BITS)).clamp(0.0, white))
}
