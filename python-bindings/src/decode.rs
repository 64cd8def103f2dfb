//! A sample's fields as arrays and Python values.

use pyo3::prelude::*;
use shardpack_loader_core::hosting::{decode_image_field, is_image_field};
use shardpack_reader_core::{Sample, SampleExt};
use shardpack_runtime::{Error, ErrorExt, Result};

use crate::arrays::mask_to_python;
use crate::buffer::bytes;
use crate::error::{raise, raise_about, raise_lookup};
use crate::gil::call_method;
use crate::warning::detach_decoding;

pub(crate) fn decode<'py>(
    py: Python<'py>,
    sample: &Sample,
    name: Option<&str>,
    exif: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let field = py
        .detach(|| sample.named_field(name))
        .map_err(raise_lookup)?;
    let is_main_image = name.is_none();
    if is_main_image || is_image_field(field.name) {
        let decode = || decode_image_field(sample, &field, is_main_image, exif);
        let values = detach_decoding(py, sample, decode)?;
        return mask_to_python(py, values.map_err(raise)?);
    }
    let data = bytes(py, sample, &field.data)?;
    let value = decode_in_python(field.name, data.as_any())?;
    value.map_err(|error| raise_about(py, sample, error))
}

/// A field that is no image, by its type. The inner error is the sample's fault.
pub(crate) fn decode_in_python<'py>(
    name: &str,
    data: &Bound<'py, PyAny>,
) -> PyResult<Result<Bound<'py, PyAny>>> {
    let decoders = data.py().import("shardpack._fields")?;
    let (value, reason): (_, Option<String>) =
        call_method(&decoders, "decode", (name, data))?.extract()?;
    let Some(reason) = reason else {
        return Ok(Ok(value));
    };
    let error = Error::data(format!("its field {name} cannot be decoded: {reason}"));
    Ok(Err(
        error.remedy(format!("sample['{name}'] gives its bytes"))
    ))
}
