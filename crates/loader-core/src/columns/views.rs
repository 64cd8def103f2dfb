//! Turns each sample's cells of one view into that view's columns.

use shardpack_augment::{Applied, Opaque, Outcome, Shape, View};
use shardpack_codec::Values;
use shardpack_objects::Objects;
use shardpack_reader_core::{Sample, SampleExt};
use shardpack_runtime::{Error, ErrorExt, Result, Workers};

use super::images::{Image, ImagePools, Stacked, mismatch};
use super::masks::{self, Padding};
use crate::batch::{Images, Masks};
use crate::extras::Stacking;

/// The columns of one view.
#[derive(Debug)]
pub struct DraftView {
    /// Its images.
    pub images: DraftImages,
    /// Each one's height and width before any padding, or none if a step has made no images.
    pub sizes: Vec<[u32; 2]>,
    /// Their masks, unless the images are a list.
    pub masks: Vec<Masks>,
    /// Their masks if the images are a list: each field's name, and each sample's values.
    pub mask_lists: Vec<(String, Vec<Values>)>,
    /// Each one's objects, if those were asked for.
    pub objects: Vec<Objects>,
}

/// What the samples of a view have become.
#[derive(Debug)]
pub enum DraftImages {
    /// Images of one shape.
    Stacked(Images),
    /// Each by itself, and what the native steps did to it.
    List(Vec<Outcome<Image>>, Vec<Applied>),
    /// For each, what the host's last step has made of it, and what the native ones did before.
    Other(Vec<Opaque>, Vec<Applied>),
}

/// Stacks one view of one batch.
pub(crate) struct ViewStacker<'a> {
    pub(crate) stacking: Stacking,
    pub(crate) workers: &'a Workers,
    pub(crate) channels_first: bool,
    pub(crate) pools: &'a ImagePools,
    pub(crate) mask_names: &'a [String],
    pub(crate) mask_fill: u16,
    pub(crate) samples: &'a [Sample],
}

impl ViewStacker<'_> {
    /// `stacked` has the images that were written straight into the batch.
    pub(crate) fn stack(
        &self,
        cells: Vec<View<Outcome<Result<Image>>>>,
        stacked: Stacked,
    ) -> Result<DraftView> {
        let mut images = Vec::with_capacity(cells.len());
        let mut applied = Vec::with_capacity(cells.len());
        let mut objects = Vec::new();
        let names = self.mask_names.iter().cloned();
        let mut mask_lists: Vec<_> = names.map(|name| (name, Vec::new())).collect();
        for cell in cells {
            images.push(match cell.image {
                Outcome::Image(written) => Outcome::Image(written?),
                Outcome::Other(other) => Outcome::Other(other),
            });
            applied.push(cell.applied);
            objects.extend(cell.objects);
            for ((_, list), mask) in mask_lists.iter_mut().zip(cell.masks) {
                list.push(mask);
            }
        }
        let shapes: Vec<Option<Shape>> = images.iter().map(shape_of).collect();
        let sizes: Option<Vec<_>> = shapes.iter().map(|shape| Some((*shape)?.size)).collect();
        let sizes = sizes.unwrap_or_default();
        if self.stacking == Stacking::List {
            let images = DraftImages::List(images, applied);
            return Ok(DraftView {
                images,
                sizes,
                masks: Vec::new(),
                mask_lists,
                objects,
            });
        }

        let padded_size = self.padded_size(&sizes)?;
        let shape = self.common_shape(&shapes, padded_size)?;
        let images = self.stack_images(images, applied, shape, stacked)?;
        let padding = padded_size.map(|size| Padding {
            size,
            fill: self.mask_fill,
        });
        let mut masks = Vec::with_capacity(mask_lists.len());
        for (name, list) in mask_lists.drain(..) {
            masks.push(masks::stack(
                &name,
                &list,
                self.samples,
                padding,
                self.workers,
            )?);
        }
        Ok(DraftView {
            images,
            sizes,
            masks,
            mask_lists,
            objects,
        })
    }

    /// The height and width of the batch, if it is padded.
    fn padded_size(&self, sizes: &[[u32; 2]]) -> Result<Option<[u32; 2]>> {
        let Stacking::PadTo(multiple) = self.stacking else {
            return Ok(None);
        };
        if sizes.is_empty() {
            let error = Error::usage("pad_to pads images, but the transform gives something else");
            return Err(error.remedy("pad in that step, or pass stack=False"));
        }
        Ok(Some([0, 1].map(|axis| {
            let longest = sizes.iter().map(|size| size[axis]).max().unwrap_or(1);
            longest.next_multiple_of(multiple)
        })))
    }

    /// The shape of each image in the batch. Fails for the first sample that has another.
    fn common_shape(
        &self,
        shapes: &[Option<Shape>],
        padded_size: Option<[u32; 2]>,
    ) -> Result<Option<Shape>> {
        let padded = |shape: Option<Shape>| {
            let mut shape = shape?;
            shape.size = padded_size.unwrap_or(shape.size);
            Some(shape)
        };
        let first = padded(shapes[0]);
        for (&shape, sample) in shapes.iter().zip(self.samples) {
            if padded(shape) != first {
                return Err(sample.add_context(mismatch(padded(shape), first)));
            }
        }
        Ok(first)
    }

    fn stack_images(
        &self,
        cells: Vec<Outcome<Image>>,
        applied: Vec<Applied>,
        shape: Option<Shape>,
        stacked: Stacked,
    ) -> Result<DraftImages> {
        let mut images = Vec::with_capacity(cells.len());
        let mut others = Vec::new();
        for cell in cells {
            match cell {
                Outcome::Image(image) => images.push(image),
                Outcome::Other(other) => others.push(other),
            }
        }
        let Some(shape) = shape else {
            return Ok(DraftImages::Other(others, applied));
        };
        let data = match stacked {
            None => self
                .pools
                .pad(&images, shape, self.channels_first, self.workers)?,
            Some((allocated, data)) if allocated == shape => data,
            // The shape was set by a sample that failed in a later view, and was then replaced.
            Some((allocated, _)) => {
                return Err(self.samples[0].add_context(mismatch(Some(shape), Some(allocated))));
            }
        };
        let [first, second, third] = shape.dimensions(self.channels_first);
        let shape = [self.samples.len(), first, second, third];
        Ok(DraftImages::Stacked(Images {
            shape,
            data,
            applied,
        }))
    }
}

fn shape_of(cell: &Outcome<Image>) -> Option<Shape> {
    match cell {
        Outcome::Image(image) => Some(image.shape),
        Outcome::Other(_) => None,
    }
}
