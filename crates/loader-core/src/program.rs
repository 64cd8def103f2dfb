//! The third stage: one sample to its cells of a batch's columns.

use std::borrow::Cow;
use std::sync::Arc;

use shardpack_augment::{Cache, Host, Input, Outcome, Program, Rendered, Times, Transform, View};
use shardpack_codec::EntryPoints;
use shardpack_format::image_field;
use shardpack_objects::Objects;
use shardpack_reader_core::{Field, Sample, SampleExt};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result};
use smallvec::SmallVec;

use crate::columns::fields::{self, FieldValue};
use crate::columns::labels::LabelColumn;
use crate::columns::objects::ObjectColumn;
use crate::entry_points::LearnedEntryPoints;
use crate::extras::Extras;
use crate::mix::Mix;
use crate::options::Options;
use crate::picks::Pick;
use crate::pixel_cache::PixelCache;

/// What is made of each sample.
pub(crate) struct SampleProgram {
    pub(crate) labels: LabelColumn,
    /// `None` if nothing is decoded.
    pub(crate) recipe: Option<Program>,
    /// The fields that follow the image.
    pub(crate) masks: Vec<String>,
    /// Those that stay as they are.
    pub(crate) fields: Vec<String>,
    pub(crate) objects: Option<ObjectColumn>,
    exif: bool,
    pixel_cache: Option<Arc<PixelCache>>,
    entry_points: Arc<LearnedEntryPoints>,
}

/// What the workers make of one sample, where `T` stands for an image that has been delivered.
pub(crate) struct Cells<T> {
    /// A single one lies inline, so the batch's thread has no block of a worker's to free.
    pub(crate) views: SmallVec<[View<Outcome<T>>; 1]>,
    pub(crate) fields: Vec<FieldValue>,
    /// Where there is no view to have them.
    pub(crate) objects: Option<Objects>,
    /// Whether its pixels came from the cache.
    pub(crate) is_cached: bool,
}

impl<T> Default for Cells<T> {
    fn default() -> Self {
        Self {
            views: SmallVec::new(),
            fields: Vec::new(),
            objects: None,
            is_cached: false,
        }
    }
}

/// What a recipe is to move with a sample's image, to what size it is first brought, and where its
/// pixels are kept.
#[derive(Default)]
pub struct Wanted<'a> {
    masks: &'a [String],
    objects: Option<&'a Objects>,
    bucket: Option<[u32; 2]>,
    cache: Option<&'a dyn Cache>,
    /// They serve where the index has none.
    entry_points: EntryPoints<'a>,
}

impl SampleProgram {
    /// The transform comes apart from the other options, since it may change between passes.
    pub(crate) fn new(
        mix: &Mix,
        options: &Options,
        extras: &Extras,
        transform: Option<&[Transform]>,
        pixel_cache: Option<Arc<PixelCache>>,
        entry_points: Arc<LearnedEntryPoints>,
    ) -> Result<Self> {
        let needs_images = [
            ("masks follow the decoded images", !options.masks.is_empty()),
            (
                "buckets resize the decoded images",
                !extras.buckets.is_empty(),
            ),
            ("pixel_cache keeps decoded images", pixel_cache.is_some()),
        ];
        if transform.is_none()
            && let Some((cause, _)) = needs_images.iter().find(|(_, is_asked)| *is_asked)
        {
            return Err(Error::usage(cause).remedy("give a transform, or [] for none"));
        }
        let mut settings = options.settings();
        settings.instance_masks = extras.objects.is_some_and(|parts| parts.masks);
        let recipe = transform.map(|steps| Program::new(steps, settings));
        if let Some(Ok(recipe)) = &recipe {
            let checked = recipe.check_objects(extras.objects.is_some());
            checked.map_err(Error::usage)?;
        }
        let objects = extras.objects.map(|parts| ObjectColumn::new(mix, parts));
        Ok(Self {
            labels: LabelColumn::new(mix, options.target.clone()),
            recipe: recipe.transpose().map_err(Error::usage)?,
            masks: options.masks.clone(),
            fields: extras.fields.clone(),
            objects: objects.transpose()?,
            exif: options.exif,
            pixel_cache,
            entry_points,
        })
    }

