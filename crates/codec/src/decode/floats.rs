//! Whole images as greys in floats, which keep what 8 bits cannot.

use super::raster::{DecodeError, Raster, SIZE_MISMATCH, to_greys};
use super::{Orientation, Source, fallback, panics, png, pnm, tiff};
use crate::memory::reserve;
use crate::{Error, Format, Mode, Planes};

/// The samples of up to four channels, as they are stored and as floats, and two copies of the
/// grey.
const BYTES_PER_PIXEL: usize = 40;

impl Source<'_> {
    /// Decodes all of the image, row by row, with the values that the file stores. Colours give
    /// their luma. It must not have been reduced.
    pub fn floats(&self) -> Result<Vec<f32>, Error> {
        let height = self.info.height as usize;
        let width = self.info.width as usize;
        let _reservation =
            reserve(self.bytes_to_decode_whole() + BYTES_PER_PIXEL * height * width)?;
        if self.info.bits <= 8 {
            let mut planes = Planes::default();
            super::source::with_planes(|decoder, _, _| {
                decoder.read(self, &self.area(), Mode::Rgb, &mut planes)
            })?;
            return Ok(greys_of(&planes));
        }
        let greys = self.wide_greys()?;
        if greys.len() != height * width {
            return Err(Error::damaged(self.info.format, SIZE_MISMATCH));
        }
        if self.info.orientation == 1 {
            return Ok(greys);
        }
        let mut stored = Planes::default();
        stored.reshape(1, height, width);
        for (y, row) in greys.chunks_exact(width).enumerate() {
            stored.row_mut(0, y).copy_from_slice(row);
        }
        let mut upright = Planes::default();
        Orientation::new(self.info.orientation).apply(&stored, &mut upright);
        let rows = (0..upright.height).flat_map(|y| upright.row(0, y));
        Ok(rows.copied().collect())
    }

    /// For samples of more than 8 bits. The image is not turned.
    fn wide_greys(&self) -> Result<Vec<f32>, Error> {
        let Self { bytes, info, .. } = self;
        let own = panics::catch_quietly(|| -> Result<_, DecodeError> {
            match info.format {
                Format::Png => {
                    let image = png::samples(bytes)?;
                    Ok(greys_of_pairs(&image.data, image.channels))
                }
                Format::Pgm => Ok(greys_of_pairs(&pnm::decode(bytes, info)?.data, 1)),
                Format::Ppm => Ok(greys_of_pairs(&pnm::wide_colours(bytes, info)?, 3)),
                Format::Tiff => tiff::greys(bytes, info),
                _ => Err("shardpack has no decoder of its own for it".into()),
            }
        });
        let error = match own {
            Some(Ok(greys)) => return Ok(greys),
            Some(Err(reason)) => Error::undecodable(info.format, reason),
            None => self.broke_the_decoder(),
        };
        let picture = fallback::decode(bytes, info, error)?;
        match picture.floats() {
            Some(greys) => Ok(greys),
            None => Ok(greys_of_raster(&picture.into_raster())),
        }
    }
}

/// From samples of two bytes, the high one first.
fn greys_of_pairs(data: &[u8], channels: usize) -> Vec<f32> {
    let pairs = data.as_chunks().0.iter().copied();
    let samples = pairs.map(|pair| f32::from(u16::from_be_bytes(pair)));
    to_greys(samples.collect(), channels)
}

fn greys_of_raster(raster: &Raster) -> Vec<f32> {
    if !raster.has_size(raster.width, raster.height) {
        return Vec::new();
    }
    let mut planes = Planes::default();
    let area = [0..raster.height as usize, 0..raster.width as usize];
    raster.copy_area(&area, &mut planes);
    greys_of(&planes)
}

fn greys_of(planes: &Planes) -> Vec<f32> {
    let mut pixels = vec![0; planes.count * planes.height * planes.width];
    planes.interleave(planes.count, [false; 2], &mut pixels);
    to_greys(pixels.into_iter().map(f32::from).collect(), planes.count)
}
