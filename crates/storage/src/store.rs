//! The one type through which the other crates reach storage.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result, printable};

use crate::backend::Backend;
use crate::{Entry, File, Naming, Sink, StorageOptions, local, url};

/// A folder that holds a dataset or a source. Clones are cheap.
#[derive(Clone)]
pub struct Store {
    backend: Arc<dyn Backend>,
    location: Arc<OsStr>,
    options: Arc<StorageOptions>,
    shown: Arc<str>,
}

impl Store {
    /// The store at a path or URL, which need not exist yet. It only asks what kind of file system a path is on.
    pub fn new(location: impl AsRef<OsStr>) -> Result<Self> {
        Self::with_options(location, &StorageOptions::default())
    }

    /// As [`Self::new`], with settings that win over those of the environment.
    pub fn with_options(location: impl AsRef<OsStr>, options: &StorageOptions) -> Result<Self> {
        let location = &*url::plain_path(location.as_ref())?;
        let shown = printable(location.as_encoded_bytes());
        if location.is_empty() {
            return Err(Error::usage(
                "the location is empty; give the path of a folder",
            ));
        }
        if let Some((backend, shown)) = url::open(location, options)? {
            let options = Arc::new(options.clone());
            return Ok(Self {
                backend,
                location: location.into(),
                options,
                shown: shown.into(),
            });
        }
        let root = std::path::absolute(location).map_err(|error| Error::from(error).at(&shown))?;
        let location = OsString::from(&root).into();
        Ok(Self {
            backend: local::open(root, options).map_err(|error| error.at(&shown))?,
            location,
            options: Arc::new(options.clone()),
            shown: shown.into(),
        })
    }
}

/// What shardpack's own crates do with a [`Store`].
///
/// Paths are relative to the store, with `/` between the parts. Errors name the file.
pub trait StoreExt: Sized {
    /// A store that is served by other code, such as an archive's content, under the names of `self`.
    #[must_use]
    fn with_backend(&self, backend: Arc<dyn Backend>) -> Self;

    /// The folder that holds the file at a path or URL, and the file's name in it.
    fn of_file(location: impl AsRef<OsStr>, options: &StorageOptions) -> Result<(Self, Vec<u8>)>;

    /// The folder of this name in the one that holds this store.
    fn beside(&self, name: &str) -> Result<Self>;

    /// A location that opens this store again, from any working folder. It may hold a secret, so
    /// it is never to be printed or written down: the store's `Display` is for that.
    fn location(&self) -> &OsStr;

    /// The settings that the store was opened with.
    fn options(&self) -> &StorageOptions;

    /// The same by key. A value may be a secret.
    fn options_by_key(&self) -> &BTreeMap<String, String>;

    /// A name that is the same from any working folder, and holds no secret.
    fn identity(&self) -> String;

    /// Whether [`Self::rename`] is quick and happens in one step. On blob mounts and object stores
    /// it is missing, or a copy.
    fn renames(&self) -> bool;

    /// Whether a file appears whole or not at all, as on an object store.
    fn writes_whole(&self) -> bool;

    /// Which names a new file can have here.
    fn naming(&self) -> Naming;

    /// Fails, without a request, if this kind of store can only be read.
    fn check_writable(&self) -> Result<()>;

    /// A file's full name, safe to print.
    fn describe(&self, path: impl AsRef<[u8]>) -> String;

    /// Whether each request crosses a network, as on an NFS, SMB or FUSE mount.
    fn is_remote(&self) -> bool;

    /// How many small requests to keep in flight. Hiding latency takes more threads than cores.
    fn concurrency(&self) -> usize;

    /// Letters and digits that no other call gives, in any process, to name a file by.
    fn unique_name(&self) -> String;

    /// Whether `other` is this folder or lies inside it, by whatever links.
    fn contains(&self, other: &Self) -> bool;

    /// The way from here to a folder that this one [`Self::contains`], with a slash after each part.
    fn path_of(&self, other: &Self) -> Option<Vec<u8>>;

    /// The folder's path, if it is in the file system.
    fn local_path(&self) -> Option<&Path>;

    /// The sorted names directly in a folder; `""` is the store itself.
    fn names(&self, folder: impl AsRef<[u8]>) -> Result<Vec<Vec<u8>>>;

    /// Everything below the store, sorted by path. Links are followed. A path that is not `wanted`
    /// is listed as [`crate::EntryKind::Excluded`], and nothing below it is listed.
    fn walk(
        &self,
        threads: usize,
        wanted: impl Fn(&[u8]) -> bool + Sync,
        progress: &dyn Progress,
    ) -> Result<Vec<Entry>>;

    /// A file's size, or `None` if it does not exist.
    fn size(&self, path: impl AsRef<[u8]>) -> Result<Option<u64>>;

    /// What is at a path, if anything. Only a file system gives the stamp that [`Self::walk`] does.
    fn examine(&self, path: impl AsRef<[u8]>) -> Result<Option<crate::EntryKind>>;

