//! A sample's fields as arrays and Python values.

use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use shardpack_augment::decode_upright_values;
use shardpack_codec::{Format, Image, Mode};
use shardpack_reader_core::{Field, Sample, SampleExt};
use shardpack_runtime::{Error, ErrorExt, ErrorKind};

use crate::arrays::mask_to_python;
use crate::buffer::bytes;
use crate::error::{raise, raise_lookup};

pub(crate) fn decode<'py>(
    py: Python<'py>,
    sample: &Sample,
    field: Option<&str>,
    exif: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let Field { name, data, .. } = py
        .detach(|| sample.named_field(field))
        .map_err(raise_lookup)?;
    let bad = |error: shardpack_augment::Error| {
        let kind = if error.is_out_of_memory() {
            ErrorKind::Usage
        } else {
            ErrorKind::Data
        };
        raise(sample.blame(Error::new(
            kind,
            format!("its field {name} cannot be decoded: {error}"),
        )))
    };
    let extension = name.rsplit('.').next().unwrap_or(name);
    if field.is_some() && Format::from_extension(extension).is_none() {
        let arguments = (name, bytes(py, sample, &data)?, sample.describe());
        return py
            .import("shardpack._fields")?
            .call_method1("decode", arguments);
    }
    if field.is_none() || Format::from_extension(name) == Some(Format::Jpeg) {
        let Image {
            width,
            height,
            pixels,
        } = py
            .detach(|| shardpack_codec::decode(&data, Mode::Rgb, exif))
            .map_err(|error| bad(error.into()))?;
        return Ok(PyArray1::from_vec(py, pixels)
            .reshape([height as usize, width as usize, 3])?
            .into_any());
    }
    let values = match sample.image().ok().filter(|_| exif) {
        Some(image) => py
            .detach(|| decode_upright_values(&data, &image))
            .map_err(bad)?,
        None => py
            .detach(|| shardpack_codec::decode_values(&data))
            .map_err(|error| bad(error.into()))?,
    };
    mask_to_python(py, values)
}
