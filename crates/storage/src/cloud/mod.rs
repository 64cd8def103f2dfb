//! Object stores and web servers.
//!
//! `object_store` speaks the protocols and signs the requests. Above it lie our retries and
//! deadlines (`link`), and beneath it our HTTP client (`transport`). Text that anyone else wrote
//! passes through `scrub` before it becomes an error.

mod aws;
mod aws_profile;
mod azure;
mod client;
mod fault;
mod fetch;
mod gate;
mod get;
mod google;
mod leftovers;
mod link;
mod list;
mod location;
mod options;
mod quirks;
mod refusal;
mod runtime;
mod scrub;
mod settings;
mod stragglers;
mod transport;
mod upload;
mod watch;

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use object_store::path::Path;
use object_store::{ClientConfigKey, PutMode};
use shardpack_runtime::{Error, ErrorExt, ErrorKind, PerProcess, Progress, Result};

use self::fetch::Want;
use self::link::Link;
use self::location::Location;
use self::options::{Variables, is_true};
use self::settings::{Provider, Settings};
use self::upload::Upload;
use self::watch::Watch;
use crate::backend::{Backend, Filter};
use crate::{Entry, File, Sink, StorageOptions, buffer};

#[derive(Clone)]
pub(crate) struct Cloud {
    settings: Arc<Settings>,
    link: Arc<PerProcess<Arc<Link>>>,
    prefix: Arc<str>,
    address: Arc<str>,
}

impl Cloud {
    /// The back end for `scheme://rest`, and that URL in a form that is safe to print.
    pub(crate) fn new(
        scheme: &str,
        rest: &str,
        options: &StorageOptions,
    ) -> Result<(Self, String)> {
        let location = Location::parse(scheme, rest)?;
        let settings = Settings::gather(
            &location,
            &Variables::of_options(options)?,
            &Variables::of_process(),
        )
        .map_err(|error| error.at(&location.shown))?;
        let forbids_http = settings
            .http
            .get(&ClientConfigKey::AllowHttp)
            .is_some_and(|value| !is_true(value));
        if forbids_http && settings.address.starts_with("http://") {
            return Err(
                Error::usage("its endpoint is plain http, and allow_http is off")
                    .at(location.shown),
            );
        }
        let address = format!("{}/{}", settings.address, location.prefix);
        let address = format!("{}/", address.trim_end_matches('/')).into();
        let cloud = Self {
            settings: Arc::new(settings),
            link: Arc::default(),
            prefix: location.prefix.into(),
            address,
        };
        Ok((cloud, location.shown))
    }

    fn is_web(&self) -> bool {
        matches!(self.settings.provider, Provider::Web(_))
    }

    fn key(&self, path: &[u8]) -> Result<Path> {
        let slash: &[u8] = if self.prefix.is_empty() || path.is_empty() {
            b""
        } else {
            b"/"
        };
        location::key(&[self.prefix.as_bytes(), slash, path].concat())
    }

    fn link(&self) -> Arc<Link> {
        Arc::clone(
            self.link
                .get_or(|| Arc::new(Link::new(Arc::clone(&self.settings)))),
        )
    }

    fn run<T: Send + 'static, F>(&self, work: impl FnOnce(Arc<Link>) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        runtime::start(work(self.link()))?.wait()
    }

    /// An object's size, or `None` if the object stands for a folder.
    fn file_size(&self, path: &[u8]) -> Result<Option<u64>> {
        let key = self.key(path)?;
        self.run(|link| async move { get::size(&link, &key).await })
    }

    fn fetch(&self, key: Path, want: Want) -> Result<Vec<u8>> {
        self.run(|link| async move { Ok(fetch::fetch(&link, &key, &want).await?.content) })
    }
}

struct Object {
    cloud: Cloud,
    key: Path,
    bytes: u64,
    name: String,
}

impl File for Object {
    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if range.end > self.bytes {
            return Err(Error::data(format!(
                "it ends at byte {}, before byte {}",
                self.bytes, range.end
            ))
            .at(&self.name));
        }
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let content = self
            .cloud
            .fetch(self.key.clone(), Want::Range(range, self.bytes));
        content
            .map(buffer::share)
            .map_err(|error| error.at(&self.name))
    }
}

