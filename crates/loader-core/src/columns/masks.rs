//! Fields such as masks, moved with their images and stacked for a batch.

use shardpack_augment::View;
use shardpack_codec::{ValueData, Values};
use shardpack_reader_core::{Sample, SampleExt};
use shardpack_runtime::{Error, ErrorExt, Result, Workers};

use super::images::pad;
use crate::batch::{MaskData, Masks};
use crate::buffer::reserve_for_batch;

/// Fails if there is no memory for the masks of so many samples with such views.
pub(crate) fn check_memory<T>(views: &[View<T>], samples: usize) -> Result<()> {
    let masks = views.iter().flat_map(|view| &view.masks);
    let bytes_per_sample: usize = masks.map(Values::bytes).sum();
    reserve_for_batch(bytes_per_sample.saturating_mul(samples)).map(drop)
}

/// The size that masks are padded to, and what they then show.
#[derive(Clone, Copy)]
pub(crate) struct Padding {
    pub(crate) size: [u32; 2],
    pub(crate) fill: u16,
}

/// Fails unless a mask can be stacked on the first of its batch.
fn check_shape(name: &str, mask: &Values, first: &Values, is_padded: bool) -> Result<()> {
    // Masks that are stored in another mode than the rest have been dealt with, so a step did this.
    if mask.channels != first.channels {
        let cause = format!(
            "its field {name} comes out with {} channels, but that of the first of its batch {}",
            mask.channels, first.channels
        );
        return Err(Error::usage(cause).remedy("make the steps give all masks the same channels"));
    }
    // Masks have the size of their image, unless a step has made something else of that.
    if !is_padded && (mask.height != first.height || mask.width != first.width) {
        let cause =
            format!("its field {name} comes out at another size than the first of its batch");
        return Err(Error::usage(cause).remedy("add a transform that gives one size"));
    }
    Ok(())
}

/// Stacks one field of each sample.
pub(crate) fn stack(
    name: &str,
    masks: &[Values],
    samples: &[Sample],
    padding: Option<Padding>,
    workers: &Workers,
) -> Result<Masks> {
    let first = &masks[0];
    for (mask, sample) in masks.iter().zip(samples) {
        let checked = check_shape(name, mask, first, padding.is_some());
        checked.map_err(|error| sample.add_context(error))?;
    }
    let Padding { size, fill } = padding.unwrap_or(Padding {
        size: [first.height, first.width],
        fill: 0,
    });
    let [height, width] = size.map(|length| length as usize);
    let shape = [masks.len(), height, width, first.channels];
    let length: usize = shape.iter().product();
    let is_wide = |mask: &Values| matches!(mask.data, ValueData::U16(_));
    let narrow_fill = u8::try_from(fill)
        .ok()
        .filter(|_| !masks.iter().any(is_wide));
    let _reservation = reserve_for_batch(if narrow_fill.is_some() {
        length
    } else {
        2 * length
    })?;
    let padded = [height, width * first.channels];
    let sizes = |mask: &Values| {
        [
            [mask.height as usize, mask.width as usize * mask.channels],
            padded,
        ]
    };
    let data = match narrow_fill {
        Some(fill) => MaskData::U8(stacked(masks, length, workers, |mask, to| {
            match &mask.data {
                ValueData::U8(from) => pad(from, to, sizes(mask), fill),
                ValueData::U16(_) => unreachable!("one wide mask makes the stack wide"),
            }
        })?),
        None => MaskData::U16(stacked(masks, length, workers, |mask, to| {
            match &mask.data {
                ValueData::U8(from) => pad(from, to, sizes(mask), fill),
                ValueData::U16(from) => pad(from, to, sizes(mask), fill),
            }
        })?),
    };
    Ok(Masks {
        name: name.into(),
        shape,
        data,
    })
}

/// So many values, of which `write` fills an equal share for each mask.
fn stacked<T: Clone + Default + Send>(
    masks: &[Values],
    length: usize,
    workers: &Workers,
    write: impl Fn(&Values, &mut [T]) + Sync,
) -> Result<Vec<T>> {
    let mut values = vec![T::default(); length];
    let shares = values.chunks_mut(length / masks.len());
    workers.for_each(masks.iter().zip(shares).collect(), |(mask, to)| {
        write(mask, to)
    })?;
    Ok(values)
}
