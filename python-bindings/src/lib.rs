//! `shardpack._native`: converts arguments, releases the GIL, calls the crates and converts back.
//!
//! `python/shardpack/_native.pyi` documents what is exported here. The package wraps it:
//!
//! ```python
//! import shardpack as sp
//!
//! sp.pack("images", "shards")      # jobs.rs
//! sample = sp.open("shards")[0]    # dataset.rs, sample.rs
//! ```

mod arrays;
mod batch;
mod buffer;
mod columns;
mod dataset;
mod decode;
mod error;
mod gil;
mod host;
mod indices;
mod jobs;
mod loader;
mod location;
mod mix;
mod mount;
mod objects;
mod pack_options;
mod pillow;
mod program;
mod provider;
mod sample;
mod step_objects;
mod warning;
mod writer;

#[pyo3::pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::dataset::{Dataset, open, reopen};
    #[pymodule_export]
    use crate::jobs::{copy, edit, export, index, pack, run, run_pack, unpack, validate};
    #[pymodule_export]
    use crate::mount::mount;
    #[pymodule_export]
    use crate::objects::receive_objects;
    #[pymodule_export]
    use crate::pillow::image_extension;
    #[pymodule_export]
    use crate::program::{Program, mix};
    #[pymodule_export]
    use crate::sample::{Sample, receive_sample};
    #[pymodule_export]
    use crate::{
        batch::Batch,
        loader::{Loader, size_in_bytes},
        mix::Mix,
        objects::Objects,
        writer::Writer,
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        shardpack_runtime::interrupt::set_hook(crate::error::signal_handler_raised);
        shardpack_runtime::warning::set_hook(crate::warning::keep);
        shardpack_codec::fallback::set_hook(crate::pillow::decode);
        let end_calls = wrap_pyfunction!(crate::gil::end_calls, module)?;
        let atexit = module.py().import("atexit")?;
        atexit.call_method1("register", (end_calls,))?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
