//! Images. They are too large to copy once more, so each is written straight into its place in the batch.

use std::sync::{Mutex, MutexGuard, PoisonError};

use shardpack_augment::{Dtype, Pixels, Rendered, Shape, f16};
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::batch::{ImageData, Spares};

/// Dropped batches' memory, for one view.
#[derive(Default)]
pub(crate) struct SpareImages {
    bytes: Spares<u8>,
    halves: Spares<f16>,
    floats: Spares<f32>,
}

/// One view's images for a batch, once any has shown their shape.
pub(crate) type Stacked = Option<(Shape, ImageData)>;

/// Lets threads write one view's images. The first to finish decides the shape, and makes room for all.
pub(crate) struct ImageStack<'a> {
    samples: usize,
    channels_first: bool,
    spares: &'a SpareImages,
    room: Mutex<Room<'a>>,
}

struct Room<'a> {
    /// Until the first image.
    unmade: Option<&'a mut Stacked>,
    shape: Option<Shape>,
    /// A slot is taken out while it is written.
    slots: Vec<Option<Pixels<'a>>>,
}

impl<'a> ImageStack<'a> {
    pub(crate) fn new(
        out: &'a mut Stacked,
        samples: usize,
        channels_first: bool,
        spares: &'a SpareImages,
    ) -> Self {
        let room = Mutex::new(Room {
            unmade: Some(out),
            shape: None,
            slots: Vec::new(),
        });
        Self {
            samples,
            channels_first,
            spares,
            room,
        }
    }

    /// Writes a sample's image, unless it has another shape than the first. Returns its shape.
    pub(crate) fn write(&self, slot: usize, image: &Rendered) -> Result<Shape> {
        let shape = image.shape();
        if let Some(mut pixels) = self.take_slot(slot, shape)? {
            let written = image.write(&mut pixels, self.channels_first);
            self.room().slots[slot] = Some(pixels);
            written.map_err(Error::usage)?;
        }
        Ok(shape)
    }

    fn take_slot(&self, slot: usize, shape: Shape) -> Result<Option<Pixels<'a>>> {
        let mut room = self.room();
        if room.shape.is_none() {
            let data = self
                .spares
                .take(shape.dtype, shape.values().saturating_mul(self.samples))?;
            let out = room.unmade.take().expect("there is no shape yet");
            let (_, data) = out.insert((shape, data));
            room.slots = data
                .pixels()
                .split(shape.values())
                .into_iter()
                .map(Some)
                .collect();
            room.shape = Some(shape);
        }
        Ok(if room.shape == Some(shape) {
            room.slots[slot].take()
        } else {
            None
        })
    }

    fn room(&self) -> MutexGuard<'_, Room<'a>> {
        self.room.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl SpareImages {
    fn take(&self, dtype: Dtype, length: usize) -> Result<ImageData> {
        Ok(match dtype {
            Dtype::U8 => ImageData::U8(self.bytes.take(length)?),
            Dtype::F16 => ImageData::F16(self.halves.take(length)?),
            _ => ImageData::F32(self.floats.take(length)?),
        })
    }
}

/// The error for a sample that does not fit the rest of its batch. `None` stands for a result that is no image.
pub(crate) fn mismatch(found: Option<Shape>, first: Option<Shape>) -> Error {
    match found.zip(first) {
        Some((
            Shape {
                size: [height, width],
                ..
            },
            Shape { size, .. },
        )) if [height, width] != size => {
            let cause = format!(
                "it comes out {height} high and {width} wide, but the first of its batch {} and {}",
                size[0], size[1]
            );
            Error::usage(cause).remedy(
                "add a transform that gives one size, such as Resize((224, 224)), CenterCrop(224) or \
                 RandomResizedCrop(224)",
            )
        }
        _ => {
            let [found, first] =
                [found, first].map(|it| it.map_or("as no plain image".into(), |it| it.to_string()));
            Error::usage(format!("it comes out {found}, but the first of its batch {first}")).remedy(
                "end the transform with steps that every sample gets, such as Grayscale(3) or ToTensor()",
            )
        }
    }
}
