//! Native steps outside a loader: on one sample for `ImageFolder`, and on a batch that a Python
//! step has made.

use numpy::{Element, PyArray4, PyReadwriteArray4, PyReadwriteArrayDyn, PyUntypedArrayMethods};
use pyo3::prelude::*;
use shardpack_augment::{BatchProgram, Outcome, Pixels, Rendered, Settings, Times, Transform};
use shardpack_loader_core::hosting::{self, Wanted};
use shardpack_runtime::{Error, ErrorExt};

use crate::arrays::{form_name, image_to_python};
use crate::columns::object_of;
use crate::error::{raise, raise_about};
use crate::host::Host;
use crate::sample::Sample;
use crate::warning::detach_decoding;

/// Parses what Python has described.
pub(crate) fn parse<'a, T: serde::Deserialize<'a>>(json: &'a str) -> PyResult<T> {
    serde_json::from_str(json)
        .map_err(|error| raise(Error::usage(format!("an argument is wrong: {error}"))))
}

/// A recipe for single samples.
#[pyclass(frozen, module = "shardpack._native")]
pub(crate) struct Program(shardpack_augment::Program);

#[pymethods]
impl Program {
    #[new]
    fn new(transform: &str) -> PyResult<Self> {
        let steps: Vec<Transform> = parse(transform)?;
        let program = shardpack_augment::Program::new(&steps, Settings::default());
        Ok(Self(program.map_err(Error::usage).map_err(raise)?))
    }

    #[getter]
    fn has_views(&self) -> bool {
        self.0.has_views()
    }

    /// For each view, a (C, H, W) array and its form, or else what a Python step has made and None.
    fn run(
        &self,
        py: Python<'_>,
        sample: &Sample,
        seed: u64,
        host: Bound<'_, PyAny>,
    ) -> PyResult<Vec<(Py<PyAny>, Option<&'static str>)>> {
        let host = Host::new(host)?;
        let Sample(sample) = sample;
        let views = detach_decoding(py, sample, || {
            let times = &mut Times::default();
            let deliver = &mut |_, image: &Rendered| image.to_array(true);
            hosting::augment(
                &self.0,
                sample,
                &Wanted::default(),
                seed,
                &host,
                times,
                deliver,
            )
        })?;
        let mut results = Vec::new();
        for view in views.map_err(raise)? {
            match view.image {
                Outcome::Image(Ok(array)) => {
                    let image = image_to_python(py, array)?.unbind();
                    results.push((image, Some(form_name(view.form))));
                }
                Outcome::Image(Err(error)) => {
                    return Err(raise_about(py, sample, Error::usage(error)));
                }
                Outcome::Other(other) => results.push((object_of(other), None)),
            }
        }
        Ok(results)
    }
}

/// Runs the batch step at `place` on contiguous arrays, in place.
#[pyfunction]
pub(crate) fn mix(
    batch_transform: &str,
    place: usize,
    seed: u64,
    images: &Bound<'_, PyAny>,
    channels_first: bool,
    mut labels: PyReadwriteArrayDyn<'_, f32>,
) -> PyResult<()> {
    let program = BatchProgram::new(&parse::<Vec<Transform>>(batch_transform)?);
    let program = program.map_err(|error| raise(Error::usage(error)))?;
    let mixer = program.mixers()[place].expect("Python asks only for native steps");
    let labels = labels.as_slice_mut()?;
    let mut mix = |pixels: Pixels, shape: [usize; 4]| {
        let size = if channels_first {
            [shape[2], shape[3]]
        } else {
            [shape[1], shape[2]]
        };
        let pairing = mixer.draw(shape[0], size, seed);
        pairing.mix_images(pixels, shape, channels_first);
        pairing.mix_labels(labels);
    };
    if images.cast::<PyArray4<u8>>().is_ok() {
        with_values(images, |values, shape| mix(Pixels::U8(values), shape))
    } else if images.cast::<PyArray4<f32>>().is_ok() {
        with_values(images, |values, shape| mix(Pixels::F32(values), shape))
    } else {
        with_values(images, |values, shape| mix(Pixels::F16(values), shape))
    }
}

fn with_values<T: Element + Send>(
    array: &Bound<'_, PyAny>,
    work: impl FnOnce(&mut [T], [usize; 4]) + Send,
) -> PyResult<()> {
    let mut values: PyReadwriteArray4<T> = array.extract()?;
    let shape = std::array::from_fn(|axis| values.shape()[axis]);
    let values = values.as_slice_mut()?;
    array.py().detach(|| work(values, shape));
    Ok(())
}
