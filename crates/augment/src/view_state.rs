//! What a view has drawn so far, and the image that those draws start from.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use shardpack_codec::memory::reserve;
use shardpack_codec::{Planes, Source, Values};
use shardpack_objects::Objects;

use crate::instances::{self, InstanceMasks};
use crate::plan::{Plan, Tracked};
use crate::random::Random;
use crate::recipe::{Chosen, Node};
use crate::render::{FusedGeometry, reduction, split_fused};
use crate::{Array, Cache, Error, Shape, View};

/// A view in the making.
#[derive(Clone)]
pub(crate) struct ViewState<'a> {
    pub origin: Origin<'a>,
    /// They lie on the origin.
    pub masks: Vec<Values>,
    /// So do these, if they are asked for.
    pub instance_masks: Option<InstanceMasks<'a>>,
    /// The native steps since the origin.
    pub plan: Plan,
    /// The steps that are not drawn yet. The first is the host's, since its result must be seen
    /// first.
    pub steps: VecDeque<Chosen<'a>>,
    pub crops_and_flips: Random,
}

/// The image that a plan starts from.
#[derive(Clone)]
pub(crate) enum Origin<'a> {
    File(Source<'a>, Option<&'a dyn Cache>),
    /// The decoding that views share.
    Shared(Rc<FusedGeometry>, Decoding<'a>),
    /// What a step of the host has made, or a file that is decoded to floats.
    Array(Arc<Array>),
}

/// Where a file's pixels are.
#[derive(Clone, Copy)]
pub(crate) enum Decoding<'a> {
    /// All of them are in a cache.
    Kept(&'a Planes),
    /// Some are in the run's shared buffer, which starts at this row and column of the file.
    Area([usize; 2]),
}

impl<'a> ViewState<'a> {
    /// A copy that goes on with draws of its own.
    pub fn branch(&self, seed: u64) -> Result<Self, Error> {
        let _reservation = reserve(self.masks.iter().map(Values::bytes).sum())?;
        Ok(Self {
            crops_and_flips: Random(seed),
            ..self.clone()
        })
    }

    /// Adds the steps that these parts of a recipe choose, each with its seed.
    pub fn add_steps(&mut self, parts: &[(&'a Node, u64)]) -> Result<(), Error> {
        let mut chosen = Vec::new();
        for (part, seed) in parts {
            part.choose(*seed, &mut chosen);
        }
        self.steps = chosen.into();
        self.draw()
    }

    /// Draws the steps up to the host's next.
    pub fn draw(&mut self) -> Result<(), Error> {
        while let Some(&step) = self.steps.front() {
            let transform = step.transform;
            if transform.is_hosted() {
                break;
            }
            let random = if transform.is_crop_or_flip() {
                &mut self.crops_and_flips
            } else {
                &mut Random(step.seed)
            };
            self.plan.add(step.place, transform, random)?;
            self.steps.pop_front();
        }
        Ok(())
    }

    /// The crops and resizes that the plan starts with, worked backwards to the file.
    pub fn fused(&self, source: &Source) -> Result<FusedGeometry, Error> {
        let (head, _) = split_fused(&self.plan.ops);
        FusedGeometry::new(head, source.size(), Some(source))
    }

    pub fn reduction(&self) -> u32 {
        let (head, _) = split_fused(&self.plan.ops);
        reduction(head)
    }

    /// The objects after the plan, with their masks drawn if those are asked for.
    pub fn objects(&self) -> Result<Option<Objects>, Error> {
        let Some(tracked) = &self.plan.objects else {
            return Ok(None);
        };
        let mut objects = tracked.to_objects();
        if let Some(masks) = &self.instance_masks {
            let regions = masks.after(&self.plan, tracked)?;
            objects.bitmaps = Some(instances::draw(&regions, objects.size)?);
        }
        Ok(Some(objects))
    }

    /// Empties the plan of a view that has objects, and starts it from those that a step of the
    /// host has given, or else from those that the plan has left.
    pub fn restart_objects(&mut self, given: Option<Objects>, step: Chosen) -> Result<(), Error> {
        let Some(tracked) = &self.plan.objects else {
            return Ok(());
        };
        if let Some(masks) = &mut self.instance_masks {
            let lack_masks = || step.transform.error("it gave objects without their masks");
            *masks = match &given {
                Some(objects) => InstanceMasks::from_bitmaps(objects)?.ok_or_else(lack_masks)?,
                None => InstanceMasks::Moved(masks.after(&self.plan, tracked)?.into()),
            };
        }
        let objects = given.unwrap_or_else(|| tracked.to_objects());
        let shape = Shape {
            size: objects.size,
            ..self.plan.shape
        };
        self.plan.restart(shape, self.plan.form);
        self.plan.objects = Some(Tracked::new(&objects));
        Ok(())
    }

    pub fn view<T>(&self, image: T, masks: Vec<Values>) -> Result<View<T>, Error> {
        Ok(View {
            image,
            form: self.plan.form,
            masks,
            objects: self.objects()?,
            applied: self.plan.applied(),
        })
    }
}
