//! Makes a batch of fetched samples: runs the program on each, puts others in place of bad ones,
//! stacks the columns, and applies the batch steps.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use shardpack_augment::{Host, Program, Rendered, Times, Transform};
use shardpack_codec::{Notes, observe};
use shardpack_reader_core::{DatasetExt, Sample, SampleExt};
use shardpack_runtime::{Dealer, Error, ErrorExt, ErrorKind, Result, Workers, lock};

use crate::batch_steps::BatchSteps;
use crate::columns::fields::{FieldDecoder, FieldValue};
use crate::columns::images::{Image, ImagePools, ImageStack, Stacked};
use crate::columns::labels::Label;
use crate::columns::mask_modes::MaskMode;
use crate::columns::masks;
use crate::columns::views::ViewStacker;
use crate::draft::{Draft, WorkTimes};
use crate::entry_points::LearnedEntryPoints;
use crate::extras::{Extras, Stacking};
use crate::mix::Mix;
use crate::options::{OnError, Options};
use crate::picks::{Pick, Picker};
use crate::pixel_cache::PixelCache;
use crate::prefetch::Arrival;
use crate::program::{Cells, SampleProgram};
use crate::threads::batches_ahead;

/// So many bad samples in a row mean that the dataset is bad, not the sample.
const MAX_ATTEMPTS: u64 = 50;

/// The stages that follow the fetch.
pub(crate) struct Assembler {
    pub(crate) program: SampleProgram,
    pub(crate) batch_steps: BatchSteps,
    on_error: OnError,
    channels_first: bool,
    mask_fill: u16,
    /// For each view.
    batch_pools: Vec<ImagePools>,
    /// For the images that are not written straight into their batch.
    single_pools: ImagePools,
    /// For each dataset, and each field of masks.
    mask_modes: Vec<Vec<MaskMode>>,
}

/// What one batch is made with.
pub(crate) struct Context<'a> {
    pub(crate) picker: &'a Picker,
    pub(crate) workers: &'a Workers,
    /// For the work on whole columns.
    pub(crate) stackers: &'a Workers,
    pub(crate) host: &'a dyn Host,
    pub(crate) field_decoder: &'a (dyn FieldDecoder + Sync),
    pub(crate) stacking: Stacking,
    pub(crate) bucket: Option<[u32; 2]>,
    /// Set once nobody wants the batch any longer.
    pub(crate) stopped: &'a AtomicBool,
    /// Is set once the workers have all of it in hand, and so are free for another batch.
    pub(crate) dealt: &'a OnceLock<()>,
}

/// A place in the batch.
struct Slot {
    /// The sample that the order put here.
    first_pick: Pick,
    pick: Pick,
    /// How many others have been put in its place.
    substitutes: u64,
    /// A sample that the program fails on is replaced by the error.
    sample: Result<Sample>,
    /// `None` until the program has had the sample.
    label: Option<Label>,
    cells: Cells<Result<Image>>,
    notes: Notes,
}

impl Slot {
    fn new(pick: Pick, sample: Result<Sample>) -> Self {
        Self {
            first_pick: pick,
            pick,
            substitutes: 0,
            sample,
            label: None,
            cells: Cells::default(),
            notes: Notes::default(),
        }
    }

    fn is_damaged(&self) -> bool {
        matches!(&self.sample, Err(error) if error.kind() == ErrorKind::Data)
    }

    fn has_masks(&self) -> bool {
        self.cells.views.iter().any(|view| !view.masks.is_empty())
    }
}

impl Assembler {
    /// The transforms come apart from the other options, since they may change between passes.
    pub(crate) fn new(
        mix: &Mix,
        options: &Options,
        extras: &Extras,
        transform: Option<&[Transform]>,
        batch_transform: &[Transform],
        pixel_cache: Option<Arc<PixelCache>>,
        entry_points: Arc<LearnedEntryPoints>,
    ) -> Result<Self> {
        let program =
            SampleProgram::new(mix, options, extras, transform, pixel_cache, entry_points)?;
        let recipe = program.recipe.as_ref();
        let views = recipe.map_or(0, |recipe| recipe.outlines().len());
        let images_per_batch = options.batch_size.saturating_mul(views);
        // Batches that leave in a burst come back before those that take their place need memory.
        let spare_batches = batches_ahead(options.thread_count(), options.batch_size) - 1;
        let mask_modes = || {
            options
                .masks
                .iter()
                .map(|field| MaskMode::new(field))
                .collect()
        };
        Ok(Self {
            batch_steps: BatchSteps::new(batch_transform, &program, mix, extras.stacking)?,
            program,
            on_error: options.on_error,
            channels_first: options.channels_first,
            mask_fill: options.mask_fill,
            batch_pools: (0..views).map(|_| ImagePools::new(spare_batches)).collect(),
            single_pools: ImagePools::new(images_per_batch.saturating_mul(spare_batches)),
            mask_modes: mix.datasets().iter().map(|_| mask_modes()).collect(),
        })
    }

