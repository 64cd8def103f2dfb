//! Makes a batch of fetched samples: runs the program on each, puts others in place of bad ones,
//! stacks the columns, and applies the batch steps.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};

use shardpack_augment::{Host, Outcome, Program, Rendered, Shape, Times, Transform, View};
use shardpack_reader_core::{Dataset, DatasetExt, Sample, SampleExt};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result, Workers, lock};

use crate::batch::Images;
use crate::batch_steps::BatchSteps;
use crate::columns::images::{ImagePools, ImageStack, Stacked, mismatch};
use crate::columns::labels::{Label, LabelColumn};
use crate::columns::mask_modes::MaskMode;
use crate::columns::masks;
use crate::draft::{Draft, DraftImages, DraftView, WorkTimes};
use crate::options::{OnError, Options};
use crate::picks::{Pick, Sampler};
use crate::program::{SampleProgram, augment};

/// So many bad samples in a row mean that the dataset is bad, not the sample.
const MAX_ATTEMPTS: u64 = 50;

/// The stages that follow the fetch.
pub(crate) struct Assembler {
    pub(crate) program: SampleProgram,
    pub(crate) batch_steps: BatchSteps,
    on_error: OnError,
    channels_first: bool,
    /// For each view.
    image_pools: Vec<ImagePools>,
    /// For each field of masks.
    mask_modes: Vec<MaskMode>,
}

/// What the batches of one pass are made with.
pub(crate) struct Context<'a> {
    pub(crate) sampler: &'a Sampler,
    pub(crate) workers: &'a Workers,
    pub(crate) host: &'a dyn Host,
    /// Set once nobody wants the batch any longer.
    pub(crate) stopped: &'a AtomicBool,
}

/// One view of one sample. Its image is in the batch already, and only the shape is left.
type ViewCells = View<Outcome<Result<Shape>>>;

/// A place in the batch.
struct Slot {
    /// The sample that the order put here.
    first_pick: Pick,
    seed: u64,
    /// How many others have been put in its place.
    substitutes: u64,
    /// A sample that the program fails on is replaced by the error.
    sample: Result<Sample>,
    /// `None` until the program has had the sample.
    label: Option<Label>,
    views: Vec<ViewCells>,
}

impl Slot {
    fn new(pick: Pick, sample: Result<Sample>) -> Self {
        Self {
            first_pick: pick,
            seed: pick.seed,
            substitutes: 0,
            sample,
            label: None,
            views: Vec::new(),
        }
    }

    fn is_damaged(&self) -> bool {
        matches!(&self.sample, Err(error) if error.kind() == ErrorKind::Data)
    }

    fn has_masks(&self) -> bool {
        self.views.iter().any(|view| !view.masks.is_empty())
    }
}

impl Assembler {
    /// The transforms come apart from the other options, since they may change between passes.
    pub(crate) fn new(
        dataset: &Dataset,
        options: &Options,
        transform: Option<&[Transform]>,
        batch_transform: &[Transform],
    ) -> Result<Self> {
        if transform.is_none() && !options.masks.is_empty() {
            let error = Error::usage("masks follow the decoded images");
            return Err(error.remedy("give a transform, or [] for none"));
        }
        let recipe = transform.map(|steps| Program::new(steps, options.settings()));
        let recipe = recipe.transpose().map_err(Error::usage)?;
        let views = recipe.as_ref().map_or(0, |recipe| recipe.outlines().len());
        let program = SampleProgram {
            labels: LabelColumn::new(dataset, options.target.clone()),
            recipe,
            masks: options.masks.clone(),
        };
        let mask_modes = options.masks.iter().map(|field| MaskMode::new(field));
        Ok(Self {
            batch_steps: BatchSteps::new(batch_transform, &program, dataset)?,
            program,
            on_error: options.on_error,
            channels_first: options.channels_first,
            image_pools: (0..views).map(|_| ImagePools::default()).collect(),
            mask_modes: mask_modes.collect(),
        })
    }

    pub(crate) fn decodes(&self) -> bool {
        self.program.recipe.is_some()
    }

