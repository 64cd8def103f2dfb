//! The last stage: steps that work on a whole batch, once its columns are stacked.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use shardpack_augment::{BatchProgram, Mixer, Transform};
use shardpack_runtime::{Error, ErrorExt, Result, Workers, lock};

use crate::batch::{MaskData, Masks};
use crate::columns::labels::{LabelKind, to_soft_labels};
use crate::columns::views::{DraftImages, DraftView};
use crate::draft::Draft;
use crate::extras::Stacking;
use crate::mix::Mix;
use crate::program::SampleProgram;

pub(crate) struct BatchSteps {
    program: BatchProgram,
    /// The length of a row of mixed labels, if any step mixes.
    pub(crate) classes: Option<usize>,
}

impl BatchSteps {
    /// Fails if a step does not fit the columns that `samples` makes of the datasets.
    pub(crate) fn new(
        transforms: &[Transform],
        samples: &SampleProgram,
        mix: &Mix,
        stacking: Stacking,
    ) -> Result<Self> {
        let program = BatchProgram::new(transforms).map_err(Error::usage)?;
        let mut classes = None;
        for mixer in program.mixers().into_iter().flatten() {
            let own = row_length(&mixer, samples, mix, stacking)?;
            let others = *classes.get_or_insert(own);
            if own != others {
                let reason =
                    format!("num_classes is {own}, but {others} for another step: make them equal");
                return Err(Error::usage(mixer.error(reason)));
            }
        }
        Ok(Self { program, classes })
    }

    /// Runs the steps that this seed chooses. The first that is not native, and all after it, are
    /// left in the draft.
    pub(crate) fn run(&self, draft: &mut Draft, seed: u64, workers: &Workers) -> Result<()> {
        let is_stacked = |view: &DraftView| matches!(view.images, DraftImages::Stacked(_));
        let are_stacked = draft.views.iter().all(is_stacked);
        for step in self.program.choose(seed) {
            if let Some(mixer) = step.mixer
                && are_stacked
                && draft.later_steps.is_empty()
            {
                let spent = self.mix(draft, &mixer, step.seed, workers)?;
                draft.times.batch_steps.add_to_step(step.place, spent);
            } else {
                draft.later_steps.push((step.place, step.seed));
            }
        }
        // Labels have one shape throughout, also in the batches that chance leaves unmixed.
        if let Some(classes) = self.classes
            && draft.later_steps.is_empty()
        {
            to_soft_labels(&mut draft.labels, classes, &draft.samples)?;
        }
        Ok(())
    }

    /// All views get the same draws, and the first one's patch gives the labels their shares.
    /// Returns the time of all threads together.
    fn mix(
        &self,
        draft: &mut Draft,
        mixer: &Mixer,
        seed: u64,
        workers: &Workers,
    ) -> Result<Duration> {
        let spent = Mutex::new(Duration::ZERO);
        let channels_first = draft.channels_first;
        let labels = to_soft_labels(&mut draft.labels, self.classes.unwrap_or(1), &draft.samples)?;
        for (number, view) in draft.views.iter_mut().enumerate() {
            let DraftImages::Stacked(images) = &mut view.images else {
                continue;
            };
            let [samples, first, second, third] = images.shape;
            let size = if channels_first {
                [second, third]
            } else {
                [first, second]
            };
            let pairing = mixer.draw(samples, size, seed);
            let mut jobs = pairing.image_jobs(images.data.pixels(), images.shape, channels_first);
            for Masks { shape, data, .. } in &mut view.masks {
                jobs.extend(match data {
                    MaskData::U8(values) => pairing.mask_jobs(values, *shape),
                    MaskData::U16(values) => pairing.mask_jobs(values, *shape),
                });
            }
            workers.for_each(jobs, |job| add_time(&spent, job))?;
            if number == 0 {
                add_time(&spent, || pairing.mix_labels(labels));
            }
        }
        Ok(*lock(&spent))
    }
}

fn add_time(total: &Mutex<Duration>, work: impl FnOnce()) {
    let started = Instant::now();
    work();
    *lock(total) += started.elapsed();
}

/// The length of the rows of labels that a step mixes.
fn row_length(
    mixer: &Mixer,
    samples: &SampleProgram,
    mix: &Mix,
    stacking: Stacking,
) -> Result<usize> {
    let refuse = |reason: &str| Err(Error::usage(mixer.error(reason)));
    if samples.recipe.is_none() {
        return refuse("it mixes decoded images: give a transform, or [] for none");
    }
    if mixer.blends() && !samples.masks.is_empty() {
        return refuse("masks cannot be blended: leave them out, or use CutMix alone");
    }
    if samples.objects.is_some() {
        return refuse("objects cannot be mixed: leave out objects=");
    }
    if stacking == Stacking::List {
        return refuse("it mixes images of one size: leave out stack=False");
    }
    let known = samples.labels.class_count();
    match (&samples.labels.kind, mixer.classes()) {
        (LabelKind::Target(_), None) => Ok(1),
        (LabelKind::Target(_), Some(_)) => {
            refuse("with target= the labels are numbers: leave out num_classes")
        }
        (LabelKind::Flags, Some(stated)) if stated != known => refuse(&format!(
            "num_classes is {stated}, but the lists of labels have {known} classes"
        )),
        (_, None) if known == 0 => {
            refuse("the dataset has no classes: pack it with labels, or give target=")
        }
        (_, Some(stated)) if stated < known => match samples.labels.highest(mix)? {
            Some(highest) if highest as usize >= stated => refuse(&format!(
                "num_classes is {stated}, but the dataset has the label {highest}"
            )),
            _ => Ok(stated),
        },
        (_, stated) => Ok(stated.unwrap_or(known)),
    }
}
