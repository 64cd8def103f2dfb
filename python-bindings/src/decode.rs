//! A sample's fields as arrays and Python values.

use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use shardpack_augment::decode_upright_values;
use shardpack_codec::{Format, Image, Mode};
use shardpack_reader::{Error, Field, Sample};

use crate::arrays::mask_to_python;
use crate::error::{raise, raise_lookup};

pub(crate) fn decode<'py>(
    py: Python<'py>,
    sample: &Sample,
    field: Option<&str>,
    exif: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let Field { name, data, .. } = py.detach(|| sample.named_field(field)).map_err(raise_lookup)?;
    let bad = |error: &dyn std::fmt::Display| {
        raise(sample.blame(Error::data(format!("its field {name} cannot be decoded: {error}"))))
    };
    let extension = name.rsplit('.').next().unwrap_or(name);
    if field.is_some() && Format::from_extension(extension).is_none() {
        let arguments = (name, PyBytes::new(py, &data), sample.describe());
        return py.import("shardpack._fields")?.call_method1("decode", arguments);
    }
    if field.is_none() || Format::from_extension(name) == Some(Format::Jpeg) {
        let Image { width, height, pixels } =
            py.detach(|| shardpack_codec::decode(&data, Mode::Rgb, exif)).map_err(|error| bad(&error))?;
        return Ok(PyArray1::from_vec(py, pixels).reshape([height as usize, width as usize, 3])?.into_any());
    }
    let values = match sample.image().ok().filter(|_| exif) {
        Some(image) => py.detach(|| decode_upright_values(&data, &image)).map_err(|error| bad(&error))?,
        None => py.detach(|| shardpack_codec::decode_values(&data)).map_err(|error| bad(&error))?,
    };
    mask_to_python(py, values)
}
