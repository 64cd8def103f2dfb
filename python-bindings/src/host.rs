//! Hands the steps that are not native to `shardpack._recipes.host.Host`.

use std::sync::Arc;
use std::time::Duration;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use shardpack_augment::{Frame, HostError, Opaque, Outcome, Request, Response};
use shardpack_loader_core::hosting::{self, Draft, DraftImages, DraftView, FieldDecoder};
use shardpack_reader_core::SampleExt;
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::arrays::{
    form_name, form_named, image_from_python, image_to_python, mask_from_python, mask_to_python,
};
use crate::batch::Batch;
use crate::decode::decode_in_python;
use crate::error::Raised;
use crate::gil;
use crate::step_objects::{self, MovedObjects};

pub(crate) struct Host {
    object: Py<PyAny>,
    /// Whether every batch needs Python before it is handed out, as for pinning.
    finishes_all: bool,
    /// The places of the steps that are given objects.
    steps_with_objects: Vec<usize>,
}

/// A batch on its way to the thread that asked for it.
#[expect(clippy::large_enum_variant, reason = "there is one for a whole batch")]
pub(crate) enum Finished {
    /// Nothing is left but to wrap its arrays, for which the loader's threads need not wait for the
    /// GIL.
    Native(Draft),
    InPython(Batch),
}

impl Finished {
    pub(crate) fn into_batch(self, py: Python<'_>) -> PyResult<Batch> {
        match self {
            Self::Native(draft) => Batch::new(py, draft, None),
            Self::InPython(batch) => Ok(batch),
        }
    }
}

impl Host {
    pub(crate) fn new(object: Bound<'_, PyAny>) -> PyResult<Self> {
        Ok(Self {
            finishes_all: object.getattr("finishes_all")?.extract()?,
            steps_with_objects: object.getattr("steps_with_objects")?.extract()?,
            object: object.unbind(),
        })
    }

    fn step(&self, py: Python<'_>, request: Request, waited: Duration) -> PyResult<Response> {
        let mut masks = Vec::new();
        for mask in request.masks {
            masks.push(mask_to_python(py, mask)?);
        }
        let image = image_to_python(py, request.frame.array)?;
        let form = form_name(request.frame.form);
        let seconds = waited.as_secs_f64();
        let mut objects = request.objects;
        let given = objects.as_mut().map(|it| step_objects::to_python(py, it));
        let given = given.transpose()?;
        let arguments = (
            request.step,
            request.seed,
            image,
            form,
            masks,
            given,
            seconds,
        );
        let result = gil::call_method(self.object.bind(py), "run_step", arguments)?;

        let StepResult(image, form, channels_first, masks, moved) = result.extract()?;
        let image = match form {
            Some(form) => Outcome::Image(Frame {
                array: image_from_python(&image, channels_first)?,
                form: form_named(&form),
            }),
            None => Outcome::Other(Box::new(image.unbind())),
        };
        let masks: PyResult<_> = masks.iter().map(mask_from_python).collect();
        let objects = moved
            .zip(objects)
            .map(|(moved, before)| moved.into_objects(before));
        Ok(Response {
            image,
            masks: masks?,
            objects: objects.transpose()?,
        })
    }
}

/// What a step has made, its form if it is an image, whether its channels come first, its masks
/// and its objects.
#[derive(FromPyObject)]
struct StepResult<'py>(
    Bound<'py, PyAny>,
    Option<String>,
    bool,
    Vec<Bound<'py, PyAny>>,
    Option<MovedObjects<'py>>,
);

fn with_gil<T>(work: impl FnOnce(Python<'_>, Duration) -> PyResult<T>) -> Result<T, HostError> {
    let Some(result) = gil::attach(work) else {
        let error = std::io::Error::other("a Python step cannot run while Python exits");
        return Err(Arc::new(error));
    };
    result.map_err(|error| Arc::new(Raised(error)) as HostError)
}

impl shardpack_augment::Host for Host {
    fn run_step(&self, request: Request) -> Result<Response, HostError> {
        with_gil(|py, waited| {
            gil::keep_thread_state(py);
            self.step(py, request, waited)
        })
    }

    fn takes_objects(&self, step: usize) -> bool {
        self.steps_with_objects.contains(&step)
    }
}

impl FieldDecoder for Host {
    fn decode_fields(&self, stored: &[(&str, &[u8])]) -> Result<Vec<Result<Opaque>>> {
        let values = with_gil(|py, _| {
            let mut values = Vec::with_capacity(stored.len());
            for (name, data) in stored {
                let value = decode_in_python(name, &PyBytes::new(py, data))?;
                values.push(value.map(|value| Box::new(value.unbind()) as Opaque));
            }
            Ok(values)
        });
        values.map_err(|source| Error::usage(&source).with_source(source))
    }
}

impl hosting::Host for Host {
    type Batch = Finished;

    fn finish(&self, draft: Draft) -> Result<Finished> {
        let is_unstacked = |view: &DraftView| matches!(view.images, DraftImages::Other(..));
        let must_stack = draft.views.iter().any(is_unstacked) || !draft.fields.is_empty();
        if !self.finishes_all && !must_stack && draft.later_steps.is_empty() {
            return Ok(Finished::Native(draft));
        }
        let first = draft.samples[0].clone();
        let batch = with_gil(|py, _| Batch::new(py, draft, Some(self.object.bind(py))));
        batch.map(Finished::InPython).map_err(|source| {
            let place = format!("the batch that starts with {}", first.describe());
            Error::usage(&source).with_source(source).at(place)
        })
    }
}
