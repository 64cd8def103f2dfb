//! A sample's fields as arrays and Python values.

use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use shardpack_image::{Format, Image, Mode, ValueData};
use shardpack_reader::{Error, Field, Sample};

use crate::error::{raise, raise_lookup};

pub(crate) fn decode<'py>(
    py: Python<'py>,
    sample: &Sample,
    field: Option<&str>,
    exif: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let Field { name, data, .. } = sample.named_field(field).map_err(raise_lookup)?;
    let bad =
        |error| raise(sample.blame(Error::data(format!("its field {name} cannot be decoded: {error}"))));
    let (stem, extension) = name.rsplit_once('.').unwrap_or(("", name));
    if field.is_some() && Format::from_extension(extension).is_none() {
        let arguments = (name, PyBytes::new(py, &data), sample.describe());
        return py.import("shardpack._fields")?.call_method1("decode", arguments);
    }
    if field.is_none() || stem.is_empty() {
        let Image { width, height, pixels } =
            py.detach(|| shardpack_image::decode(&data, Mode::Rgb, exif)).map_err(bad)?;
        return Ok(PyArray1::from_vec(py, pixels).reshape([height as usize, width as usize, 3])?.into_any());
    }
    let values = py.detach(|| shardpack_image::decode_values(&data)).map_err(bad)?;
    let mut shape = vec![values.height as usize, values.width as usize];
    shape.extend((values.channels > 1).then_some(values.channels));
    Ok(match values.data {
        ValueData::U8(values) => PyArray1::from_vec(py, values).reshape(shape)?.into_any(),
        ValueData::U16(values) => PyArray1::from_vec(py, values).reshape(shape)?.into_any(),
    })
}
