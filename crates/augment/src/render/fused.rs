//! Works a run of crops and resizes backwards to the pixels that it needs, and then carries it out on those.

use std::mem::swap;
use std::ops::Range;

use shardpack_codec::memory::reserve;
use shardpack_codec::resize::{Weights, allowed_reduction};
use shardpack_codec::{Area, Planes, Source};

use super::level::Level;
use crate::plan::{Op, Planned, Resize, Window};
use crate::timing::Stopwatch;
use crate::{Error, PaddingMode};

/// What it takes to get from an area of the input to the whole result of some crops and resizes.
pub(crate) struct Route {
    /// `None` if the result is all padding.
    pub area: Option<Area>,
    /// Each with its step, the last first.
    stages: Vec<(usize, Stage)>,
}

enum Stage {
    Resize([Weights; 2]),
    Pad(Pad),
}

struct Pad {
    /// The height and width of the result.
    size: [usize; 2],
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

/// The run of crops and resizes that `ops` start with, and the rest.
pub(crate) fn split_route(ops: &[Planned]) -> (&[Planned], &[Planned]) {
    ops.split_at(
        ops.iter()
            .take_while(|planned| planned.op.is_crop_or_resize())
            .count(),
    )
}

/// How many times smaller the source of a run may be decoded.
pub(crate) fn reduction(run: &[Planned]) -> u32 {
    first_resize(run).map_or(1, |(at, resize, _)| {
        allowed_reduction(run[at].input.size, resize.to, resize.interpolation)
    })
}

/// The run's first resize if only crops come before it, with its place and the corner that they leave.
fn first_resize(run: &[Planned]) -> Option<(usize, &Resize, [u32; 2])> {
    let mut corner = [0; 2];
    for (at, planned) in run.iter().enumerate() {
        match &planned.op {
            Op::Resize(resize) => return Some((at, resize, corner)),
            Op::Window(window) if window.is_within(planned.input.size) => {
                corner = [0, 1].map(|axis| corner[axis] + window.start[axis] as u32);
            }
            _ => break,
        }
    }
    None
}

impl Route {
    /// `input` is the size before the run. If that is a file's, `source` may have it reduced as [`reduction`] allows.
    pub fn new(run: &[Planned], input: [u32; 2], source: Option<&Source>) -> Result<Self, Error> {
        let size = match run.last().map(|planned| &planned.op) {
            Some(Op::Window(Window { size, .. }) | Op::Resize(Resize { to: size, .. })) => *size,
            _ => input,
        };
        let reduced = source
            .filter(|source| source.reduction() > 1)
            .zip(first_resize(run));
        let mut area = size.map(|length| 0..length as usize);
        let mut stages = Vec::new();
        for (
            at,
            Planned {
                op, input, step, ..
            },
        ) in run.iter().enumerate().rev()
        {
            within_limit(area[0].len(), area[1].len())?;
            match op {
                Op::Window(window) => {
                    let _room = reserve((area[0].len() + area[1].len()) * size_of::<usize>())?;
                    let (before, pad) = undo_window(window, &area, input.size, input.channels);
                    stages.extend(pad.map(|pad| (*step, Stage::Pad(pad))));
                    let Some(before) = before else {
                        return Ok(Self { area: None, stages });
                    };
                    area = before;
                }
                Op::Resize(Resize {
                    to,
                    interpolation,
                    mirrored,
                }) => {
                    let bytes = |axis: usize| {
                        Weights::bytes_for(input.size[axis], to[axis], area[axis].len())
                    };
                    let _room = reserve(bytes(0) + bytes(1))?;
                    let reduced = reduced.filter(|(_, (first, ..))| *first == at);
                    let weights = [0, 1].map(|axis| {
                        let (from, wanted) = (input.size[axis], area[axis].clone());
                        let Some((source, (_, _, corner))) = reduced else {
                            return Weights::new(
                                from,
                                to[axis],
                                wanted,
                                *interpolation,
                                mirrored[axis],
                            );
                        };
                        let stretch =
                            source.reduced_stretch(axis, corner[axis]..corner[axis] + from);
                        Weights::of_stretch(stretch, to[axis] as usize, wanted, *interpolation)
                    });
                    // The image between the two passes has the old height and the new width.
                    within_limit(weights[0].source.len(), area[1].len())?;
                    area = weights.each_ref().map(|weights| weights.source.clone());
                    stages.push((*step, Stage::Resize(weights)));
                    if reduced.is_some() {
                        break;
                    }
                }
                _ => unreachable!("a run holds only crops and resizes"),
            }
        }
        Ok(Self {
            area: Some(area),
            stages,
        })
    }

