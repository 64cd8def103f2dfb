//! Tests of whole programs. The Python tests hold each step against its own library.

mod geometry;
mod kernels;
mod masks;
mod objects;

use shardpack_codec::simd::with_each_kernel_set;

use crate::random::Random;
use crate::{Applied, ArrayData, Error, Program, Settings, Transform};

fn noise(length: usize, seed: u64) -> Vec<u8> {
    let mut random = Random(seed);
    (0..length).map(|_| random.next() as u8).collect()
}

fn ppm(height: usize, width: usize, pixels: &[u8]) -> Vec<u8> {
    [format!("P6 {width} {height} 255\n").as_bytes(), pixels].concat()
}

fn program(transforms: &[Transform]) -> Result<Program, Error> {
    Program::new(transforms, Settings::default())
}

/// For a recipe that gives bytes.
fn run(file: &[u8], transforms: &[Transform], seed: u64) -> Result<(Vec<u8>, Applied), Error> {
    let view = program(transforms)?
        .run_to_arrays(file, &[], seed)?
        .remove(0);
    let ArrayData::U8(pixels) = view.image.data else {
        panic!("the recipe gives floats")
    };
    Ok((pixels, view.applied))
}

fn random_crop(size: [u32; 2], padding: u32) -> Transform {
    Transform::RandomCrop {
        size,
        padding: [padding; 4],
        pad_if_needed: true,
    }
}

/// What `applied` says was done, done slowly to a whole RGB image.
fn replay(pixels: &[u8], width: usize, applied: Applied) -> Vec<u8> {
    let [top, left, rows, columns] = applied.crop;
    let mut out = Vec::new();
    for y in 0..rows {
        for x in 0..columns {
            let x = left + if applied.flips[0] { columns - 1 - x } else { x };
            let y = top + if applied.flips[1] { rows - 1 - y } else { y };
            let height = pixels.len() / (3 * width);
            if (0..height as i32).contains(&y) && (0..width as i32).contains(&x) {
                let at = 3 * (y as usize * width + x as usize);
                out.extend(&pixels[at..at + 3]);
            } else {
                out.extend([0; 3]);
            }
        }
    }
    out
}