    /// There must be at least one pick. `fetch` is called until it has given a sample for each.
    pub(crate) fn assemble(
        &self,
        picks: &[Pick],
        fetch: &mut dyn FnMut() -> Result<Arrival>,
        context: &Context,
    ) -> Result<Draft> {
        let mut images: Vec<Stacked> = self.batch_pools.iter().map(|_| None).collect();
        let mut stacks = Vec::with_capacity(images.len());
        for (out, pools) in images.iter_mut().zip(&self.batch_pools) {
            let stack = ImageStack::new(out, picks.len(), self.channels_first, pools);
            stacks.push(stack);
        }

        let mut times = WorkTimes::default();
        let mut slots = self.fill_slots(picks, fetch, &stacks, context, &mut times)?;
        let mut substitutions = Vec::new();
        loop {
            check_present(&slots, context.picker)?;
            let new_slots = self.read_labels(slots.iter_mut().enumerate());
            if self.program.needs_workers() {
                let spent = self.run_program(new_slots, picks.len(), &stacks, context)?;
                times.sample_steps.add(&spent);
                decode_fields(&mut slots, context.field_decoder)?;
            }
            self.fail_odd_masks(&mut slots, context.picker)?;
            if slots.iter().all(|slot| slot.sample.is_ok()) {
                break;
            }
            self.substitute(&mut slots, context.picker, &mut substitutions)?;
        }
        drop(stacks);

        let mut draft = self.stack(slots, images, context)?;
        draft.substitutions = substitutions;
        draft.times = times;
        let seed = picks[0].batch_seed();
        self.batch_steps.run(&mut draft, seed, context.stackers)?;
        Ok(draft)
    }

    /// A slot for each pick. The program has had the samples that came before the others.
    fn fill_slots(
        &self,
        picks: &[Pick],
        fetch: &mut dyn FnMut() -> Result<Arrival>,
        stacks: &[ImageStack],
        context: &Context,
        times: &mut WorkTimes,
    ) -> Result<Vec<Slot>> {
        let mut early_slots = Vec::new();
        let samples = loop {
            let part = match fetch()? {
                Arrival::Part(part) => part,
                Arrival::Whole(samples) => break samples,
            };
            let done = early_slots.len();
            for (at, sample) in part {
                early_slots.push((at, Slot::new(picks[at], Ok(sample))));
            }
            let arrived = early_slots[done..].iter_mut().map(|(at, slot)| (*at, slot));
            let new_slots = self.read_labels(arrived);
            let spent = self.run_program(new_slots, picks.len(), stacks, context)?;
            times.sample_steps.add(&spent);
        };
        let mut slots = Vec::with_capacity(picks.len());
        for (&pick, sample) in picks.iter().zip(samples) {
            slots.push(Slot::new(pick, sample));
        }
        for (at, slot) in early_slots {
            slots[at] = slot;
        }
        Ok(slots)
    }

    /// Gives a label to each slot that has a sample and lacks one, and returns those by place.
    ///
    /// A label may have to wait for a page of the index, which is no work for a worker.
    fn read_labels<'a>(
        &self,
        slots: impl ExactSizeIterator<Item = (usize, &'a mut Slot)>,
    ) -> Vec<(usize, &'a mut Slot)> {
        let mut new_slots = Vec::with_capacity(slots.len());
        for (at, slot) in slots {
            let (None, Ok(sample)) = (&slot.label, &slot.sample) else {
                continue;
            };
            match self.program.labels.read(sample, slot.pick.source) {
                Ok(label) => slot.label = Some(label),
                Err(error) => slot.sample = Err(error),
            }
            new_slots.push((at, slot));
        }
        new_slots
    }