    /// Whether there is more to do than reading labels.
    pub(crate) fn needs_workers(&self) -> bool {
        self.recipe.is_some() || self.objects.is_some() || !self.fields.is_empty()
    }

    pub(crate) fn run<T>(
        &self,
        sample: &Sample,
        pick: Pick,
        bucket: Option<[u32; 2]>,
        host: &dyn Host,
        times: &mut Times,
        deliver: &mut dyn FnMut(usize, &Rendered) -> T,
    ) -> Result<Cells<T>> {
        let mut cells = Cells::default();
        for name in &self.fields {
            cells.fields.push(fields::read(sample, name, self.exif)?);
        }
        let column = self.objects.as_ref();
        let objects = column.map(|column| column.read(sample, pick.source));
        let mut objects = objects.transpose()?;
        if let Some(recipe) = &self.recipe {
            let cache = self.pixel_cache.as_ref();
            let slot = cache.map(|cache| cache.slot(pick, sample));
            let views = self.entry_points.lend(pick, |entry_points| {
                let wanted = Wanted {
                    masks: &self.masks,
                    objects: objects.as_ref(),
                    bucket,
                    cache: slot.as_ref().map(|slot| slot as &dyn Cache),
                    entry_points,
                };
                augment(recipe, sample, &wanted, pick.seed, host, times, deliver)
            })?;
            cells.views.extend(views);
            cells.is_cached = slot.is_some_and(|slot| slot.is_hit());
            return Ok(cells);
        }
        if let Some(objects) = &mut objects
            && column.is_some_and(|column| column.parts.masks)
        {
            let drawn = objects.draw_masks();
            drawn.map_err(|error| sample.add_context(error))?;
        }
        cells.objects = objects;
        Ok(cells)
    }
}

/// Runs a recipe on a sample's image and on what is to follow that. An error names the sample.
pub fn augment<T>(
    recipe: &Program,
    sample: &Sample,
    wanted: &Wanted,
    seed: u64,
    host: &dyn Host,
    times: &mut Times,
    deliver: &mut dyn FnMut(usize, &Rendered) -> T,
) -> Result<Vec<View<Outcome<T>>>> {
    let Wanted {
        masks,
        objects,
        bucket,
        cache,
        mut entry_points,
    } = *wanted;
    let missing = |error: Error| error.with_kind(ErrorKind::Data);
    let fields = masks.iter().map(|name| sample.named_field(Some(name)));
    let fields: Vec<Field> = fields.collect::<Result<_>>().map_err(missing)?;
    let image = if masks.is_empty() {
        sample.image().map_err(missing)?
    } else {
        image_besides(&fields, sample)?
    };
    let files: Vec<&[u8]> = fields.iter().map(|field| &*field.data).collect();
    let indexed = sample.entry_points()?;
    if !indexed.is_empty() {
        entry_points = EntryPoints::Known(&indexed);
    }
    let input = Input {
        image: &image,
        entry_points,
        masks: &files,
        objects,
        bucket,
        seed,
        cache,
    };
    let views = recipe.run(input, host, times, deliver);
    views.map_err(|error| sample.add_context(classify(error, masks)))
}

/// The image among the fields that are no masks. A network would learn nothing from its own mask.
fn image_besides<'a>(masks: &[Field], sample: &'a Sample) -> Result<Cow<'a, [u8]>> {
    let mut others = sample.all_fields()?;
    others.retain(|field| masks.iter().all(|mask| mask.name != field.name));
    if let Some(at) = image_field(others.iter().map(|field| field.name)) {
        return Ok(others.swap_remove(at).data);
    }
    let names = sample.fields()?;
    let cause = format!("it has no image besides its masks; its fields are {names:?}");
    Err(sample.add_context(Error::data(cause)))
}

/// Only what is the sample's own fault is of the kind that a substitute may cover.
fn classify(error: shardpack_augment::Error, masks: &[String]) -> Error {
    use shardpack_augment::Error::{BadStep, Host, Image, Mask, Objects, TooSmall};
    match error {
        _ if error.is_out_of_memory() => Error::usage(error),
        Image(_) | Objects(_) | TooSmall { .. } => Error::data(error),
        Mask { index, reason } => Error::data(format!("its field {}: {reason}", masks[index])),
        BadStep { .. } => Error::usage(error),
        Host(source) => Error::usage(&source).with_source(source),
    }
}