    /// Opens a file for reads by range. If its size is not `bytes`, this or the first read fails
    /// with [`ErrorKind::Data`].
    fn open(&self, path: impl AsRef<[u8]>, bytes: u64) -> Result<Arc<dyn File>>;

    /// A whole file, or `None` if it does not exist. Fails with [`ErrorKind::Data`], before reading
    /// it, if it is larger than `most_bytes`.
    fn read(&self, path: impl AsRef<[u8]>, most_bytes: u64) -> Result<Option<Vec<u8>>>;

    /// Appends a whole file to `out` with the fewest requests. Fails with [`ErrorKind::Data`] if
    /// its size is not `bytes`.
    fn read_into(&self, path: impl AsRef<[u8]>, bytes: u64, out: &mut Vec<u8>) -> Result<()>;

    /// Creates a file and the folders above it. It never replaces a file or writes through a link.
    /// An object store reports a file in the way only when the sink is written to or finished.
    fn create(&self, path: impl AsRef<[u8]>) -> Result<Box<dyn Sink>>;

    /// As [`Self::create`], in place of any file that is there. Only a store that [`Self::writes_whole`]
    /// keeps the old file until the new one is finished.
    fn overwrite(&self, path: impl AsRef<[u8]>) -> Result<Box<dyn Sink>>;

    /// Fails as [`Self::create`] would because of something in the way, but writes nothing.
    fn check_creatable(&self, path: impl AsRef<[u8]>) -> Result<()>;

    /// Creates a durable file with these bytes, as [`Self::create`] does.
    fn write(&self, path: impl AsRef<[u8]>, bytes: &[u8]) -> Result<()>;

    /// Moves a file in one step, replacing any at `to`.
    fn rename(&self, from: impl AsRef<[u8]>, to: impl AsRef<[u8]>) -> Result<()>;

    /// Gives a small file new bytes, durably, if it still has the `expected` ones or for `None` does
    /// not exist. Otherwise it fails with [`ErrorKind::AlreadyExists`].
    ///
    /// With rename or a conditional put that is one step. Without, the bytes are first written to
    /// `spare`, and left there for readers to fall back on while the file is removed and written anew.
    /// A file system also uses names that begin with `spare` and a dot. Removing those is always safe.
    fn replace(&self, path: &str, expected: Option<&[u8]>, bytes: &[u8], spare: &str)
    -> Result<()>;

    /// Removes a file if it exists.
    fn remove(&self, path: impl AsRef<[u8]>) -> Result<()>;

    /// Removes a folder if it exists and is empty.
    fn remove_folder(&self, folder: impl AsRef<[u8]>) -> Result<()>;

    /// Makes the names in a folder survive a power cut.
    fn sync_folder(&self, folder: impl AsRef<[u8]>) -> Result<()>;

    /// Discards the parts that dead uploads of these files left, where the store can list them.
    fn abort_uploads(&self, paths: &[&str]) -> Result<()>;
}

impl StoreExt for Store {
    fn with_backend(&self, backend: Arc<dyn Backend>) -> Self {
        Self {
            backend,
            ..self.clone()
        }
    }

    fn of_file(location: impl AsRef<OsStr>, options: &StorageOptions) -> Result<(Self, Vec<u8>)> {
        let location = &*url::plain_path(location.as_ref())?;
        let split = match location.to_str().filter(|text| text.contains("://")) {
            Some(text) => url::split_last(text).map(|(folder, name)| (folder.into(), name)),
            None => {
                let path = Path::new(location);
                let folder = path
                    .parent()
                    .filter(|folder| !folder.as_os_str().is_empty())
                    .unwrap_or(Path::new("."));
                path.file_name().map(|name| {
                    (
                        folder.as_os_str().to_owned(),
                        name.as_encoded_bytes().to_vec(),
                    )
                })
            }
        };
        match split {
            Some((folder, name)) => Ok((Self::with_options(folder, options)?, name)),
            None => Err(Error::usage("it names no file")
                .at(Self::with_options(location, options)?.to_string())),
        }
    }

    fn beside(&self, name: &str) -> Result<Self> {
        let (above, _) = Self::of_file(self.location(), self.options())?;
        let location = match above.local_path() {
            Some(path) => path.join(name).into(),
            None => OsString::from(url::join(&above.location.to_string_lossy(), name)),
        };
        Self::with_options(location, self.options())
    }

    fn location(&self) -> &OsStr {
        &self.location
    }

    fn options(&self) -> &StorageOptions {
        &self.options
    }

    fn options_by_key(&self) -> &BTreeMap<String, String> {
        self.options.by_key()
    }

    fn identity(&self) -> String {
        self.local_path().map_or_else(
            || self.to_string(),
            |path| printable(path.as_os_str().as_encoded_bytes()),
        )
    }

    fn renames(&self) -> bool {
        self.backend.renames()
    }

    fn writes_whole(&self) -> bool {
        self.backend.writes_whole()
    }

    fn naming(&self) -> Naming {
        self.backend.naming()
    }

    fn check_writable(&self) -> Result<()> {
        self.on("", |_| self.backend.check_writable())
    }

