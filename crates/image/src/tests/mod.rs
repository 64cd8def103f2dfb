//! Tests of decoding and transforming, through the public interface.

mod formats;
mod jpeg;
mod masks;
mod rewrite;
mod transforms;

use std::cell::Cell;

use libjpeg_turbo_rs::{Encoder, PixelFormat, Subsampling};

use crate::{Applied, Error, Pipeline, Pixels, Settings, Transform};

thread_local! {
    /// Makes this thread use the portable kernels.
    pub static PORTABLE: Cell<bool> = const { Cell::new(false) };
}

fn portably<T>(work: impl FnOnce() -> T) -> T {
    PORTABLE.set(true);
    let result = work();
    PORTABLE.set(false);
    result
}

fn noise(length: usize, seed: u64) -> Vec<u8> {
    let next = |state: &u64| Some(state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407));
    std::iter::successors(Some(seed), next).skip(2).take(length).map(|state| (state >> 56) as u8).collect()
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
    set(Encoder::new(&pixels, width, height, PixelFormat::Rgb).subsampling(subsampling)).encode().unwrap()
}

fn run(bytes: &[u8], transforms: &[Transform], seed: u64) -> Result<(Vec<u8>, Applied), Error> {
    let pipeline = Pipeline::new(transforms, Settings::default())?;
    let size = pipeline.output_size(bytes)?;
    let mut pixels = vec![0xAA; size[0] as usize * size[1] as usize * 3];
    let applied = pipeline.run(bytes, seed, size, Pixels::U8(&mut pixels))?;
    Ok((pixels, applied))
}

fn random_crop(size: [u32; 2], padding: u32) -> Transform {
    Transform::RandomCrop { size, padding: [padding; 4], pad_if_needed: true }
}

/// What `applied` says was done, done slowly to a whole RGB image.
fn replay(pixels: &[u8], width: usize, applied: Applied) -> Vec<u8> {
    let [top, left, rows, columns] = applied.crop;
    let mut out = Vec::new();
    for y in 0..rows {
        for x in 0..columns {
            let x = left + if applied.flips[0] { columns - 1 - x } else { x };
            let y = top + if applied.flips[1] { rows - 1 - y } else { y };
            let row = usize::try_from(y).ok().and_then(|y| pixels.as_chunks::<3>().0.chunks(width).nth(y));
            out.extend(row.and_then(|row| row.get(usize::try_from(x).ok()?)).unwrap_or(&[0; 3]));
        }
    }
    out
}
