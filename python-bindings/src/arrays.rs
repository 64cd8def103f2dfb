//! Images and masks as NumPy arrays, and back.

use numpy::{Element, PyArray1, PyArray3, PyArrayMethods, PyReadonlyArray3};
use pyo3::exceptions::PyMemoryError;
use pyo3::prelude::*;
use shardpack_augment::{Array, ArrayData, Dtype, Form, Shape};
use shardpack_codec::memory::reserve;
use shardpack_codec::{ValueData, Values};

/// The name by which Python knows a form.
pub(crate) fn form_name(form: Form) -> &'static str {
    match form {
        Form::Pillow => "pillow",
        Form::Array => "array",
        Form::Tensor => "tensor",
        Form::TvImage => "tv_image",
    }
}

pub(crate) fn form_named(name: &str) -> Form {
    match name {
        "pillow" => Form::Pillow,
        "tensor" => Form::Tensor,
        "tv_image" => Form::TvImage,
        _ => Form::Array,
    }
}

fn shaped<'py, T: Element>(
    py: Python<'py>,
    shape: &[usize],
    values: Vec<T>,
) -> PyResult<Bound<'py, PyAny>> {
    Ok(PyArray1::from_vec(py, values).reshape(shape)?.into_any())
}

/// The shape's last dimension, that of the channels, is dropped if there is only one.
pub(crate) fn values_array<'py, T: Element>(
    py: Python<'py>,
    shape: &[usize],
    values: Vec<T>,
) -> PyResult<Bound<'py, PyAny>> {
    shaped(py, shape.strip_suffix(&[1]).unwrap_or(shape), values)
}

/// (H, W), or (H, W, C) for several channels.
pub(crate) fn mask_to_python(py: Python<'_>, mask: Values) -> PyResult<Bound<'_, PyAny>> {
    let shape = [mask.height as usize, mask.width as usize, mask.channels];
    match mask.data {
        ValueData::U8(values) => values_array(py, &shape, values),
        ValueData::U16(values) => values_array(py, &shape, values),
    }
}

/// The array is contiguous and (H, W, C).
pub(crate) fn mask_from_python(array: &Bound<'_, PyAny>) -> PyResult<Values> {
    let ([height, width, channels], data) = if holds::<u8>(array) {
        let (shape, values) = copied(array)?;
        (shape, ValueData::U8(values))
    } else {
        let (shape, values) = copied(array)?;
        (shape, ValueData::U16(values))
    };
    Ok(Values {
        height: height as u32,
        width: width as u32,
        channels,
        data,
    })
}

/// In the layout that it has.
pub(crate) fn image_to_python(py: Python<'_>, image: Array) -> PyResult<Bound<'_, PyAny>> {
    let shape = image.shape.dimensions(image.channels_first);
    match image.data {
        ArrayData::U8(values) => shaped(py, &shape, values),
        ArrayData::F16(values) => shaped(py, &shape, values),
        ArrayData::F32(values) => shaped(py, &shape, values),
    }
}

/// The array is contiguous and not empty, with one channel or three.
pub(crate) fn image_from_python(array: &Bound<'_, PyAny>, channels_first: bool) -> PyResult<Array> {
    let (dimensions, dtype, data) = if holds::<u8>(array) {
        let (dimensions, values) = copied(array)?;
        (dimensions, Dtype::U8, ArrayData::U8(values))
    } else if holds::<f32>(array) {
        let (dimensions, values) = copied(array)?;
        (dimensions, Dtype::F32, ArrayData::F32(values))
    } else {
        let (dimensions, values) = copied(array)?;
        (dimensions, Dtype::F16, ArrayData::F16(values))
    };
    let [first, second, third] = dimensions;
    let (channels, size) = if channels_first {
        (first, [second, third])
    } else {
        (third, [first, second])
    };
    let shape = Shape {
        size: size.map(|length| length as u32),
        channels,
        dtype,
    };
    Ok(Array {
        shape,
        channels_first,
        data,
    })
}

fn holds<T: Element>(array: &Bound<'_, PyAny>) -> bool {
    array.cast::<PyArray3<T>>().is_ok()
}

/// The dimensions and the values of a contiguous array of three.
pub(crate) fn copied<T: Element + Copy>(
    array: &Bound<'_, PyAny>,
) -> PyResult<([usize; 3], Vec<T>)> {
    let array: PyReadonlyArray3<T> = array.extract()?;
    let values = array.as_slice()?;
    let reservation = reserve(size_of_val(values));
    let _reservation = reservation.map_err(|error| PyMemoryError::new_err(error.to_string()))?;
    Ok((array.as_array().dim().into(), values.to_vec()))
}
