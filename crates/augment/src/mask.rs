//! Carries out a plan on a mask. Nothing is blended, so a run of crops, resizes and flips comes
//! down to a choice of rows and of columns.

use std::borrow::Cow;
use std::mem::take;

use shardpack_codec::memory::{Reservation, reserve};
use shardpack_codec::resize::{nearest, nearest_16_bit};
use shardpack_codec::simd::vectorized;
use shardpack_codec::{Info, Interpolation, Orientation, ValueData, Values, decode_values, probe};

use crate::Error;
use crate::plan::{Op, Plan, Planned, Resize, Warp, Window};
use crate::render::Locator;

/// For each row or column of a result, the one of the input that it shows, or `None` for the fill.
type Picks = Vec<Option<usize>>;

/// As [`decode_values`] of a mask, turned as its image is to be upright.
///
/// # Errors
///
/// Fails if either does not decode, or if the mask has another size than the image.
pub fn decode_upright_values(mask: &[u8], image: &[u8]) -> Result<Values, Error> {
    decode(mask, 0, &probe(image)?, true)
}

/// A mask lies on its image's stored pixels and is turned with it, whatever its own orientation.
/// One that fits only the upright image is taken to be upright already. `index` is its place among
/// the sample's masks.
pub(crate) fn decode(mask: &[u8], index: usize, image: &Info, exif: bool) -> Result<Values, Error> {
    let refuse = |reason: String| Error::Mask { index, reason };
    let failed = |error| match error {
        shardpack_codec::Error::OutOfMemory { .. } => Error::Image(error),
        _ => refuse(error.to_string()),
    };
    let Info { height, width, .. } = probe(mask).map_err(failed)?;
    let orientation = Orientation::new(image.orientation);
    let is_as_stored = [height, width] == [image.height, image.width];
    let is_upright = [height, width] == orientation.size([image.height, image.width]);
    if !is_as_stored && !is_upright {
        return Err(refuse(format!(
            "the mask is {width}x{height}, but its image is {}x{}",
            image.width, image.height
        )));
    }
    if !is_as_stored && !exif {
        return Err(refuse(format!(
            "the mask is {width}x{height}, which fits its image only once that is turned by its EXIF orientation: \
             pass exif=True"
        )));
    }
    let values = decode_values(mask).map_err(failed)?;
    if !(is_as_stored && exif) || image.orientation == 1 {
        return Ok(values);
    }

    let size = orientation.size([height, width]);
    let _reservation = reserve_result(&values, size)?;
    let picks = mirror(size.map(identity_picks), orientation.mirrors);
    Ok(pick(&values, &picks, orientation.transposes, 0))
}

/// What a plan does to a mask.
pub(crate) enum Move<'a> {
    Pick(Picking<'a>),
    Warp(&'a Warp, &'a Planned),
}

/// A run of crops and resizes, and the flips that follow it.
pub(crate) struct Picking<'a> {
    run: Vec<&'a Planned>,
    /// That of the result.
    pub size: [u32; 2],
    pub mirrored: [bool; 2],
}

/// The last is always a [`Move::Pick`].
pub(crate) fn moves(plan: &Plan) -> Vec<Move<'_>> {
    let picking = |run, size, mirrored| {
        Move::Pick(Picking {
            run,
            size,
            mirrored,
        })
    };
    let mut moves = Vec::new();
    let mut run = Vec::new();
    for planned in &plan.ops {
        let size = planned.input.size;
        match &planned.op {
            Op::Window(_) | Op::Resize(_) => run.push(planned),
            Op::Flip(axes) => moves.push(picking(take(&mut run), size, *axes)),
            Op::Warp(warp) => {
                if !run.is_empty() {
                    moves.push(picking(take(&mut run), size, [false; 2]));
                }
                moves.push(Move::Warp(warp, planned));
            }
            _ => {}
        }
    }
    moves.push(picking(run, plan.shape.size, plan.mirrored));
    moves
}

/// Gives a mask each of the plan's operations that moves pixels. What they bring in from outside is
/// `fill`.
pub(crate) fn apply_plan(mask: &Values, plan: &Plan, fill: u16) -> Result<Values, Error> {
    let mut mask = Cow::Borrowed(mask);
    for next in moves(plan) {
        mask = Cow::Owned(match next {
            Move::Pick(picking) => picking.apply(&mask, fill)?,
            Move::Warp(warp, planned) => {
                let _reservation = reserve_result(&mask, warp.size)?;
                warp_mask(&mask, warp, planned.on_tensor, fill)
            }
        });
    }
    Ok(mask.into_owned())
}

impl Picking<'_> {
    pub fn input_size(&self) -> [u32; 2] {
        self.run.first().map_or(self.size, |first| first.input.size)
    }

    /// Those of the crops and resizes alone.
    pub fn unmirrored_picks(&self, axis: usize, is_16_bit: bool) -> Picks {
        let mut picks = identity_picks(self.size[axis]);
        for planned in self.run.iter().rev() {
            let from = planned.input.size[axis];
            match &planned.op {
                Op::Window(window) => undo_window(&mut picks, window, axis, from),
                Op::Resize(resize) => undo_resize(&mut picks, resize, axis, from, is_16_bit),
                _ => unreachable!("a run holds only crops and resizes"),
            }
        }
        picks
    }

    fn apply(&self, mask: &Values, fill: u16) -> Result<Values, Error> {
        shardpack_codec::Error::unless_within_limit(self.size[1].into(), self.size[0].into())?;
        let _reservation = reserve_result(mask, self.size)?;
        let is_16_bit = matches!(mask.data, ValueData::U16(_));
        let picks = [0, 1].map(|axis| self.unmirrored_picks(axis, is_16_bit));
        Ok(pick(mask, &mirror(picks, self.mirrored), false, fill))
    }
}