    fn describe(&self, path: impl AsRef<[u8]>) -> String {
        match path.as_ref() {
            [] => self.shown.to_string(),
            path => format!(
                "{}/{}",
                self.shown.trim_end_matches(std::path::is_separator),
                printable(path)
            ),
        }
    }

    fn is_remote(&self) -> bool {
        self.backend.is_remote()
    }

    fn concurrency(&self) -> usize {
        self.backend.concurrency()
    }

    fn unique_name(&self) -> String {
        self.backend.unique_name()
    }

    fn contains(&self, other: &Self) -> bool {
        self.path_of(other).is_some()
    }

    fn path_of(&self, other: &Self) -> Option<Vec<u8>> {
        if let Some((outer, inner)) = self.backend.address().zip(other.backend.address()) {
            return inner.strip_prefix(outer).map(Vec::from);
        }
        let [outer, inner] = [self, other].map(|store| store.backend.real_path());
        let inner = inner?;
        Some(
            inner
                .strip_prefix(outer?)
                .ok()?
                .iter()
                .flat_map(|part| [part.as_encoded_bytes(), b"/"].concat())
                .collect(),
        )
    }

    fn local_path(&self) -> Option<&Path> {
        self.backend.local_path()
    }

    fn names(&self, folder: impl AsRef<[u8]>) -> Result<Vec<Vec<u8>>> {
        let mut names = self.on(folder, |folder| self.backend.names(folder))?;
        names.sort_unstable();
        Ok(names)
    }

    fn walk(
        &self,
        threads: usize,
        wanted: impl Fn(&[u8]) -> bool + Sync,
        progress: &dyn Progress,
    ) -> Result<Vec<Entry>> {
        let mut entries = self.on("", |_| self.backend.walk(threads, &wanted, progress))?;
        entries.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(entries)
    }

    fn size(&self, path: impl AsRef<[u8]>) -> Result<Option<u64>> {
        if_found(self.on(path, |path| self.backend.size(path)))
    }

    fn examine(&self, path: impl AsRef<[u8]>) -> Result<Option<crate::EntryKind>> {
        if_found(self.on(path, |path| self.backend.examine(path)))
    }

    fn open(&self, path: impl AsRef<[u8]>, bytes: u64) -> Result<Arc<dyn File>> {
        self.on(path, |path| {
            self.backend.open(path, bytes, self.describe(path))
        })
        .map(Arc::from)
    }

    fn read(&self, path: impl AsRef<[u8]>, most_bytes: u64) -> Result<Option<Vec<u8>>> {
        if_found(self.on(path, |path| self.backend.read(path, most_bytes)))
    }

    fn read_into(&self, path: impl AsRef<[u8]>, bytes: u64, out: &mut Vec<u8>) -> Result<()> {
        self.on(path, |path| self.backend.read_into(path, bytes, out))
    }

    fn create(&self, path: impl AsRef<[u8]>) -> Result<Box<dyn Sink>> {
        self.on(path, |path| self.backend.create(path, self.describe(path)))
    }

    fn overwrite(&self, path: impl AsRef<[u8]>) -> Result<Box<dyn Sink>> {
        self.on(path, |path| {
            self.backend.overwrite(path, self.describe(path))
        })
    }

    fn check_creatable(&self, path: impl AsRef<[u8]>) -> Result<()> {
        self.on(path, |path| self.backend.check_creatable(path))
    }

    fn write(&self, path: impl AsRef<[u8]>, bytes: &[u8]) -> Result<()> {
        let mut sink = self.create(path)?;
        sink.write(bytes)?;
        sink.finish()
    }

    fn rename(&self, from: impl AsRef<[u8]>, to: impl AsRef<[u8]>) -> Result<()> {
        self.on(from, |from| self.backend.rename(from, to.as_ref()))
    }

    fn replace(
        &self,
        path: &str,
        expected: Option<&[u8]>,
        bytes: &[u8],
        spare: &str,
    ) -> Result<()> {
        self.on(path, |path| {
            self.backend
                .replace(path, expected, bytes, spare.as_bytes())
        })
    }

    fn remove(&self, path: impl AsRef<[u8]>) -> Result<()> {
        if_found(self.on(path, |path| self.backend.remove(path))).map(drop)
    }

    fn remove_folder(&self, folder: impl AsRef<[u8]>) -> Result<()> {
        if_found(self.on(folder, |folder| self.backend.remove_folder(folder))).map(drop)
    }

    fn sync_folder(&self, folder: impl AsRef<[u8]>) -> Result<()> {
        self.on(folder, |folder| self.backend.sync_folder(folder))
    }

    fn abort_uploads(&self, paths: &[&str]) -> Result<()> {
        self.on("", |_| self.backend.abort_uploads(paths))
    }
}

impl Store {
    fn on<T>(
        &self,
        path: impl AsRef<[u8]>,
        operation: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<T> {
        operation(path.as_ref()).map_err(|error| error.at(self.describe(path)))
    }
}

pub(crate) fn if_found<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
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
