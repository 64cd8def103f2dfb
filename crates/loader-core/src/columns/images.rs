//! Images. They are too large to copy once more, so each is written straight into the batch.

use std::sync::{Mutex, OnceLock};

use shardpack_augment::{Dtype, Pixels, Rendered, Shape, f16};
use shardpack_runtime::{Error, ErrorExt, Result, Workers, lock};

use crate::batch::ImageData;
use crate::buffer::BufferPool;

/// The memory of dropped images or batches, for one view.
pub(crate) struct ImagePools {
    bytes: BufferPool<u8>,
    halves: BufferPool<f16>,
    floats: BufferPool<f32>,
}

/// One sample's image, once it has been rendered.
#[derive(Debug)]
pub struct Image {
    /// Its size, channels and type.
    pub shape: Shape,
    /// Its values, unless they are in the batch's array already.
    pub data: Option<ImageData>,
}

/// One view's images for a batch, once any has shown their shape.
pub(crate) type Stacked = Option<(Shape, ImageData)>;

/// Lets threads write one view's images. The first to finish decides the shape, and allocates for
/// all.
pub(crate) struct ImageStack<'a> {
    samples: usize,
    channels_first: bool,
    pools: &'a ImagePools,
    /// Until the first image.
    out: Mutex<Option<&'a mut Stacked>>,
    slots: OnceLock<Slots<'a>>,
}

struct Slots<'a> {
    shape: Shape,
    /// Only one thread at a time has a sample, so none waits for these locks.
    pixels: Vec<Mutex<Pixels<'a>>>,
}

impl<'a> ImageStack<'a> {
    pub(crate) fn new(
        out: &'a mut Stacked,
        samples: usize,
        channels_first: bool,
        pools: &'a ImagePools,
    ) -> Self {
        Self {
            samples,
            channels_first,
            pools,
            out: Mutex::new(Some(out)),
            slots: OnceLock::new(),
        }
    }

    /// Writes a sample's image, unless it has another shape than the first.
    pub(crate) fn write(&self, slot: usize, image: &Rendered) -> Result<Image> {
        let shape = image.shape();
        let slots = self.slots(shape)?;
        if slots.shape == shape {
            let written = image.write(&mut lock(&slots.pixels[slot]), self.channels_first);
            written.map_err(Error::usage)?;
        }
        Ok(Image { shape, data: None })
    }

    /// They get this shape if they have none yet.
    fn slots(&self, shape: Shape) -> Result<&Slots<'a>> {
        if let Some(slots) = self.slots.get() {
            return Ok(slots);
        }
        let mut out = lock(&self.out);
        if let Some(slots) = self.slots.get() {
            return Ok(slots);
        }
        let length = shape.values().saturating_mul(self.samples);
        let data = self.pools.take(shape.dtype, length)?;
        let (_, data) = out
            .take()
            .expect("there are no slots yet")
            .insert((shape, data));
        let per_image = data.pixels().split(shape.values());
        let pixels = per_image.into_iter().map(Mutex::new).collect();
        Ok(self.slots.get_or_init(|| Slots { shape, pixels }))
    }
}

impl ImagePools {
    /// Keeps up to so many buffers.
    pub(crate) fn new(max_buffers: usize) -> Self {
        Self {
            bytes: BufferPool::new(max_buffers),
            halves: BufferPool::new(max_buffers),
            floats: BufferPool::new(max_buffers),
        }
    }

    /// Writes an image into memory of its own.
    pub(crate) fn write_apart(&self, image: &Rendered, channels_first: bool) -> Result<Image> {
        let shape = image.shape();
        let mut data = self.take(shape.dtype, shape.values())?;
        image
            .write(&mut data.pixels(), channels_first)
            .map_err(Error::usage)?;
        Ok(Image {
            shape,
            data: Some(data),
        })
    }

    /// Stacks images that lie apart, each at the top left of zeros that have this shape.
    pub(crate) fn pad(
        &self,
        images: &[Image],
        shape: Shape,
        channels_first: bool,
        workers: &Workers,
    ) -> Result<ImageData> {
        let length = shape.values().saturating_mul(images.len());
        let mut padded = self.take(shape.dtype, length)?;
        let slots = padded.pixels().split(shape.values());
        let pairs = images.iter().zip(slots).collect();
        workers.for_each(pairs, |(image, slot)| {
            let planes = |shape: Shape| match shape.dimensions(channels_first) {
                [_, height, width] if channels_first => [height, width],
                [height, width, channels] => [height, width * channels],
            };
            let sizes = [planes(image.shape), planes(shape)];
            match (&image.data, slot) {
                (Some(ImageData::U8(from)), Pixels::U8(to)) => pad(from, to, sizes, 0),
                (Some(ImageData::F16(from)), Pixels::F16(to)) => pad(from, to, sizes, f16::ZERO),
                (Some(ImageData::F32(from)), Pixels::F32(to)) => pad(from, to, sizes, 0.0),
                _ => unreachable!("the images lie apart, and have one type"),
            }
        })?;
        Ok(padded)
    }

    fn take(&self, dtype: Dtype, length: usize) -> Result<ImageData> {
        Ok(match dtype {
            Dtype::U8 => ImageData::U8(self.bytes.take(length)?),
            Dtype::F16 => ImageData::F16(self.halves.take(length)?),
            _ => ImageData::F32(self.floats.take(length)?),
        })
    }
}

/// Copies planes into larger ones, and fills the rest. `sizes` has the rows, and the values in a
/// row, of the former and of the latter.
pub(crate) fn pad<A: Copy, B: Copy + From<A>>(
    from: &[A],
    to: &mut [B],
    sizes: [[usize; 2]; 2],
    fill: B,
) {
    let [[rows, width], [padded_rows, padded_width]] = sizes;
    let planes = from.chunks_exact(rows * width);
    for (plane, padded) in planes.zip(to.chunks_exact_mut(padded_rows * padded_width)) {
        let (top, bottom) = padded.split_at_mut(rows * padded_width);
        for (row, padded) in plane
            .chunks_exact(width)
            .zip(top.chunks_exact_mut(padded_width))
        {
            let (left, right) = padded.split_at_mut(width);
            for (to, &value) in left.iter_mut().zip(row) {
                *to = value.into();
            }
            right.fill(fill);
        }
        bottom.fill(fill);
    }
}

/// The error for a sample that does not fit the rest of its batch. `None` stands for a result that
/// is no image.
pub(crate) fn mismatch(found: Option<Shape>, first: Option<Shape>) -> Error {
    if let (Some(found), Some(first)) = (found, first)
        && found.size != first.size
    {
        let [height, width] = found.size;
        let [first_height, first_width] = first.size;
        let cause = format!(
            "it comes out {height} high and {width} wide, \
             but the first of its batch {first_height} and {first_width}"
        );
        return Error::usage(cause).remedy(
            "add a transform that gives one size, such as Resize((224, 224)), CenterCrop(224) or \
             RandomResizedCrop(224), or pass pad_to= or stack=False",
        );
    }
    let describe = |shape: Option<Shape>| match shape {
        Some(shape) => shape.to_string(),
        None => "as no plain image".into(),
    };
    let cause = format!(
        "it comes out {}, but the first of its batch {}",
        describe(found),
        describe(first)
    );
    Error::usage(cause).remedy(
        "end the transform with steps that every sample gets, such as Grayscale(3) or ToTensor()",
    )
}
