//! Works a crop backwards, and adds the padding where it reaches past its input.

use std::ops::Range;

use shardpack_codec::{Area, Planes};

use super::subpixel::Subpixel;
use crate::PaddingMode;
use crate::plan::Window;

pub(super) struct Pad {
    /// The height and width of the result.
    pub size: [usize; 2],
    /// The part of the result that is no padding.
    inside: Area,
    border: Border,
    channels: usize,
}

enum Border {
    Fill([f32; 3]),
    /// For each row and each column of the result, the one of the area before that it shows.
    Repeat([Vec<usize>; 2]),
}

/// The area of a window's input that `area` of its result needs, if any, and the padding that it
/// then takes.
pub(super) fn undo_window(
    window: &Window,
    area: &Area,
    input: [u32; 2],
    channels: usize,
) -> (Option<Area>, Option<Pad>) {
    let inside = [0, 1].map(|axis| {
        let Range { start, end } = area[axis];
        let shown = |at: i64| (at - window.start[axis]).clamp(start as i64, end as i64) as usize;
        shown(0)..shown(input[axis].into())
    });
    let inside_in_input = [0, 1].map(|axis| {
        let moved = |at: usize| (at as i64 + window.start[axis]) as usize;
        moved(inside[axis].start)..moved(inside[axis].end)
    });
    if inside == *area {
        return (Some(inside_in_input), None);
    }
    let (needed, border) = if window.padding.mode == PaddingMode::Constant {
        let shows_input = !inside.iter().any(Range::is_empty);
        let needed = shows_input.then_some(inside_in_input);
        (needed, Border::Fill(window.padding.fill))
    } else {
        let mut sources: [Vec<usize>; 2] = [0, 1].map(|axis| {
            let source = |at| window.source(axis, at, input[axis]).unwrap_or(0);
            area[axis].clone().map(source).collect()
        });
        let needed = sources.each_mut().map(|sources| subtract_min(sources));
        (Some(needed), Border::Repeat(sources))
    };
    let inside_in_area = [0, 1].map(|axis| {
        let origin = area[axis].start;
        inside[axis].start - origin..inside[axis].end - origin
    });
    let pad = Pad {
        size: area.each_ref().map(Range::len),
        inside: inside_in_area,
        border,
        channels,
    };
    (needed, Some(pad))
}

/// Makes the least of the numbers 0, and returns the range that they covered.
fn subtract_min(numbers: &mut [usize]) -> Range<usize> {
    let min = numbers.iter().copied().min().unwrap_or(0);
    let max = numbers.iter().copied().max().unwrap_or(0);
    numbers.iter_mut().for_each(|number| *number -= min);
    min..max + 1
}

impl Pad {
    pub fn apply<T: Subpixel>(&self, image: &Planes<T>, out: &mut Planes<T>) {
        match &self.border {
            Border::Fill(fill) => self.fill(image, *fill, out),
            Border::Repeat(sources) => self.repeat(image, sources, out),
        }
    }

    fn fill<T: Subpixel>(&self, image: &Planes<T>, fill: [f32; 3], out: &mut Planes<T>) {
        let [rows, columns] = &self.inside;
        let is_grey = fill.iter().all(|&value| value == fill[0]);
        let planes = if is_grey { image.count } else { self.channels };
        out.reshape(planes, self.size[0], self.size[1]);
        for (plane, &fill) in fill.iter().enumerate().take(out.count) {
            out.plane_mut(plane).fill(T::cast(fill));
            for y in 0..image.height {
                let row = image.row(plane.min(image.count - 1), y);
                out.row_mut(plane, rows.start + y)[columns.clone()].copy_from_slice(row);
            }
        }
    }

    fn repeat<T: Subpixel>(
        &self,
        image: &Planes<T>,
        [rows, columns]: &[Vec<usize>; 2],
        out: &mut Planes<T>,
    ) {
        let inside = &self.inside[1];
        out.reshape(image.count, rows.len(), columns.len());
        for plane in 0..out.count {
            for (y, &source) in rows.iter().enumerate() {
                let from = image.row(plane, source);
                let to = out.row_mut(plane, y);
                for x in (0..inside.start).chain(inside.end..columns.len()) {
                    to[x] = from[columns[x]];
                }
                if let Some(&first) = columns[inside.clone()].first() {
                    to[inside.clone()].copy_from_slice(&from[first..][..inside.len()]);
                }
            }
        }
    }
}
