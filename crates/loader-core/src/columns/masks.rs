//! Fields such as masks, moved with their images and stacked for a batch.

use shardpack_augment::View;
use shardpack_codec::{ValueData, Values};
use shardpack_reader_core::{Sample, SampleExt};
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::batch::{MaskData, Masks};
use crate::buffer::reserve_for_batch;

/// Fails if there is no memory for the masks of so many samples with such views.
pub(crate) fn check_memory<T>(views: &[View<T>], samples: usize) -> Result<()> {
    let masks = views.iter().flat_map(|view| &view.masks);
    let bytes_per_sample: usize = masks.map(Values::bytes).sum();
    reserve_for_batch(bytes_per_sample.saturating_mul(samples)).map(drop)
}

/// `masks` holds each sample's, in the order of the names.
pub(crate) fn stack(
    names: &[String],
    masks: &[Vec<Values>],
    samples: &[Sample],
) -> Result<Vec<Masks>> {
    let mut columns = Vec::with_capacity(names.len());
    for (at, name) in names.iter().enumerate() {
        let cells: Vec<&Values> = masks.iter().map(|of_sample| &of_sample[at]).collect();
        columns.push(stack_field(name, &cells, samples)?);
    }
    Ok(columns)
}

/// Fails unless a mask can be stacked on the first of its batch.
fn check_shape(name: &str, mask: &Values, first: &Values) -> Result<()> {
    // Masks that are stored in another mode than the rest have been dealt with, so a step did this.
    if mask.channels != first.channels {
        let cause = format!(
            "its field {name} comes out with {} channels, but that of the first of its batch {}",
            mask.channels, first.channels
        );
        return Err(Error::usage(cause).remedy("make the steps give all masks the same channels"));
    }
    // Masks have the size of their image, unless a step has made something else of that.
    if mask.height != first.height || mask.width != first.width {
        let cause =
            format!("its field {name} comes out at another size than the first of its batch");
        return Err(Error::usage(cause).remedy("add a transform that gives one size"));
    }
    Ok(())
}

fn stack_field(name: &str, masks: &[&Values], samples: &[Sample]) -> Result<Masks> {
    let first = masks[0];
    for (mask, sample) in masks.iter().zip(samples) {
        check_shape(name, mask, first).map_err(|error| sample.add_context(error))?;
    }
    let shape = [
        masks.len(),
        first.height as usize,
        first.width as usize,
        first.channels,
    ];
    let length: usize = shape.iter().product();
    let is_wide = masks
        .iter()
        .any(|mask| matches!(mask.data, ValueData::U16(_)));
    let bytes = if is_wide { 2 * length } else { length };
    let _reservation = reserve_for_batch(bytes)?;
    let mut data = if is_wide {
        MaskData::U16(Vec::with_capacity(length))
    } else {
        MaskData::U8(Vec::with_capacity(length))
    };
    for mask in masks {
        match (&mut data, &mask.data) {
            (MaskData::U8(stacked), ValueData::U8(values)) => stacked.extend_from_slice(values),
            (MaskData::U16(stacked), ValueData::U8(values)) => {
                stacked.extend(values.iter().copied().map(u16::from))
            }
            (MaskData::U16(stacked), ValueData::U16(values)) => stacked.extend_from_slice(values),
            (MaskData::U8(_), ValueData::U16(_)) => {
                unreachable!("one wide mask makes the stack wide")
            }
        }
    }
    Ok(Masks {
        name: name.into(),
        shape,
        data,
    })
}