/// Reserves a mask of this size in 16 bits, and the lists of the rows and columns that it is picked
/// from.
fn reserve_result(like: &Values, size: [u32; 2]) -> Result<Reservation, Error> {
    let [height, width] = size.map(|length| length as usize);
    let bytes = 2 * height * width * like.channels + 128 * (height + width);
    Ok(reserve(bytes)?)
}

fn identity_picks(length: u32) -> Picks {
    (0..length as usize).map(Some).collect()
}

fn mirror(mut picks: [Picks; 2], axes: [bool; 2]) -> [Picks; 2] {
    for (picks, is_reversed) in picks.iter_mut().zip(axes) {
        if is_reversed {
            picks.reverse();
        }
    }
    picks
}

fn undo_window(picks: &mut Picks, window: &Window, axis: usize, from: u32) {
    for pick in picks {
        *pick = pick.and_then(|at| window.source(axis, at, from));
    }
}

fn undo_resize(picks: &mut Picks, resize: &Resize, axis: usize, from: u32, is_16_bit: bool) {
    let from = from as usize;
    let to = resize.to[axis] as usize;
    let mirrored = resize.mirrored[axis];
    let shown = || picks.iter().flatten().copied();
    let Some((first, last)) = shown().min().zip(shown().max()) else {
        return;
    };
    let sources = if is_16_bit {
        (first..=last)
            .map(|at| nearest_16_bit(from, to, at, mirrored))
            .collect()
    } else {
        nearest(from, to, first..last + 1, mirrored)
    };
    for pick in picks.iter_mut().flatten() {
        *pick = sources[*pick - first];
    }
}

/// With `transposes`, the rows that are picked are the mask's columns.
fn pick(mask: &Values, [rows, columns]: &[Picks; 2], transposes: bool, fill: u16) -> Values {
    let mut down = mask.width as usize * mask.channels;
    let mut across = mask.channels;
    if transposes {
        std::mem::swap(&mut down, &mut across);
    }
    let mut offsets = Vec::new();
    for column in columns {
        push_offsets(&mut offsets, column.map(|x| x * across), mask.channels);
    }
    let mut out = blank(mask, [rows.len(), columns.len()], fill);
    for (y, row) in rows.iter().enumerate() {
        if let Some(row) = row {
            copy_row(mask, row * down, &offsets, &mut out, y);
        }
    }
    out
}

fn warp_mask(mask: &Values, warp: &Warp, on_tensor: bool, fill: u16) -> Values {
    let input = [mask.height, mask.width];
    let locator = Locator::new(warp, Interpolation::Nearest, input, on_tensor);
    let [height, width] = warp.size.map(|length| length as usize);
    let mut out = blank(mask, [height, width], fill);
    let mut offsets = Vec::new();
    for y in 0..height {
        offsets.clear();
        vectorized(
            #[inline(always)]
            || {
                for source in locator.nearest(y, 0..width) {
                    let first = source.map(|[y, x]| (y * mask.width as usize + x) * mask.channels);
                    push_offsets(&mut offsets, first, mask.channels);
                }
            },
        );
        copy_row(mask, 0, &offsets, &mut out, y);
    }
    out
}

/// Adds where each value of a pixel lies. The fill lies past the end of any mask.
#[inline(always)]
fn push_offsets(offsets: &mut Vec<usize>, first: Option<usize>, channels: usize) {
    for channel in 0..channels {
        offsets.push(first.map_or(usize::MAX, |first| first + channel));
    }
}

/// A mask of this size that is all fill. A fill past 255 makes its values 16 bits wide.
fn blank(like: &Values, [height, width]: [usize; 2], fill: u16) -> Values {
    let length = height * width * like.channels;
    let data = match (&like.data, u8::try_from(fill)) {
        (ValueData::U8(_), Ok(fill)) => ValueData::U8(vec![fill; length]),
        _ => ValueData::U16(vec![fill; length]),
    };
    Values {
        height: height as u32,
        width: width as u32,
        channels: like.channels,
        data,
    }
}

/// Sets row `y` of `out` to the mask's values at these offsets from `start`.
fn copy_row(mask: &Values, start: usize, offsets: &[usize], out: &mut Values, y: usize) {
    fn copy<A: Copy, B: From<A>>(from: &[A], offsets: &[usize], to: &mut [B]) {
        for (to, &offset) in to.iter_mut().zip(offsets) {
            if let Some(&value) = from.get(offset) {
                *to = value.into();
            }
        }
    }
    let row = y * offsets.len()..;
    match (&mask.data, &mut out.data) {
        (ValueData::U8(from), ValueData::U8(to)) => copy(&from[start..], offsets, &mut to[row]),
        (ValueData::U8(from), ValueData::U16(to)) => copy(&from[start..], offsets, &mut to[row]),
        (ValueData::U16(from), ValueData::U16(to)) => copy(&from[start..], offsets, &mut to[row]),
        (ValueData::U16(_), ValueData::U8(_)) => unreachable!("a wide mask stays wide"),
    }
}
