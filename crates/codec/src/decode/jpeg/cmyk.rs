//! CMYK and YCCK. The library panics on some ways of subsampling four components, so it gives only
//! the planes.

use libjpeg_turbo_rs::{ColorSpace, Decoder};

use super::colour;
use crate::decode::raster::{Decoded, Layout, Raster};

pub(super) fn decode(decoder: Decoder) -> Decoded {
    let is_ycck = decoder.jpeg_color_space() == ColorSpace::Ycck;
    let mut sampling = Vec::new();
    let mut max_sampling = [1, 1];
    for component in &decoder.header().components {
        let own = [component.vertical_sampling, component.horizontal_sampling].map(usize::from);
        max_sampling = [0, 1].map(|axis| max_sampling[axis].max(own[axis]));
        sampling.push(own);
    }
    let divides =
        |own: &[usize; 2]| (0..2).all(|axis| max_sampling[axis].is_multiple_of(own[axis]));
    if !sampling.iter().all(divides) {
        return Err("its components are subsampled by fractions".into());
    }
    let raw = decoder.decode_raw()?;
    let planes = [0, 1, 2, 3].map(|at| {
        let factors = [0, 1].map(|axis| max_sampling[axis] / sampling[at][axis]);
        let size = [
            raw.height.div_ceil(factors[0]),
            raw.width.div_ceil(factors[1]),
        ];
        Plane {
            samples: &raw.planes[at],
            stride: raw.plane_widths[at],
            size,
            factors,
        }
    });
    let mut cmyk = Vec::with_capacity(raw.width * raw.height);
    for y in 0..raw.height {
        for x in 0..raw.width {
            let [first, second, third, black] = planes.each_ref().map(|plane| plane.at(y, x));
            // Photoshop stores CMYK inverted, and Pillow assumes that every writer does. YCCK
            // inverts it again.
            let [cyan, magenta, yellow] = if is_ycck {
                colour::rgb(first, second, third)
            } else {
                [!first, !second, !third]
            };
            cmyk.push([cyan, magenta, yellow, !black]);
        }
    }
    let [width, height] = [raw.width as u32, raw.height as u32];
    let data = cmyk.into_flattened();
    Ok(Raster::new(width, height, Layout::Cmyk, data))
}

struct Plane<'a> {
    samples: &'a [u8],
    stride: usize,
    size: [usize; 2],
    /// The pixels that a sample covers, down and across.
    factors: [usize; 2],
}

impl Plane<'_> {
    /// The value at a pixel. libjpeg filters only a plane that is halved, and repeats the samples
    /// of others.
    fn at(&self, y: usize, x: usize) -> u8 {
        let rounding = match self.factors {
            [1, 1] => return self.samples[y * self.stride + x],
            [1, 2] if self.size[1] > 2 => [4, 8][x % 2],
            [2, 2] if self.size[1] > 2 => [8, 7][x % 2],
            [2, 1] => [4, 8][y % 2],
            [down, across] => return self.samples[y / down * self.stride + x / across],
        };
        let [row, far_row] = self.neighbours(0, y);
        let [column, far_column] = self.neighbours(1, x);
        let sample =
            |row: usize, column: usize| u16::from(self.samples[row * self.stride + column]);
        let sum = |column| 3 * sample(row, column) + sample(far_row, column);
        ((3 * sum(column) + sum(far_column) + rounding) >> 4) as u8
    }

    /// The nearer and the farther sample of a pixel, on an axis that is whole or halved.
    fn neighbours(&self, axis: usize, at: usize) -> [usize; 2] {
        let near = at / 2;
        if self.factors[axis] == 1 {
            [at, at]
        } else if at.is_multiple_of(2) {
            [near, near.saturating_sub(1)]
        } else {
            [near, (near + 1).min(self.size[axis] - 1)]
        }
    }
}
