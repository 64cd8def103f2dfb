//! Upsamples chroma and converts YCbCr to RGB, with libjpeg's filter and rounding.

use crate::planes::{Area, Planes, SLACK_BYTES};

/// The decoded part of an image's three components.
pub(super) struct Components<'a> {
    pub samples: &'a [Planes; 3],
    /// The whole image's height and width.
    pub size: [usize; 2],
    /// Where the part starts in the image.
    pub origin: [usize; 2],
    /// How many pixels share a chroma sample, down and across.
    pub factors: [usize; 2],
}

/// As [`to_rgb`], with the portable kernel.
#[inline(never)]
pub(super) fn to_rgb_portably(components: &Components, area: &Area, out: &mut Planes) {
    to_rgb(components, area, out, convert);
}

/// Converts `area` of the image. `convert` is a twin of [`convert`]. The rows that it reads are
/// followed by slack.
#[inline(always)]
pub(super) fn to_rgb(
    components: &Components,
    [rows, columns]: &Area,
    out: &mut Planes,
    convert: impl Fn([&[u8]; 3], [&mut [u8]; 3]),
) {
    let Components {
        samples,
        size,
        origin,
        factors,
    } = *components;
    out.reshape(3, rows.len(), columns.len());
    let [luma, blue, red] = samples;
    let top = rows.start - origin[0];
    let left = columns.start - origin[1];
    if factors == [1, 1] {
        for y in 0..rows.len() {
            let luma = &luma.onward(0, top + y)[left..];
            let blue = &blue.onward(0, top + y)[left..];
            let red = &red.onward(0, top + y)[left..];
            convert([luma, blue, red], out.rgb_rows_mut(y));
        }
        return;
    }
    // The filter repeats the image's last samples, and ignores those that only fill an MCU.
    let height = (size[0] - origin[0]).div_ceil(factors[0]).min(blue.height);
    let width = (size[1] - origin[1]).div_ceil(factors[1]).min(blue.width);
    let mut sums = vec![0; width + 2];
    let mut chroma = [(); 2].map(|()| vec![0; luma.width + SLACK_BYTES]);
    for y in top..top + rows.len() {
        let near = y / factors[0];
        let is_lower = y % 2 == 1;
        let far = match factors[0] {
            1 => near,
            _ if is_lower => (near + 1).min(height - 1),
            _ => near.saturating_sub(1),
        };
        for (plane, row) in [blue, red].into_iter().zip(&mut chroma) {
            let with_near = sums[1..=width].iter_mut().zip(plane.row(0, near));
            for ((sum, &near), &far) in with_near.zip(plane.row(0, far)) {
                *sum = 3 * u16::from(near) + u16::from(far);
            }
            sums[0] = sums[1];
            sums[width + 1] = sums[width];
            // Rounding alternates from sample to sample, so that it has no bias.
            match factors {
                [1, _] => upsample_row(&sums, [4, 8], row),
                [_, 2] => upsample_row(&sums, [8, 7], row),
                _ => {
                    let rounding = 1 + u16::from(is_lower);
                    for (to, sum) in row.iter_mut().zip(&sums[1..]) {
                        *to = ((sum + rounding) >> 2) as u8;
                    }
                }
            }
        }
        let luma = &luma.onward(0, y)[left..];
        let inputs = [luma, &chroma[0][left..], &chroma[1][left..]];
        convert(inputs, out.rgb_rows_mut(y - top));
    }
}

#[inline(always)]
fn upsample_row(sums: &[u16], rounding: [u16; 2], row: &mut [u8]) {
    let pairs = row.as_chunks_mut().0.iter_mut();
    for (((to, before), sum), after) in pairs.zip(sums).zip(&sums[1..]).zip(&sums[2..]) {
        let left = (3 * sum + before + rounding[0]) >> 4;
        let right = (3 * sum + after + rounding[1]) >> 4;
        *to = (left | right << 8).to_le_bytes();
    }
}

/// Converts as many pixels as the output rows hold, which is a multiple of 32.
#[inline(never)]
fn convert([luma, cb, cr]: [&[u8]; 3], [red, green, blue]: [&mut [u8]; 3]) {
    let inputs = luma.iter().zip(cb).zip(cr);
    let outputs = red.iter_mut().zip(green).zip(blue);
    for (((red, green), blue), ((&luma, &cb), &cr)) in outputs.zip(inputs) {
        [*red, *green, *blue] = rgb(luma, cb, cr);
    }
}

#[inline(always)]
pub(super) fn rgb(luma: u8, cb: u8, cr: u8) -> [u8; 3] {
    let cb = i32::from(cb) - 128;
    let cr = i32::from(cr) - 128;
    let channel = |change: i32| (i32::from(luma) + ((change + 0x8000) >> 16)).clamp(0, 255) as u8;
    [
        channel(91881 * cr),
        channel(-22554 * cb - 46802 * cr),
        channel(116130 * cb),
    ]
}
