//! A checked recipe, run from a file's bytes to one image for each view.

use crate::random::derive;
use crate::recipe::{Compiler, Node};
use crate::run::Run;
use crate::{
    Array, Dtype, Error, Host, Input, NoHost, Outcome, Outline, Rendered, Settings, Times,
    Transform, View,
};

/// Decodes and augments images. Threads may share one, since each keeps buffers of its own.
#[derive(Clone, Debug)]
pub struct Program {
    settings: Settings,
    /// The steps before [`Transform::Views`], or all of them.
    head: Node,
    views: Vec<Node>,
    /// The steps after the views.
    tail: Node,
    outlines: Vec<Outline>,
    /// The first step that cannot run without objects, and the first that cannot run with them.
    unfit_steps: [Option<Transform>; 2],
}

impl Program {
    /// Makes a program that applies `transforms` in order.
    ///
    /// # Errors
    ///
    /// Gives [`Error::BadStep`] for an argument that is out of range, or does not fit the steps
    /// before it.
    pub fn new(transforms: &[Transform], settings: Settings) -> Result<Self, Error> {
        let steps = flattened(transforms);
        let Parts { head, views, tail } = split_at_views(&steps)?;
        let mut compiler = Compiler::default();
        let head = compiler.part(head.iter().copied())?;
        let views = views
            .iter()
            .map(|view| compiler.part(view))
            .collect::<Result<Vec<_>, _>>()?;
        let tail = compiler.part(tail.iter().copied())?;
        let parts = views.iter().chain([&head, &tail]);
        let all_steps: Vec<_> = parts.flat_map(Node::steps).collect();
        if let Some(step) = all_steps.iter().find(|step| step.mixes_a_batch()) {
            return Err(step.error("it works on a whole batch, so give it as batch_transform"));
        }

        let unfit_steps = [false, true].map(|has_objects| {
            let mut steps = all_steps.iter().copied();
            steps
                .find(|step| step.check_objects(has_objects).is_err())
                .cloned()
        });

        if settings.dtype() == Dtype::F32 {
            let mut is_raw = head.check_raw_values()?;
            if is_raw && !views.is_empty() {
                is_raw = false;
                for view in &views {
                    is_raw |= view.check_raw_values()?;
                }
            }
            if is_raw {
                tail.check_raw_values()?;
            }
        }

        let decoded = Outline {
            size: None,
            channels: Some(settings.mode.channels()),
            dtype: Some(settings.dtype()),
        };
        let shared = decoded.after(&head)?;
        let mut outlines = Vec::new();
        for view in &views {
            outlines.push(shared.after(view)?.after(&tail)?);
        }
        if views.is_empty() {
            outlines.push(shared);
        }
        Ok(Self {
            settings,
            head,
            views,
            tail,
            outlines,
            unfit_steps,
        })
    }

    /// Checks the steps against samples that come with objects, or without. [`Self::run`] does so
    /// too.
    ///
    /// # Errors
    ///
    /// Gives [`Error::BadStep`] for a step that objects cannot follow, or that needs them.
    pub fn check_objects(&self, has_objects: bool) -> Result<(), Error> {
        match &self.unfit_steps[usize::from(has_objects)] {
            Some(step) => step
                .check_objects(has_objects)
                .map_err(|reason| step.error(reason)),
            None => Ok(()),
        }
    }

    /// Whether the recipe has [`Transform::Views`], even of one.
    pub fn has_views(&self) -> bool {
        !self.views.is_empty()
    }

    /// What is known beforehand of each view.
    pub fn outlines(&self) -> &[Outline] {
        &self.outlines
    }

    /// Runs the recipe on a sample. `deliver` gets each view's number and image, to write where it
    /// wants it.
    ///
    /// Damage past the last row that the recipe keeps may go unnoticed.
    ///
    /// # Errors
    ///
    /// Fails if a file does not decode, if a step cannot take the image, or as a step of the host
    /// does.
    pub fn run<T>(
        &self,
        input: Input,
        host: &dyn Host,
        times: &mut Times,
        deliver: &mut dyn FnMut(usize, &Rendered) -> T,
    ) -> Result<Vec<View<Outcome<T>>>, Error> {
        self.check_objects(input.objects.is_some())?;
        let mut run = Run::new(self.settings, host, times);
        let mut shared_state = run.open(input)?;
        shared_state.add_steps(&[(&self.head, input.seed)])?;
        if self.views.is_empty() {
            return Ok(vec![run.finish(shared_state, |image| deliver(0, image))?]);
        }
        run.run_host_steps(&mut shared_state)?;
        let mut states = Vec::with_capacity(self.views.len());
        for (number, view) in (0..).zip(&self.views) {
            let seed = derive(input.seed, number);
            let mut state = shared_state.branch(seed)?;
            state.add_steps(&[(view, seed), (&self.tail, derive(seed, 0))])?;
            states.push(state);
        }
        run.decode_once(&mut states)?;
        let mut views = Vec::with_capacity(states.len());
        for (number, state) in states.into_iter().enumerate() {
            views.push(run.finish(state, |image| deliver(number, image))?);
        }
        Ok(views)
    }

    /// As [`Self::run`] for a recipe that is all native, with each image as (height, width,
    /// channels).
    pub fn run_to_arrays(
        &self,
        image: &[u8],
        masks: &[&[u8]],
        seed: u64,
    ) -> Result<Vec<View<Array>>, Error> {
        let input = Input {
            image,
            masks,
            objects: None,
            bucket: None,
            seed,
            cache: None,
            entry_points: Default::default(),
        };
        let mut to_array = |_, image: &Rendered| image.to_array(false);
        let views = self.run(input, &NoHost, &mut Times::default(), &mut to_array)?;
        views.into_iter().map(with_array).collect()
    }
}

fn with_array(view: View<Outcome<Result<Array, Error>>>) -> Result<View<Array>, Error> {
    let Outcome::Image(image) = view.image else {
        unreachable!("only a host makes anything else")
    };
    Ok(View {
        image: image?,
        form: view.form,
        masks: view.masks,
        objects: view.objects,
        applied: view.applied,
    })
}

fn flattened(transforms: &[Transform]) -> Vec<&Transform> {
    let mut steps = Vec::new();
    for transform in transforms {
        match transform {
            Transform::Compose { transforms } => steps.extend(flattened(transforms)),
            step => steps.push(step),
        }
    }
    steps
}

/// The steps before the views, the views, and the steps after them.
struct Parts<'a> {
    head: &'a [&'a Transform],
    views: &'a [Vec<Transform>],
    tail: &'a [&'a Transform],
}

fn split_at_views<'a>(steps: &'a [&'a Transform]) -> Result<Parts<'a>, Error> {
    for (at, step) in steps.iter().enumerate() {
        let Transform::Views { views } = step else {
            continue;
        };
        if views.is_empty() {
            return Err(step.error("give a recipe for each view"));
        }
        return Ok(Parts {
            head: &steps[..at],
            views,
            tail: &steps[at + 1..],
        });
    }
    Ok(Parts {
        head: steps,
        views: &[],
        tail: &[],
    })
}
