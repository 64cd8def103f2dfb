//! A sample's fields as arrays and Python values.

use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use shardpack_augment::decode_upright_values;
use shardpack_codec::{Format, Mode};
use shardpack_reader_core::{Field, Sample, SampleExt};
use shardpack_runtime::{Error, ErrorExt};

use crate::arrays::mask_to_python;
use crate::buffer::bytes;
use crate::error::{raise, raise_lookup};

pub(crate) fn decode<'py>(
    py: Python<'py>,
    sample: &Sample,
    field: Option<&str>,
    exif: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let found = py.detach(|| sample.named_field(field));
    let Field { name, data, .. } = found.map_err(raise_lookup)?;
    let extension = name.rsplit('.').next().unwrap_or(name);
    if field.is_some() && Format::from_extension(extension).is_none() {
        let arguments = (name, bytes(py, sample, &data)?, sample.describe());
        let decoders = py.import("shardpack._fields")?;
        return decoders.call_method1("decode", arguments);
    }
    let undecodable = |error| raise(sample.add_context(undecodable(name, error)));
    if field.is_none() || Format::from_extension(name) == Some(Format::Jpeg) {
        let image = py.detach(|| shardpack_codec::decode(&data, Mode::Rgb, exif));
        let image = image.map_err(|error| undecodable(error.into()))?;
        let shape = [image.height as usize, image.width as usize, 3];
        return Ok(PyArray1::from_vec(py, image.pixels)
            .reshape(shape)?
            .into_any());
    }
    // A mask is turned as its image is.
    let values = match sample.image() {
        Ok(image) if exif => py.detach(|| decode_upright_values(&data, &image)),
        _ => py.detach(|| Ok(shardpack_codec::decode_values(&data)?)),
    };
    mask_to_python(py, values.map_err(undecodable)?)
}

fn undecodable(field: &str, error: shardpack_augment::Error) -> Error {
    let cause = format!("its field {field} cannot be decoded: {error}");
    if error.is_out_of_memory() {
        Error::usage(cause)
    } else {
        Error::data(cause)
    }
}
