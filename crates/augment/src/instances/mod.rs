//! Carries out a plan on the masks of an image's objects, with the result that `mask` would give.
//!
//! A mask is a set of rectangles until it is drawn. So the work to move one goes with the length of
//! its outline, and the work to draw it with its own extent, whatever the size of the image.

mod region;

use std::rc::Rc;

use shardpack_codec::memory::reserve;
use shardpack_codec::{Interpolation, Orientation};
use shardpack_objects::{Object, Objects};

use self::region::{AxisMap, Region};
use crate::Error;
use crate::mask::{Move, Picking, moves};
use crate::plan::{Plan, Tracked};
use crate::render::Locator;

/// The masks of the objects that a plan starts with.
#[derive(Clone)]
pub(crate) enum InstanceMasks<'a> {
    /// As they are stored, with the EXIF orientation that they have yet to be turned by. Those of
    /// objects that the plan drops are never looked at.
    Stored(&'a Objects, u8),
    /// As a step of the host has left them.
    Moved(Rc<[Region]>),
}

impl InstanceMasks<'_> {
    /// From the bitmaps that a host has given, if there is one for each object.
    pub fn from_bitmaps(objects: &Objects) -> Result<Option<Self>, Error> {
        let [height, width] = objects.size.map(|length| length as usize);
        let pixels = height * width;
        let bitmaps = objects.bitmaps.as_deref().unwrap_or_default();
        if pixels == 0 || bitmaps.len() != objects.items.len().saturating_mul(pixels) {
            return Ok(None);
        }
        let mut regions = Vec::with_capacity(objects.items.len());
        for bitmap in bitmaps.chunks_exact(pixels) {
            regions.push(Region::from_bitmap(bitmap, width)?);
        }
        Ok(Some(Self::Moved(regions.into())))
    }

    /// The masks of the objects that are left after a plan.
    pub fn after(&self, plan: &Plan, objects: &Tracked) -> Result<Vec<Region>, Error> {
        let mut regions = Vec::new();
        for row in objects.rows() {
            regions.push(match self {
                Self::Stored(stored, orientation) => {
                    upright(&stored.items[row], stored.size, *orientation)?
                }
                Self::Moved(moved) => moved[row].clone(),
            });
        }
        for next in moves(plan) {
            match next {
                Move::Pick(picking) => {
                    let maps = [axis_map(&picking, 0)?, axis_map(&picking, 1)?];
                    for region in &mut regions {
                        region.pick(&maps);
                        region.mirror(picking.mirrored, picking.size);
                    }
                }
                Move::Warp(warp, planned) => {
                    let input = planned.input.size;
                    let nearest = Interpolation::Nearest;
                    let locator = Locator::new(warp, nearest, input, planned.on_tensor);
                    for region in &mut regions {
                        *region = region.warped(warp, &locator)?;
                    }
                }
            }
        }
        Ok(regions)
    }
}

/// As [`Objects::bitmaps`]. The memory outside each mask's extent is never touched.
pub(crate) fn draw(regions: &[Region], size: [u32; 2]) -> Result<Vec<u8>, Error> {
    let [height, width] = size.map(|length| length as usize);
    let bytes = regions.len().saturating_mul(height * width);
    let _reservation = reserve(bytes)?;
    let mut bitmaps = vec![0; bytes];
    for (region, bitmap) in regions.iter().zip(bitmaps.chunks_exact_mut(height * width)) {
        region.draw(bitmap, [0; 2], width);
    }
    Ok(bitmaps)
}

/// An object that has no segmentation has an empty mask.
fn upright(object: &Object, size: [u32; 2], orientation: u8) -> Result<Region, Error> {
    let Some(segmentation) = &object.segmentation else {
        return Ok(Region::default());
    };
    let mut region = Region::from_rle(&segmentation.to_rle(size))?;
    let orientation = Orientation::new(orientation);
    if orientation.transposes {
        region.transpose();
    }
    region.mirror(orientation.mirrors, orientation.size(size));
    Ok(region)
}

fn axis_map(picking: &Picking, axis: usize) -> Result<AxisMap, Error> {
    let from = picking.input_size()[axis] as usize;
    let to = picking.size[axis] as usize;
    let _reservation = reserve(32 * to + 4 * from)?;
    Ok(AxisMap::new(&picking.unmirrored_picks(axis, false), from))
}
