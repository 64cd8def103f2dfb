//! Labelling tools' masks, as COCO's run lengths.

use serde_json::{Value, json};

/// A mask is drawn whole while it is converted, at a byte a pixel.
const MAX_PIXELS: usize = 1 << 28;

/// A mask that is held column by column, as COCO counts it.
struct Mask {
    height: usize,
    width: usize,
    pixels: Vec<bool>,
}

impl Mask {
    fn new([height, width]: [usize; 2]) -> Option<Self> {
        let count = height
            .checked_mul(width)
            .filter(|count| (1..=MAX_PIXELS).contains(count))?;
        let pixels = vec![false; count];
        Some(Self {
            height,
            width,
            pixels,
        })
    }

    /// `None` if it lies outside.
    fn set(&mut self, row: usize, column: usize) -> Option<()> {
        (row < self.height && column < self.width)
            .then(|| self.pixels[column * self.height + row] = true)
    }

    fn to_coco(&self) -> Value {
        // The first run is one of the background.
        let mut counts = Vec::from_iter(self.pixels[0].then_some(0));
        counts.extend(self.pixels.chunk_by(|a, b| a == b).map(<[bool]>::len));
        json!({"size": [self.height, self.width], "counts": counts})
    }
}

/// CVAT counts runs row by row, from the background on, within a box of this left, top and width.
/// `size` is the image's height and width.
pub(super) fn of_cvat(
    runs: &str,
    [left, top, width]: [usize; 3],
    size: [usize; 2],
) -> Option<Value> {
    let mut mask = Mask::new(size)?;
    let mut start: usize = 0;
    for (number, run) in runs.split(',').enumerate() {
        let end = start.checked_add(run.trim().parse().ok()?)?;
        if number % 2 == 1 {
            for at in start..end {
                mask.set(
                    top.checked_add(at.checked_div(width)?)?,
                    left.checked_add(at % width)?,
                )?;
            }
        }
        start = end;
    }
    Some(mask.to_coco())
}

/// Label Studio packs the runs of an RGBA image into bits. Its alpha channel is the mask.
pub(super) fn of_label_studio(bytes: &[u8], size: [usize; 2]) -> Option<Value> {
    let mut mask = Mask::new(size)?;
    let mut bits = bytes
        .iter()
        .flat_map(|byte| (0..8).rev().map(move |bit| byte >> bit & 1));
    let mut read = |count: usize| {
        (0..count).try_fold(0_usize, |number, _| {
            Some(number << 1 | usize::from(bits.next()?))
        })
    };
    let value_count = read(32).filter(|&count| count == 4 * mask.pixels.len())?;
    let value_bits = read(5)? + 1;
    let length_bits = [read(4)? + 1, read(4)? + 1, read(4)? + 1, read(4)? + 1];
    let mut start = 0;
    while start < value_count {
        let is_repeated = read(1)? == 1;
        let length_kind = read(2)?;
        let end = start + 1 + read(length_bits[length_kind])?;
        let mut value = 0;
        for at in start..end.min(value_count) {
            if at == start || !is_repeated {
                value = read(value_bits)?;
            }
            if at % 4 == 3 && value > 0 {
                mask.set(at / 4 / mask.width, at / 4 % mask.width)?;
            }
        }
        start = end;
    }
    Some(mask.to_coco())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cvats_rows_within_a_box_become_columns_of_the_image() {
        // The top row of a box of 2 × 2 at (1, 1), and its bottom right pixel.
        let mask = of_cvat("0, 2, 1, 1", [1, 1, 2], [3, 4]).unwrap();
        assert_eq!(mask, json!({"size": [3, 4], "counts": [4, 1, 2, 2, 3]}));
        assert_eq!(of_cvat("0, 99999999999", [1, 1, 2], [3, 4]), None);
        assert_eq!(of_cvat("0, 1", [0, 0, 0], [3, 4]), None);
    }
}