    /// There must be at least one pick, and a sample for each.
    pub(crate) fn assemble(
        &self,
        picks: &[Pick],
        samples: Vec<Result<Sample>>,
        context: &Context,
    ) -> Result<Draft> {
        let mut slots = Vec::with_capacity(picks.len());
        for (&pick, sample) in picks.iter().zip(samples) {
            slots.push(Slot::new(pick, sample));
        }
        let mut images: Vec<Stacked> = self.image_pools.iter().map(|_| None).collect();
        let mut stacks = Vec::with_capacity(images.len());
        for (out, pools) in images.iter_mut().zip(&self.image_pools) {
            let stack = ImageStack::new(out, picks.len(), self.channels_first, pools);
            stacks.push(stack);
        }

        let mut times = WorkTimes::default();
        let mut substitutions = Vec::new();
        let dataset = &context.sampler.dataset;
        loop {
            // So far only a read can have failed. That is the sample's fault only while the
            // dataset is there.
            if slots.iter().any(Slot::is_damaged) {
                dataset.catalog().check_present()?;
            }
            let new_slots = self.read_labels(&mut slots);
            if let Some(recipe) = &self.program.recipe {
                let spent = self.run_recipe(recipe, new_slots, &stacks, context)?;
                times.sample_steps.add(&spent);
            }
            self.fail_odd_masks(&mut slots, dataset)?;
            if slots.iter().all(|slot| slot.sample.is_ok()) {
                break;
            }
            self.substitute(&mut slots, context.sampler, &mut substitutions)?;
        }
        drop(stacks);

        let mut draft = self.stack(slots, images)?;
        draft.substitutions = substitutions;
        draft.times = times;
        let seed = picks[0].batch_seed();
        self.batch_steps
            .run(&mut draft, seed, self.channels_first)?;
        Ok(draft)
    }

