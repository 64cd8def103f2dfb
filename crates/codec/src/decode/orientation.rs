//! The eight EXIF orientations.

use crate::planes::{Area, Planes};

/// What makes a stored image upright: swapping its axes or not, then mirroring each.
pub struct Orientation {
    /// Whether rows become columns.
    pub transposes: bool,
    /// Whether the upright rows, and the upright columns, run backwards in the file.
    pub mirrors: [bool; 2],
}

impl Orientation {
    /// `orientation` is the value of the EXIF tag, from 1 to 8.
    pub fn new(orientation: u8) -> Self {
        let mirrors = [
            matches!(orientation, 3 | 4 | 7 | 8),
            matches!(orientation, 2 | 3 | 6 | 7),
        ];
        Self {
            transposes: orientation >= 5,
            mirrors,
        }
    }

    /// The height and width, once upright, of an image stored at this height and width.
    pub fn size(&self, [height, width]: [u32; 2]) -> [u32; 2] {
        if self.transposes {
            [width, height]
        } else {
            [height, width]
        }
    }

    /// Where the file keeps `area` of an upright image of `size`.
    pub(super) fn stored_area(&self, area: &Area, size: [u32; 2]) -> Area {
        let [rows, columns] = [0, 1].map(|axis| {
            let range = area[axis].clone();
            let length = size[axis] as usize;
            if self.mirrors[axis] {
                length - range.end..length - range.start
            } else {
                range
            }
        });
        if self.transposes {
            [columns, rows]
        } else {
            [rows, columns]
        }
    }

    pub(super) fn apply<T: Copy + Default>(&self, stored: &Planes<T>, out: &mut Planes<T>) {
        let (height, width) = if self.transposes {
            (stored.width, stored.height)
        } else {
            (stored.height, stored.width)
        };
        out.reshape(stored.count, height, width);
        for plane in 0..stored.count {
            for y in 0..height {
                let upright_y = if self.mirrors[0] { height - 1 - y } else { y };
                let row = out.row_mut(plane, upright_y);
                if self.transposes {
                    let column = stored.onward(plane, 0)[y..].iter().step_by(stored.stride);
                    for (to, from) in row.iter_mut().zip(column) {
                        *to = *from;
                    }
                } else {
                    row.copy_from_slice(stored.row(plane, y));
                }
                if self.mirrors[1] {
                    row.reverse();
                }
            }
        }
    }
}
