//! A folder of a bucket or a web server, and the way to make requests about it.

use std::sync::Arc;

use object_store::path::Path;
use shardpack_runtime::{ErrorExt, PerProcess, Result};

use super::config::{Location, Settings, Variables, location_on_hub, object_key, use_own_provider};
use super::runtime;
use super::session::Session;
use crate::StorageOptions;
use crate::path::join;

/// Clones share the session.
#[derive(Clone)]
pub(crate) struct CloudFolder {
    pub(super) settings: Arc<Settings>,
    /// The folder within the bucket, with no `/` at either end.
    pub(super) prefix: Arc<str>,
    /// The same for every URL of this folder, and ending in `/`.
    pub(super) address: Arc<str>,
    session: Arc<PerProcess<Arc<Session>>>,
}

impl CloudFolder {
    /// The folder at `scheme://rest`, and that URL in a form that is safe to print.
    pub(crate) fn new(
        scheme: &str,
        rest: &str,
        options: &StorageOptions,
    ) -> Result<(Self, String)> {
        let env = Variables::of_process();
        let location = Location::parse(scheme, rest)?;
        let location = location_on_hub(&location, &env).unwrap_or(location);
        let given = Variables::of_options(options)?;
        let mut settings =
            Settings::gather(&location, &given, &env).map_err(|error| error.at(&location.shown))?;
        use_own_provider(&mut settings, options);
        let address = format!("{}/{}", settings.address, location.prefix);
        let folder = Self {
            settings: Arc::new(settings),
            prefix: location.prefix.into(),
            address: format!("{}/", address.trim_end_matches('/')).into(),
            session: Arc::default(),
        };
        Ok((folder, location.shown))
    }

    /// The key of the object at a path in this folder.
    pub(super) fn key(&self, path: &[u8]) -> Result<Path> {
        object_key(&join(self.prefix.as_bytes(), path))
    }

    pub(super) fn session(&self) -> Arc<Session> {
        let new_session = || Arc::new(Session::new(Arc::clone(&self.settings)));
        Arc::clone(self.session.get_or(new_session))
    }

    /// Runs an operation and waits for it.
    pub(super) fn run<T: Send + 'static, F>(
        &self,
        work: impl FnOnce(Arc<Session>) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        runtime::block_on(work(self.session()))
    }
}