    /// Gives these slots their cells, on the workers, and returns the time that each step took.
    fn run_program(
        &self,
        slots: Vec<(usize, &mut Slot)>,
        batch_size: usize,
        stacks: &[ImageStack],
        context: &Context,
    ) -> Result<Times> {
        let count = slots.len();
        let dealer = Dealer::new(slots);
        let is_stopped = || context.stopped.load(Ordering::Relaxed);
        let all_times = Mutex::new(Times::default());
        let memory_for_masks = OnceLock::new();
        let Context { host, bucket, .. } = *context;
        context.workers.run_on_up_to(count, &|| {
            let mut times = Times::default();
            while !is_stopped()
                && let Some((at, slot)) = dealer.deal()
            {
                if count == batch_size && dealer.is_done() {
                    context.dealt.get_or_init(|| ());
                }
                let Ok(sample) = &slot.sample else { continue };
                let deliver = &mut |view: usize, image: &Rendered| match context.stacking {
                    Stacking::Stack => stacks[view].write(at, image),
                    _ => self.single_pools.write_apart(image, self.channels_first),
                };
                let program = &self.program;
                let (cells, notes) =
                    observe(|| program.run(sample, slot.pick, bucket, host, &mut times, deliver));
                times.fallback += notes.fallback.unwrap_or_default();
                slot.notes = notes;
                match cells {
                    Ok(cells) => slot.cells = cells,
                    Err(error) => slot.sample = Err(error),
                }
                // Each sample keeps its masks until all are stacked, and the first one shows what
                // that comes to.
                let check_memory = || masks::check_memory(&slot.cells.views, batch_size);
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
    fn fail_odd_masks(&self, slots: &mut [Slot], picker: &Picker) -> Result<()> {
        for field in 0..self.program.masks.len() {
            let good = slots.iter().filter(|slot| slot.sample.is_ok());
            let mut channels = good.map(|slot| slot.cells.views[0].masks[field].channels);
            let first = channels.next();
            if channels.all(|other| Some(other) == first) {
                continue;
            }
            for slot in slots.iter_mut() {
                let Ok(sample) = &slot.sample else { continue };
                let source = slot.pick.source;
                let mode = &self.mask_modes[source][field];
                if let Some(fault) = mode.check(sample, picker.dataset(source))? {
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
        picker: &Picker,
        problems: &mut Vec<String>,
    ) -> Result<()> {
        for slot in slots {
            let Err(error) = &slot.sample else { continue };
            self.allow_substitute(error, slot.substitutes)?;
            if slot.substitutes == 0 {
                problems.push(error.to_string());
            }
            slot.pick = picker.substitute(slot.first_pick, slot.substitutes);
            slot.sample = picker.dataset(slot.pick.source).get(slot.pick.index);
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
    fn stack(&self, slots: Vec<Slot>, images: Vec<Stacked>, context: &Context) -> Result<Draft> {
        let count = slots.len();
        let mut samples = Vec::with_capacity(count);
        let mut sources = Vec::with_capacity(count);
        let mut labels = Vec::with_capacity(count);
        let mut objects = Vec::new();
        let mut notes = Vec::new();
        let mut cache_hits = 0;
        let names = self.program.fields.iter().cloned();
        let mut fields: Vec<_> = names.map(|name| (name, Vec::new())).collect();
        let mut view_cells = Vec::new();
        view_cells.resize_with(images.len(), || Vec::with_capacity(count));
        for slot in slots {
            if slot.notes != Notes::default() {
                notes.push((samples.len(), slot.notes));
            }
            cache_hits += u64::from(slot.cells.is_cached);
            samples.push(slot.sample?);
            sources.push(slot.pick.source);
            labels.extend(slot.label);
            objects.extend(slot.cells.objects);
            for ((_, column), value) in fields.iter_mut().zip(slot.cells.fields) {
                column.push(value);
            }
            for (column, view) in view_cells.iter_mut().zip(slot.cells.views) {
                column.push(view);
            }
        }
        let mut views = Vec::with_capacity(images.len());
        for (view, (cells, stacked)) in view_cells.into_iter().zip(images).enumerate() {
            let stacker = ViewStacker {
                stacking: context.stacking,
                workers: context.stackers,
                channels_first: self.channels_first,
                pools: &self.batch_pools[view],
                mask_names: &self.program.masks,
                mask_fill: self.mask_fill,
                samples: &samples,
            };
            views.push(stacker.stack(cells, stacked)?);
        }
        Ok(Draft {
            labels: self.program.labels.stack(&labels)?,
            samples,
            sources,
            views,
            objects,
            fields,
            channels_first: self.channels_first,
            has_views: self.program.recipe.as_ref().is_some_and(Program::has_views),
            substitutions: Vec::new(),
            notes,
            cache_hits,
            later_steps: Vec::new(),
            times: WorkTimes::default(),
        })
    }
}

/// A read that has failed is the sample's fault only while its dataset is there.
fn check_present(slots: &[Slot], picker: &Picker) -> Result<()> {
    let damaged = slots.iter().filter(|slot| slot.is_damaged());
    let sources: BTreeSet<usize> = damaged.map(|slot| slot.pick.source).collect();
    for source in sources {
        picker.dataset(source).catalog().check_present()?;
    }
    Ok(())
}

/// Has the host decode the fields that are still as they were stored, all in one call.
fn decode_fields(slots: &mut [Slot], decoder: &dyn FieldDecoder) -> Result<()> {
    let mut places = Vec::new();
    let mut stored = Vec::new();
    for (at, slot) in slots.iter().enumerate() {
        for (column, value) in slot.cells.fields.iter().enumerate() {
            if let (Ok(_), FieldValue::Stored(name, data)) = (&slot.sample, value) {
                places.push((at, column));
                stored.push((name.as_str(), &data[..]));
            }
        }
    }
    if stored.is_empty() {
        return Ok(());
    }
    let values = decoder.decode_fields(&stored)?;
    for ((at, column), value) in places.into_iter().zip(values) {
        let slot = &mut slots[at];
        match (value, &slot.sample) {
            (Ok(value), _) => slot.cells.fields[column] = FieldValue::Decoded(value),
            (Err(error), Ok(sample)) => slot.sample = Err(sample.add_context(error)),
            (Err(_), Err(_)) => {}
        }
    }
    Ok(())
}
