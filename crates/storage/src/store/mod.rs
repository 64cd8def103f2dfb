//! The one type through which the other crates reach storage.
//!
//! What is promised of a [`Store`] is here. All that is done with one is in [`StoreExt`].

mod ext;
mod named;

use std::ffi::OsStr;
use std::fmt;
use std::sync::Arc;

use shardpack_runtime::{Error, ErrorExt, Result, printable};

use crate::{Backend, StorageOptions, local, url};

pub use ext::StoreExt;

/// A folder that holds a dataset or a source. Clones are cheap.
#[derive(Clone)]
pub struct Store {
    backend: Arc<dyn Backend>,
    /// It may hold a secret.
    location: Arc<OsStr>,
    options: Arc<StorageOptions>,
    /// The location in a form that is safe to print.
    shown: Arc<str>,
}

impl Store {
    /// The store at a path or URL, which need not exist yet. It only asks what kind of file system
    /// a path is on.
    pub fn new(location: impl AsRef<OsStr>) -> Result<Self> {
        Self::with_options(location, &StorageOptions::default())
    }

    /// As [`Self::new`], with settings that win over those of the environment.
    pub fn with_options(location: impl AsRef<OsStr>, options: &StorageOptions) -> Result<Self> {
        let location = &*url::plain_path(location.as_ref())?;
        if location.is_empty() {
            return Err(Error::usage("the location is empty").remedy("give the path of a folder"));
        }
        if let Some((backend, shown)) = url::open(location, options)? {
            return Ok(Self {
                backend,
                location: location.into(),
                options: Arc::new(options.clone()),
                shown: shown.into(),
            });
        }
        let shown = printable(location.as_encoded_bytes());
        let root = std::path::absolute(location).map_err(|error| Error::from(error).at(&shown))?;
        let location = root.as_os_str().into();
        let backend = local::open(root, options).map_err(|error| error.at(&shown))?;
        Ok(Self {
            backend,
            location,
            options: Arc::new(options.clone()),
            shown: shown.into(),
        })
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.shown).finish()
    }
}
