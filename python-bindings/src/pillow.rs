//! Lends Pillow to the codec, for the images that it cannot decode itself.

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use shardpack_codec::fallback::{Picture, Refusal};

use crate::gil;

/// The mode, the width and height, the pixels and the palette.
type Decoded<'py> = (String, (u32, u32), Bound<'py, PyBytes>, Vec<u8>);

/// It is called without the GIL, on any thread.
pub(crate) fn decode(bytes: &[u8]) -> Result<Picture, Refusal> {
    let outcome = gil::attach(|py, _| match call(py, bytes) {
        Ok(picture) => picture.ok_or(Refusal::Unavailable),
        Err(error) if error.is_instance_of::<PyMemoryError>(py) => Err(Refusal::OutOfMemory),
        Err(error) => {
            if error.is_instance_of::<PyKeyboardInterrupt>(py) {
                gil::repeat_interrupt();
            }
            Err(Refusal::Failed(format!("Pillow says: {}", error.value(py))))
        }
    });
    outcome.unwrap_or(Err(Refusal::Failed("Python is exiting".into())))
}

fn call(py: Python<'_>, bytes: &[u8]) -> PyResult<Option<Picture>> {
    let module = py.import("shardpack._pillow")?;
    // Unlike `new`, this fails where there is no memory.
    let content = PyBytes::new_with(py, bytes.len(), |copy| {
        copy.copy_from_slice(bytes);
        Ok(())
    })?;
    let decoded: Option<Decoded> = gil::call_method(&module, "decode", (content,))?.extract()?;
    Ok(decoded.map(|(mode, size, data, palette)| Picture {
        size,
        mode,
        data: data.as_bytes().to_vec(),
        palette,
    }))
}

/// The usual extension of an image's format, by which its plugin is found.
#[pyfunction]
pub(crate) fn image_extension(content: &[u8]) -> Option<&'static str> {
    Some(shardpack_codec::probe(content).ok()?.format.extension())
}
