//! A batch with all that is native done to it, and the host that finishes it.

use shardpack_augment::{HostError, NoHost, Opaque, Request, Response, Times};
use shardpack_codec::Notes;
use shardpack_objects::Objects;
use shardpack_reader_core::Sample;
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::batch::{Batch, ImageData, Labels, MaskData, View};
use crate::columns::fields::{FieldDecoder, FieldValue};
use crate::columns::views::{DraftImages, DraftView};

/// Runs the steps that are not native, and turns each draft into what a pass hands out. Both
/// happen on the loader's threads.
pub trait Host: shardpack_augment::Host + FieldDecoder + Send + 'static {
    /// What a pass hands out.
    type Batch: Send + 'static;

    /// Must run the draft's later steps.
    fn finish(&self, draft: Draft) -> Result<Self::Batch>;
}

/// A batch with all that is native done to it.
#[derive(Debug)]
pub struct Draft {
    /// As in [`Batch`].
    pub samples: Vec<Sample>,
    /// The position in the mix of each one's dataset.
    pub sources: Vec<usize>,
    /// As in [`Batch`].
    pub labels: Labels,
    /// None if nothing is decoded, and one for a recipe without views.
    pub views: Vec<DraftView>,
    /// Each sample's objects, if they were asked for and there is no view to have them.
    pub objects: Vec<Objects>,
    /// Each field's name, and each sample's value.
    pub fields: Vec<(String, Vec<FieldValue>)>,
    /// Whether images are laid out as (channels, height, width).
    pub channels_first: bool,
    /// Whether the recipe has views.
    pub has_views: bool,
    /// As in [`Batch`].
    pub substitutions: Vec<String>,
    /// What decoding has met, with the place of each sample that it concerns.
    pub notes: Vec<(usize, Notes)>,
    /// How many samples' pixels came from the cache.
    pub cache_hits: u64,
    /// The place and the seed of each batch step that has yet to run.
    pub later_steps: Vec<(usize, u64)>,
    /// What making it took.
    pub times: WorkTimes,
}

impl Draft {
    /// The memory of its images and masks, if those are arrays and it has no other large column.
    pub(crate) fn array_bytes(&self) -> Option<u64> {
        if self.views.is_empty() || !self.fields.is_empty() {
            return None;
        }
        let mut bytes = 0;
        for view in &self.views {
            let (DraftImages::Stacked(images), []) = (&view.images, &view.objects[..]) else {
                return None;
            };
            bytes += match &images.data {
                ImageData::U8(values) => size_of_val(&**values),
                ImageData::F16(values) => size_of_val(&**values),
                ImageData::F32(values) => size_of_val(&**values),
            };
            for masks in &view.masks {
                bytes += match &masks.data {
                    MaskData::U8(values) => size_of_val(&**values),
                    MaskData::U16(values) => size_of_val(&**values),
                };
            }
        }
        Some(bytes as u64)
    }
}

/// The time of the loader's threads.
#[derive(Clone, Debug, Default)]
pub struct WorkTimes {
    /// On single samples.
    pub sample_steps: Times,
    /// On whole batches.
    pub batch_steps: Times,
}

/// The host of a Rust program, all of whose steps are native.
pub(crate) struct Native;

impl shardpack_augment::Host for Native {
    fn run_step(&self, request: Request) -> Result<Response, HostError> {
        NoHost.run_step(request)
    }
}

fn not_native() -> Error {
    Error::usage("a step is not native, and nothing is here to run it")
}

impl FieldDecoder for Native {
    fn decode_fields(&self, _: &[(&str, &[u8])]) -> Result<Vec<Result<Opaque>>> {
        Err(not_native())
    }
}

impl Host for Native {
    type Batch = Batch;

    fn finish(&self, draft: Draft) -> Result<Batch> {
        if !draft.later_steps.is_empty() {
            return Err(not_native());
        }
        let mut views = Vec::new();
        for DraftView { images, masks, .. } in draft.views {
            let DraftImages::Stacked(images) = images else {
                return Err(not_native());
            };
            views.push(View { images, masks });
        }
        let mut batch = Batch {
            samples: draft.samples,
            labels: draft.labels,
            images: None,
            masks: Vec::new(),
            views,
            substitutions: draft.substitutions,
        };
        if !draft.has_views
            && let Some(only) = batch.views.pop()
        {
            batch.images = Some(only.images);
            batch.masks = only.masks;
        }
        Ok(batch)
    }
}