    /// Gives a label to each slot that has a sample and lacks one, and returns those by place.
    ///
    /// A label may have to wait for a page of the index, which is no work for a thread that
    /// decodes.
    fn read_labels<'a>(&self, slots: &'a mut [Slot]) -> Vec<(usize, &'a mut Slot)> {
        let mut new_slots = Vec::with_capacity(slots.len());
        for (at, slot) in slots.iter_mut().enumerate() {
            let (None, Ok(sample)) = (&slot.label, &slot.sample) else {
                continue;
            };
            match self.program.labels.read(sample) {
                Ok(label) => slot.label = Some(label),
                Err(error) => slot.sample = Err(error),
            }
            new_slots.push((at, slot));
        }
        new_slots
    }

    /// Gives these slots their views, on the workers, and returns the time that each step took.
    fn run_recipe(
        &self,
        recipe: &Program,
        slots: Vec<(usize, &mut Slot)>,
        stacks: &[ImageStack],
        context: &Context,
    ) -> Result<Times> {
        let count = slots.len();
        let waiting = Mutex::new(slots.into_iter());
        let next_slot = || lock(&waiting).next();
        let is_stopped = || context.stopped.load(Ordering::Relaxed);
        let all_times = Mutex::new(Times::default());
        let memory_for_masks = OnceLock::new();
        let SampleProgram { masks, .. } = &self.program;
        let host = context.host;
        context.workers.run_on_up_to(count, &|| {
            let mut times = Times::default();
            while !is_stopped()
                && let Some((at, slot)) = next_slot()
            {
                let Ok(sample) = &slot.sample else { continue };
                let deliver = &mut |view: usize, image: &Rendered| stacks[view].write(at, image);
                match augment(recipe, sample, masks, slot.seed, host, &mut times, deliver) {
                    Ok(views) => slot.views = views,
                    Err(error) => slot.sample = Err(error),
                }
                // Each sample keeps its masks until all are stacked, and the first one shows what
                // that comes to.
                let check_memory = || masks::check_memory(&slot.views, count);
                if slot.has_masks() && memory_for_masks.get_or_init(check_memory).is_err() {
                    break;
                }
            }
            lock(&all_times).add(&times);
        })?;
        if is_stopped() {
            return Err(Error::new(ErrorKind::Interrupted, "the pass was abandoned"));
        }
        memory_for_masks.into_inner().transpose()?;
        Ok(std::mem::take(&mut lock(&all_times)))
    }

    /// Where masks cannot be stacked for their channels, fails the samples whose masks are unusual.
    fn fail_odd_masks(&self, slots: &mut [Slot], dataset: &Dataset) -> Result<()> {
        for (field, mode) in self.mask_modes.iter().enumerate() {
            let good = slots.iter().filter(|slot| slot.sample.is_ok());
            let mut channels = good.map(|slot| slot.views[0].masks[field].channels);
            let first = channels.next();
            if channels.all(|other| Some(other) == first) {
                continue;
            }
            for slot in slots.iter_mut() {
                let Ok(sample) = &slot.sample else { continue };
                if let Some(fault) = mode.check(sample, dataset)? {
                    slot.sample = Err(fault);
                }
            }
        }
        Ok(())
    }

    /// Puts another sample into each slot that has failed, if that is allowed. `problems` gets what
    /// was wrong with those that the order had put there.
    fn substitute(
        &self,
        slots: &mut [Slot],
        sampler: &Sampler,
        problems: &mut Vec<String>,
    ) -> Result<()> {
        for slot in slots {
            let Err(error) = &slot.sample else { continue };
            self.allow_substitute(error, slot.substitutes)?;
            if slot.substitutes == 0 {
                problems.push(error.to_string());
            }
            let Pick { index, seed, .. } = sampler.substitute(slot.first_pick, slot.substitutes);
            slot.sample = sampler.dataset.get(index);
            slot.seed = seed;
            slot.substitutes += 1;
            slot.label = None;
        }
        Ok(())
    }

    fn allow_substitute(&self, error: &Error, attempt: u64) -> Result<()> {
        let error = error.clone();
        if error.kind() != ErrorKind::Data {
            return Err(error);
        }
        match self.on_error {
            OnError::Raise => Err(error
                .remedy("to go on with another sample in its place, pass on_error=\"substitute\"")),
            OnError::Substitute if attempt < MAX_ATTEMPTS => Ok(()),
            OnError::Substitute => Err(error.remedy(format!(
                "{MAX_ATTEMPTS} substitutes in a row were bad, so check that transform, masks and \
                 target fit the dataset, and run `shardpack validate --decode`"
            ))),
        }
    }

    /// Turns the slots' cells into columns.
    fn stack(&self, slots: Vec<Slot>, images: Vec<Stacked>) -> Result<Draft> {
        let count = slots.len();
        let mut samples = Vec::with_capacity(count);
        let mut labels = Vec::with_capacity(count);
        let mut cells = Vec::new();
        cells.resize_with(images.len(), || Vec::with_capacity(count));
        for slot in slots {
            samples.push(slot.sample?);
            labels.extend(slot.label);
            for (column, view) in cells.iter_mut().zip(slot.views) {
                column.push(view);
            }
        }
        let mut views = Vec::with_capacity(images.len());
        for (cells, images) in cells.into_iter().zip(images) {
            views.push(self.stack_view(cells, images, &samples)?);
        }
        Ok(Draft {
            labels: self.program.labels.stack(&labels)?,
            samples,
            views,
            has_views: self.program.recipe.as_ref().is_some_and(Program::has_views),
            substitutions: Vec::new(),
            later_steps: Vec::new(),
            times: WorkTimes::default(),
        })
    }

    fn stack_view(
        &self,
        cells: Vec<ViewCells>,
        images: Stacked,
        samples: &[Sample],
    ) -> Result<DraftView> {
        let mut shapes = Vec::new();
        let mut others = Vec::new();
        let mut applied = Vec::new();
        let mut masks = Vec::new();
        for cell in cells {
            match cell.image {
                Outcome::Image(written) => shapes.push(Some(written?)),
                Outcome::Other(other) => {
                    shapes.push(None);
                    others.push(other);
                }
            }
            applied.push(cell.applied);
            masks.push(cell.masks);
        }
        if let Some(at) = shapes.iter().position(|shape| *shape != shapes[0]) {
            return Err(samples[at].add_context(mismatch(shapes[at], shapes[0])));
        }
        let images = match images {
            _ if shapes[0].is_none() => DraftImages::Other(others, applied),
            Some((shape, data)) if Some(shape) == shapes[0] => {
                let [first, second, third] = shape.dimensions(self.channels_first);
                DraftImages::Stacked(Images {
                    shape: [samples.len(), first, second, third],
                    data,
                    applied,
                })
            }
            // The shape was set by a sample that failed in a later view, and was then replaced.
            other => {
                let allocated = other.map(|(shape, _)| shape);
                return Err(samples[0].add_context(mismatch(shapes[0], allocated)));
            }
        };
        Ok(DraftView {
            images,
            masks: masks::stack(&self.program.masks, &masks, samples)?,
        })
    }
}