impl Backend for Cloud {
    fn address(&self) -> Option<&str> {
        Some(&self.address)
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn writes_whole(&self) -> bool {
        true
    }

    fn check_writable(&self) -> Result<()> {
        if self.is_web() {
            Err(client::read_only())
        } else {
            Ok(())
        }
    }

    fn names(&self, folder: &[u8]) -> Result<Vec<Vec<u8>>> {
        let mut names: Vec<_> = self
            .list(folder, false, &())?
            .iter()
            .map(|entry| list::name(&entry.path).to_vec())
            .collect();
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    fn walk(
        &self,
        threads: usize,
        wanted: Filter<'_>,
        progress: &dyn Progress,
    ) -> Result<Vec<Entry>> {
        self.walk_tree(threads, wanted, progress)
    }

    fn size(&self, path: &[u8]) -> Result<u64> {
        Ok(self.file_size(path)?.unwrap_or(0))
    }

    fn open(&self, path: &[u8], bytes: u64, name: String) -> Result<Box<dyn File>> {
        Ok(Box::new(Object {
            cloud: self.clone(),
            key: self.key(path)?,
            bytes,
            name,
        }))
    }

    fn read(&self, path: &[u8], most_bytes: u64) -> Result<Vec<u8>> {
        self.fetch(self.key(path)?, Want::Whole(most_bytes))
    }

    fn read_into(&self, path: &[u8], bytes: u64, out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(&buffer::share(
            self.fetch(self.key(path)?, Want::Range(0..bytes, bytes))?,
        ));
        Ok(())
    }

    fn create(&self, path: &[u8], name: String) -> Result<Box<dyn Sink>> {
        self.check_writable()?;
        Ok(Box::new(Upload::new(
            self.link(),
            self.key(path)?,
            PutMode::Create,
            name,
        )))
    }

    fn overwrite(&self, path: &[u8], name: String) -> Result<Box<dyn Sink>> {
        self.check_writable()?;
        Ok(Box::new(Upload::new(
            self.link(),
            self.key(path)?,
            PutMode::Overwrite,
            name,
        )))
    }

    fn check_creatable(&self, path: &[u8]) -> Result<()> {
        self.check_writable()?;
        let key = self.key(path)?;
        self.run(|link| async move { upload::check_absent(&link, &key).await })
    }

    fn rename(&self, _: &[u8], _: &[u8]) -> Result<()> {
        Err(Error::usage("an object store cannot rename"))
    }

    fn replace(&self, path: &[u8], expected: Option<&[u8]>, bytes: &[u8], _: &[u8]) -> Result<()> {
        self.check_writable()?;
        let (key, expected, content) = (
            self.key(path)?,
            expected.map(Vec::from),
            Bytes::copy_from_slice(bytes),
        );
        self.run(|link| async move { upload::replace(&link, &key, expected, content).await })
    }

    fn remove(&self, path: &[u8]) -> Result<()> {
        self.check_writable()?;
        let key = self.key(path)?;
        self.run(|link| async move {
            let key = &key;
            link.persist(
                &Watch::new(),
                |client| async move { client.delete(key).await },
            )
            .await
        })
    }

    fn abort_uploads(&self, paths: &[&str]) -> Result<()> {
        let keys = paths
            .iter()
            .map(|path| self.key(path.as_bytes()))
            .collect::<Result<_>>()?;
        self.run(|link| async move { leftovers::abort_all(&link, keys).await })
    }

    /// Only ADLS has folders that outlast their files.
    fn remove_folder(&self, folder: &[u8]) -> Result<()> {
        let key = self.key(folder)?;
        if !matches!(self.settings.provider, Provider::Azure(_)) || key.as_ref().is_empty() {
            return self.check_writable();
        }
        match self.file_size(folder)?.is_none() && self.names(folder)?.is_empty() {
            true => self.remove(folder).or_else(|error| {
                if error.kind() == ErrorKind::Interrupted {
                    Err(error)
                } else {
                    Ok(())
                }
            }),
            false => Ok(()),
        }
    }
}
