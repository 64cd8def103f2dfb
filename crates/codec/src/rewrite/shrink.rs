//! Resizes whole images and masks, keeping their channels and depth.

use crate::decode::{Meaning, Samples, Source, with_planes};
use crate::memory::reserve;
use crate::planes::Planes;
use crate::resize::{SHARE_BITS, Weights, allowed_reduction, nearest, nearest_wide, resize};
use crate::{Error, Interpolation, Mode};

/// The default of Pillow's `resize` and `thumbnail`.
const FILTER: Interpolation = Interpolation::Bicubic;

/// Decodes to 8-bit grey or RGB at the height and width `to`, in this thread's buffers.
pub(super) fn decode_resized(source: &Source, to: [u32; 2]) -> Result<Samples, Error> {
    let from = source.size();
    let source = source.reduced(allowed_reduction(from, to, FILTER));
    let reduced = source.size().map(|length| 0..length as usize);
    let _room = reserve(source.bytes_to_read(&reduced) + bytes_to_resize::<u8>(source.size(), to))?;
    let weights = [0, 1].map(|axis| {
        let (length, all) = (to[axis] as usize, 0..to[axis] as usize);
        match source.reduction() {
            1 => Weights::new(from[axis], to[axis], all, FILTER, false),
            _ => Weights::of_stretch(
                source.reduced_stretch(axis, 0..from[axis]),
                length,
                all,
                FILTER,
            ),
        }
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

/// Resizes to the height and width `to` with no new values.
pub(super) fn resize_mask(mask: Samples, to: [u32; 2]) -> Result<Samples, Error> {
    let [height, width] = to.map(|length| length as usize);
    let _room =
        reserve(height * width * mask.pixel_bytes() + (height + width) * 16 * mask.pixel_bytes())?;
    let is_wide = mask.meaning == Meaning::Levels && (mask.channels, mask.sample_bytes) == (1, 2);
    let [rows, columns] = [0, 1].map(|axis| {
        let (from, to) = (mask.size[axis] as usize, to[axis] as usize);
        match is_wide {
            true => (0..to)
                .map(|at| nearest_wide(from, to, at, false))
                .collect(),
            false => nearest(from, to, 0..to, false),
        }
    });
    let pixel_bytes = mask.pixel_bytes();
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

/// Resizes levels to the height and width `to`.
pub(super) fn resize_levels(image: Samples, to: [u32; 2]) -> Result<Samples, Error> {
    if image.size == to {
        return Ok(image);
    }
    let is_plain = matches!(image.channels, 1 | 3) && image.sample_bytes == 1;
    let _room = reserve(if is_plain {
        Planes::<u8>::bytes_for(image.size.map(|length| length as usize))
            + bytes_to_resize::<u8>(image.size, to)
    } else {
        // Three planes of six bytes hold four channels of floats.
        bytes_to_resize::<[u8; 6]>(image.size, to)
    })?;
    let weights = [0, 1].map(|axis| {
        Weights::new(
            image.size[axis],
            to[axis],
            0..to[axis] as usize,
            FILTER,
            false,
        )
    });
    let data = match image.channels {
        _ if is_plain => return Ok(resize_bytes(&image, &weights)),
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

/// The most memory that a resize takes besides its input: the weights, the image between the passes, and the result.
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
    Samples::levels(
        [image.height as u32, image.width as u32],
        image.count,
        1,
        data,
    )
}

fn resize_bytes(image: &Samples, weights: &[Weights; 2]) -> Samples {
    let [height, width] = image.size.map(|length| length as usize);
    let (mut planes, mut spare) = (Planes::default(), Planes::default());
    planes.reshape(image.channels, height, width);
    for (y, row) in image.data.chunks_exact(width * image.channels).enumerate() {
        for plane in 0..image.channels {
            let pixels = row.chunks_exact(image.channels);
            planes
                .row_mut(plane, y)
                .iter_mut()
                .zip(pixels)
                .for_each(|(to, pixel)| *to = pixel[plane]);
        }
    }
    planes.crop(&weights.each_ref().map(|weights| weights.source.clone()));
    resize(&mut planes, weights, &mut spare);
    interleave(&planes)
}

/// Colours are weighted by their alpha, so that those of transparent pixels do not bleed into their neighbours.
fn resize_floats<const CHANNELS: usize>(
    image: &Samples,
    [rows, columns]: &[Weights; 2],
) -> Vec<u8> {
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
    let lines = image
        .data
        .chunks_exact(image.size[1] as usize * image.pixel_bytes());
    for row in lines.skip(rows.source.start) {
        line.clear();
        line.extend(
            row.chunks_exact(image.pixel_bytes())
                .skip(columns.source.start)
                .map(|pixel| {
                    let level = |at: usize| match sample_bytes {
                        1 => f32::from(pixel[at]),
                        _ => f32::from(u16::from_be_bytes([pixel[2 * at], pixel[2 * at + 1]])),
                    };
                    weigh(std::array::from_fn(level), &|alpha| alpha / most)
                }),
        );
        narrow.extend(
            columns
                .outputs()
                .map(|(start, shares)| blend(line[start..].iter(), shares, most)),
        );
    }
    let mut data = Vec::with_capacity(rows.starts.len() * width * image.pixel_bytes());
    for (start, shares) in rows.outputs() {
        for x in 0..width {
            let pixel = blend(
                narrow[start * width + x..].iter().step_by(width),
                shares,
                most,
            );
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
        sums.iter_mut()
            .zip(pixel)
            .for_each(|(sum, level)| *sum += level * f32::from(share));
    }
    sums.map(|sum| (sum / f32::from(1_i16 << SHARE_BITS)).clamp(0.0, most))
}
