//! Fields such as masks, moved with their images and stacked for a batch.

use shardpack_augment::View;
use shardpack_codec::{ValueData, Values};
use shardpack_reader_core::{Sample, SampleExt};
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::batch::reserve_for_batch;

/// One field of each sample of a batch, with its stored values: palette indices stay indices.
#[derive(Debug)]
#[non_exhaustive]
pub struct Masks {
    /// As it was given in [`crate::Options::masks`].
    pub name: String,
    /// Batch, height, width and channels.
    pub shape: [usize; 4],
    /// Of 16 bits if any of them is.
    pub data: MaskData,
}

/// The values of a batch's masks, with the last dimension's next to each other.
#[derive(Debug)]
#[non_exhaustive]
pub enum MaskData {
    /// Colours, greys, palette indices, or 0 and 1.
    U8(Vec<u8>),
    /// Greys of more than 8 bits.
    U16(Vec<u16>),
}

/// Fails if there is no memory for the masks of so many samples with such views.
pub(crate) fn check_room<T>(views: &[View<T>], samples: usize) -> Result<()> {
    let bytes: usize = views
        .iter()
        .flat_map(|view| &view.masks)
        .map(Values::bytes)
        .sum();
    reserve_for_batch(bytes.saturating_mul(samples)).map(drop)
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

fn stack_field(name: &str, masks: &[&Values], samples: &[Sample]) -> Result<Masks> {
    let Values {
        height,
        width,
        channels,
        ..
    } = *masks[0];
    for (mask, sample) in masks.iter().zip(samples) {
        // Masks that are stored in another mode than the rest have been dealt with, so a step has done this.
        if mask.channels != channels {
            let found = mask.channels;
            let cause = format!(
                "its field {name} comes out with {found} channels, but that of the first of its batch {channels}"
            );
            return Err(sample.blame(
                Error::usage(cause).remedy("make the steps give all masks the same channels"),
            ));
        }
        // Masks have the size of their image, unless a step has made something else of that.
        if [mask.height, mask.width] != [height, width] {
            let error = Error::usage(format!(
                "its field {name} comes out at another size than the first of its batch"
            ));
            return Err(sample.blame(error.remedy("add a transform that gives one size")));
        }
    }
    let shape = [masks.len(), height as usize, width as usize, channels];
    let is_wide = masks
        .iter()
        .any(|mask| matches!(mask.data, ValueData::U16(_)));
    let length: usize = shape.iter().product();
    let _room = reserve_for_batch(if is_wide { 2 * length } else { length })?;
    let mut data = match is_wide {
        true => MaskData::U16(Vec::with_capacity(length)),
        false => MaskData::U8(Vec::with_capacity(length)),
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