    /// The most memory that [`Self::follow`] takes besides its input.
    fn bytes_to_follow<T: Level>(&self) -> usize {
        let largest_image = |(_, stage): &(usize, Stage)| match stage {
            Stage::Resize([rows, columns]) => [
                rows.source.len().max(rows.starts.len()),
                columns.starts.len(),
            ],
            Stage::Pad(pad) => pad.size,
        };
        2 * self
            .stages
            .iter()
            .map(largest_image)
            .map(Planes::<T>::bytes_for)
            .max()
            .unwrap_or(0)
    }

    /// `image` must hold [`Self::area`].
    pub(super) fn follow<T: Level>(
        &self,
        image: &mut Planes<T>,
        spare: &mut Planes<T>,
        watch: &mut Stopwatch,
    ) -> Result<(), Error> {
        let _room = reserve(self.bytes_to_follow::<T>())?;
        if self.area.is_none() {
            image.reshape(1, 0, 0);
        }
        for (step, stage) in self.stages.iter().rev() {
            match stage {
                Stage::Resize(weights) => T::resize(image, weights, spare),
                Stage::Pad(pad) => {
                    pad.apply(image, spare);
                    swap(image, spare);
                }
            }
            watch.lap(*step);
        }
        Ok(())
    }
}

fn within_limit(height: usize, width: usize) -> Result<(), Error> {
    Ok(shardpack_codec::Error::unless_within_limit(
        width as u64,
        height as u64,
    )?)
}

/// The area of a window's input that `area` of its result needs, if any, and the padding that it then takes.
fn undo_window(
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
    let moved = |axis: usize, at: usize| (at as i64 + window.start[axis]) as usize;
    let shown =
        || [0, 1].map(|axis| moved(axis, inside[axis].start)..moved(axis, inside[axis].end));
    if inside == *area {
        return (Some(shown()), None);
    }
    let (before, border) = if window.padding.mode == PaddingMode::Constant {
        (
            inside.iter().all(|range| !range.is_empty()).then(shown),
            Border::Fill(window.padding.fill),
        )
    } else {
        let source = |axis: usize, at: usize| window.source(axis, at, input[axis]).unwrap_or(0);
        let mut sources =
            [0, 1].map(|axis| Vec::from_iter(area[axis].clone().map(|at| source(axis, at))));
        (
            Some(sources.each_mut().map(|sources| count_from_least(sources))),
            Border::Repeat(sources),
        )
    };
    let size = area.each_ref().map(Range::len);
    let inside = [0, 1]
        .map(|axis| inside[axis].start - area[axis].start..inside[axis].end - area[axis].start);
    (
        before,
        Some(Pad {
            size,
            inside,
            border,
            channels,
        }),
    )
}

/// Makes the least of the numbers 0, and returns the range that they covered.
fn count_from_least(numbers: &mut [usize]) -> Range<usize> {
    let least = numbers.iter().copied().min().unwrap_or(0);
    let greatest = numbers.iter().copied().max().unwrap_or(0);
    numbers.iter_mut().for_each(|number| *number -= least);
    least..greatest + 1
}

impl Pad {
    fn apply<T: Level>(&self, image: &Planes<T>, out: &mut Planes<T>) {
        match &self.border {
            Border::Fill(fill) => self.fill(image, *fill, out),
            Border::Repeat(sources) => self.repeat(image, sources, out),
        }
    }

    fn fill<T: Level>(&self, image: &Planes<T>, fill: [f32; 3], out: &mut Planes<T>) {
        let [rows, columns] = &self.inside;
        let is_grey = fill.iter().all(|&value| value == fill[0]);
        out.reshape(
            if is_grey { image.count } else { self.channels },
            self.size[0],
            self.size[1],
        );
        for (plane, &fill) in fill.iter().enumerate().take(out.count) {
            out.plane_mut(plane).fill(T::cast(fill));
            for y in 0..image.height {
                let row = image.row(plane.min(image.count - 1), y);
                out.row_mut(plane, rows.start + y)[columns.clone()].copy_from_slice(row);
            }
        }
    }

    fn repeat<T: Level>(
        &self,
        image: &Planes<T>,
        [rows, columns]: &[Vec<usize>; 2],
        out: &mut Planes<T>,
    ) {
        let inside = &self.inside[1];
        out.reshape(image.count, rows.len(), columns.len());
        for plane in 0..out.count {
            for (y, &source) in rows.iter().enumerate() {
                let (from, to) = (image.row(plane, source), out.row_mut(plane, y));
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
