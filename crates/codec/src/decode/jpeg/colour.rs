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

/// Converts `area` of the image. `convert` is a twin of [`convert`]. The rows that it reads are followed by slack.
#[inline(always)]
pub(super) fn to_rgb(
    &Components {
        samples,
        size,
        origin,
        factors,
    }: &Components,
    [rows, columns]: &Area,
    out: &mut Planes,
    convert: impl Fn([&[u8]; 3], [&mut [u8]; 3]),
) {
    out.reshape(3, rows.len(), columns.len());
    let [luma, blue, red] = samples;
    let (top, left) = (rows.start - origin[0], columns.start - origin[1]);
    if factors == [1, 1] {
        for y in 0..rows.len() {
            let (luma, blue, red) = (
                luma.onward(0, top + y),
                blue.onward(0, top + y),
                red.onward(0, top + y),
            );
            convert(
                [&luma[left..], &blue[left..], &red[left..]],
                out.rgb_rows_mut(y),
            );
        }
        return;
    }
    // The filter repeats the image's last samples, and ignores those that only fill an MCU.
    let height = (size[0] - origin[0]).div_ceil(factors[0]).min(blue.height);
    let width = (size[1] - origin[1]).div_ceil(factors[1]).min(blue.width);
    let mut sums = vec![0; width + 2];
    let mut chroma = [(); 2].map(|()| vec![0; luma.width + SLACK_BYTES]);
    for y in top..top + rows.len() {
        let (near, is_lower) = (y / factors[0], y % 2 == 1);
        let far = match factors[0] {
            1 => near,
            _ if is_lower => (near + 1).min(height - 1),
            _ => near.saturating_sub(1),
        };
        for (plane, row) in [blue, red].into_iter().zip(&mut chroma) {
            for ((sum, &near), &far) in sums[1..=width]
                .iter_mut()
                .zip(plane.row(0, near))
                .zip(plane.row(0, far))
            {
                *sum = 3 * u16::from(near) + u16::from(far);
            }
            (sums[0], sums[width + 1]) = (sums[1], sums[width]);
            // Rounding alternates from sample to sample, so that it has no bias.
            match factors {
                [1, _] => widen(&sums, [4, 8], row),
                [_, 2] => widen(&sums, [8, 7], row),
                _ => {
                    let rounding = 1 + u16::from(is_lower);
                    row.iter_mut()
                        .zip(&sums[1..])
                        .for_each(|(to, sum)| *to = ((sum + rounding) >> 2) as u8);
                }
            }
        }
        convert(
            [
                &luma.onward(0, y)[left..],
                &chroma[0][left..],
                &chroma[1][left..],
            ],
            out.rgb_rows_mut(y - top),
        );
    }
}

#[inline(always)]
fn widen(sums: &[u16], rounding: [u16; 2], row: &mut [u8]) {
    for (((to, before), sum), after) in row
        .as_chunks_mut()
        .0
        .iter_mut()
        .zip(sums)
        .zip(&sums[1..])
        .zip(&sums[2..])
    {
        let [left, right] = [
            (3 * sum + before + rounding[0]) >> 4,
            (3 * sum + after + rounding[1]) >> 4,
        ];
        *to = (left | right << 8).to_le_bytes();
    }
}

/// Converts as many pixels as the output rows hold, which is a multiple of 32.
pub(super) fn convert([luma, cb, cr]: [&[u8]; 3], [red, green, blue]: [&mut [u8]; 3]) {
    let inputs = luma.iter().zip(cb).zip(cr);
    for (((red, green), blue), ((&luma, &cb), &cr)) in
        red.iter_mut().zip(green).zip(blue).zip(inputs)
    {
        [*red, *green, *blue] = rgb(luma, cb, cr);
    }
}

#[inline(always)]
pub(super) fn rgb(luma: u8, cb: u8, cr: u8) -> [u8; 3] {
    let (cb, cr) = (i32::from(cb) - 128, i32::from(cr) - 128);
    let channel = |change: i32| (i32::from(luma) + ((change + 0x8000) >> 16)).clamp(0, 255) as u8;
    [
        channel(91881 * cr),
        channel(-22554 * cb - 46802 * cr),
        channel(116130 * cb),
    ]
}
