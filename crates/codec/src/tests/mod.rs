//! Tests of decoding and rewriting, through the public interface.

mod entry_points;
mod formats;
mod jpeg;
mod rewrite;

use libjpeg_turbo_rs::{Encoder, PixelFormat, Subsampling};

use crate::decode::with_planes;
use crate::simd::with_each_kernel_set;
use crate::{Area, Error, Mode, Planes, Source};

fn noise(length: usize, seed: u64) -> Vec<u8> {
    let mut state = seed;
    let mut next_byte = || {
        state = state.wrapping_mul(6364136223846793005);
        state = state.wrapping_add(1442695040888963407);
        (state >> 56) as u8
    };
    // The first of a small seed is not yet mixed.
    next_byte();
    (0..length).map(|_| next_byte()).collect()
}

fn ppm(height: usize, width: usize, pixels: &[u8]) -> Vec<u8> {
    [format!("P6 {width} {height} 255\n").as_bytes(), pixels].concat()
}

fn noisy_jpeg(
    height: usize,
    width: usize,
    subsampling: Subsampling,
    set: impl Fn(Encoder) -> Encoder,
) -> Vec<u8> {
    let pixels = noise(height * width * 3, 1);
    set(Encoder::new(&pixels, width, height, PixelFormat::Rgb).subsampling(subsampling))
        .encode()
        .unwrap()
}

/// Decodes an area as RGB, with the decoder that this thread has used before.
fn read(bytes: &[u8], area: &Area) -> Result<Vec<u8>, Error> {
    read_source(&Source::new(bytes, false)?, area)
}

fn read_source(source: &Source, area: &Area) -> Result<Vec<u8>, Error> {
    with_planes(|decoder, planes, _| {
        decoder.read(source, area, Mode::Rgb, planes)?;
        let mut pixels = vec![0xAA; area[0].len() * area[1].len() * 3];
        planes.interleave(3, [false; 2], &mut pixels);
        Ok(pixels)
    })
}

/// An area of at most `size`, somewhere in an image of `whole`.
fn some_area(whole: [usize; 2], size: [usize; 2], seed: usize) -> Area {
    [0, 1].map(|axis| {
        let length = size[axis].min(whole[axis]);
        let start = usize::from(noise(2, seed as u64)[axis]) % (whole[axis] - length + 1);
        start..start + length
    })
}

/// An area of a whole RGB image.
fn cropped(pixels: &[u8], width: usize, [rows, columns]: &Area) -> Vec<u8> {
    let row = |y: usize| &pixels[3 * (y * width + columns.start)..3 * (y * width + columns.end)];
    rows.clone().flat_map(row).copied().collect()
}

#[test]
fn each_set_of_kernels_looks_every_value_up() {
    let table: [u8; 256] = noise(256, 5).try_into().unwrap();
    // The last of them do not fill the widest vector.
    let values = Vec::from_iter((0..=255).chain(0..32));
    let look_up = || {
        let mut planes = Planes::default();
        planes.reshape(1, 1, values.len());
        planes.row_mut(0, 0).copy_from_slice(&values);
        planes.look_up(0, &table);
        planes.row(0, 0).to_vec()
    };
    for found in with_each_kernel_set(look_up) {
        assert_eq!(found, [&table, &table[..32]].concat());
    }
}

/// The lengths reach each kernel for the horizontal pass, and more than one block of weights.
#[test]
fn each_set_of_kernels_resizes_as_the_weights_say() {
    use crate::Interpolation::{Bicubic, Bilinear, Lanczos, Nearest};
    use crate::resize::{PRECISION_BITS, Weights, resize};

    let along = |line: &[u8], weights: &Weights| -> Vec<u8> {
        let mut out = Vec::new();
        for (start, coefficients) in weights.outputs() {
            let mut sum = 1 << (PRECISION_BITS - 1);
            for (&value, &coefficient) in line[start..].iter().zip(coefficients) {
                sum += i32::from(value) * i32::from(coefficient);
            }
            let total: i32 = coefficients.iter().copied().map(i32::from).sum();
            assert_eq!(total, 1 << PRECISION_BITS);
            out.push((sum >> PRECISION_BITS).clamp(0, 255) as u8);
        }
        out
    };
    for filter in [Nearest, Bilinear, Bicubic, Lanczos] {
        for from in [1, 7, 12, 40, 61, 90, 130, 170, 250, 330, 700] {
            for to in [1, 3, 9, 70, 263] {
                let weights = [(from % 23 + 1, to % 13), (from, to)]
                    .map(|(from, to)| Weights::new(from, to, 0..to as usize, filter, false));
                let [rows, columns] = &weights;
                let width = columns.source.len();
                let pixels = noise(rows.source.len() * width, from.into());
                let resized = || {
                    let mut image = Planes::default();
                    image.reshape(1, rows.source.len(), width);
                    for (y, row) in pixels.chunks(width).enumerate() {
                        image.row_mut(0, y).copy_from_slice(row);
                    }
                    resize(&mut image, &weights, &mut Planes::default());
                    image
                };
                let narrowed = Vec::from_iter(pixels.chunks(width).map(|row| along(row, columns)));
                for image in with_each_kernel_set(resized) {
                    for x in 0..image.width {
                        let column = Vec::from_iter(narrowed.iter().map(|row| row[x]));
                        let found = Vec::from_iter((0..image.height).map(|y| image.row(0, y)[x]));
                        assert_eq!(found, along(&column, rows), "{filter:?}, {from} to {to}");
                    }
                }
            }
        }
    }
}

#[test]
fn each_set_of_kernels_interleaves_a_row_either_way() {
    for width in [15, 16, 63, 64, 65, 531] {
        let values = noise(3 * width, 2);
        let mut planes = Planes::default();
        planes.reshape(3, 1, width);
        for (plane, row) in values.chunks(width).enumerate() {
            planes.row_mut(plane, 0).copy_from_slice(row);
        }
        for backwards in [false, true] {
            let interleave = || {
                let mut pixels = vec![0; 3 * width];
                planes.interleave(3, [false, backwards], &mut pixels);
                pixels
            };
            let source = |x: usize| if backwards { width - 1 - x } else { x };
            let value = |at: usize| values[at % 3 * width + source(at / 3)];
            let expected = Vec::from_iter((0..3 * width).map(value));
            for pixels in with_each_kernel_set(interleave) {
                assert_eq!(pixels, expected, "{width}");
            }
        }
    }
}
