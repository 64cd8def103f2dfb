//! The operations on a store. The trait and its implementation list them in the same groups:
//! locations, properties, listing, reading, and writing.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::Arc;

#[cfg(doc)]
use shardpack_runtime::ErrorKind;
use shardpack_runtime::{Error, ErrorExt, Progress, Result, printable};

use super::Store;
use crate::errors::if_found;
use crate::{Backend, Entry, EntryKind, File, Naming, SignInReport, Sink, StorageOptions, url};

/// What shardpack's own crates do with a [`Store`].
///
/// Paths are relative to the store, with `/` between the parts. Errors name the file.
pub trait StoreExt: Sized {
    // Locations

    /// A store that is served by other code, such as an archive's content, under the names of
    /// `self`.
    #[must_use]
    fn with_backend(&self, backend: Arc<dyn Backend>) -> Self;

    /// The folder that holds the file at a path or URL, and the file's name in it.
    fn of_file(location: impl AsRef<OsStr>, options: &StorageOptions) -> Result<(Self, Vec<u8>)>;

    /// The folder of this name in the one that holds this store.
    fn beside(&self, name: &str) -> Result<Self>;

    /// The store at a location that this one's manifest names. That may be somebody else's, so the
    /// user's credentials go only to a cloud's own domain, a configured endpoint or this store's
    /// own host.
    fn named_by_manifest(&self, location: &str) -> Result<Self>;

    /// A location that opens this store again, from any working folder. It may hold a secret, so
    /// it is never to be printed or written down: the store's `Display` is for that.
    ///
    /// Once a store on the Hugging Face Hub has been read, this names the commit that it reads.
    fn location(&self) -> &OsStr;

    /// The folder's path, if it is in the file system.
    fn local_path(&self) -> Option<&Path>;

    /// The settings that the store was opened with.
    fn options(&self) -> &StorageOptions;

    /// The same by key. A value may be a secret.
    fn options_by_key(&self) -> &BTreeMap<String, String>;

    /// A name that is the same from any working folder, and holds no secret.
    fn identity(&self) -> String;

    /// As [`Self::identity`], with the commit that [`Self::location`] names.
    fn pinned_identity(&self) -> String;

    /// A file's full name, safe to print.
    fn describe(&self, path: impl AsRef<[u8]>) -> String;

    /// Whether `other` is this folder or lies inside it, by whatever links.
    fn contains(&self, other: &Self) -> bool;

    /// The way from here to a folder that this one [`Self::contains`], with a slash after each
    /// part.
    fn path_of(&self, other: &Self) -> Option<Vec<u8>>;

    // Properties

    /// Whether each request crosses a network, as on an NFS, SMB or FUSE mount.
    fn is_remote(&self) -> bool;

    /// How many small requests to keep in flight. Hiding latency takes more threads than cores.
    fn concurrency(&self) -> usize;

    /// Whether [`Self::rename`] is quick and happens in one step. On blob mounts and object stores
    /// it is missing, or a copy.
    fn renames(&self) -> bool;

    /// Whether a file appears whole or not at all, as on an object store.
    fn writes_whole(&self) -> bool;

    /// Which names a new file can have here.
    fn naming(&self) -> Naming;

    /// Fails, without a request, if this kind of store can only be read.
    fn check_writable(&self) -> Result<()>;

    /// Who its requests are made as, or `None` in the file system. It may wait for a sign-in.
    fn sign_in(&self) -> Result<Option<SignInReport>>;

    // Listing

    /// The sorted names directly in a folder; `""` is the store itself.
    fn names(&self, folder: impl AsRef<[u8]>) -> Result<Vec<Vec<u8>>>;

    /// Everything below the store, sorted by path. Links are followed. A path that is not `wanted`
    /// is listed as [`EntryKind::Excluded`], and nothing below it is listed.
    fn walk(
        &self,
        threads: usize,
        wanted: impl Fn(&[u8]) -> bool + Sync,
        progress: &dyn Progress,
    ) -> Result<Vec<Entry>>;

    /// A file's size, or `None` if it does not exist.
    fn size(&self, path: impl AsRef<[u8]>) -> Result<Option<u64>>;

    /// What is at a path, if anything. Only a file system gives the stamp that [`Self::walk`] does.
    fn examine(&self, path: impl AsRef<[u8]>) -> Result<Option<EntryKind>>;

    // Reading

    /// Opens a file for reads by range. If its size is not `bytes`, this or the first read fails
    /// with [`ErrorKind::Data`].
    fn open(&self, path: impl AsRef<[u8]>, bytes: u64) -> Result<Arc<dyn File>>;

    /// A whole file, or `None` if it does not exist. Fails with [`ErrorKind::Data`], before reading
    /// it, if it is larger than `max_bytes`.
    fn read(&self, path: impl AsRef<[u8]>, max_bytes: u64) -> Result<Option<Vec<u8>>>;

    /// Appends a whole file to `out` with the fewest requests. Fails with [`ErrorKind::Data`] if
    /// its size is not `bytes`.
    fn read_into(&self, path: impl AsRef<[u8]>, bytes: u64, out: &mut Vec<u8>) -> Result<()>;

    // Writing

    /// Letters and digits that no other call gives, in any process, to name a file by.
    fn unique_name(&self) -> String;

    /// Creates a file and the folders above it. It never replaces a file or writes through a link.
    /// An object store reports a file in the way only when the sink is written to or finished.
    fn create(&self, path: impl AsRef<[u8]>) -> Result<Box<dyn Sink>>;

    /// As [`Self::create`], in place of any file that is there. Only a store that
    /// [`Self::writes_whole`] keeps the old file until the new one is finished.
    fn overwrite(&self, path: impl AsRef<[u8]>) -> Result<Box<dyn Sink>>;

    /// Fails as [`Self::create`] would because of something in the way, but writes nothing.
    fn check_creatable(&self, path: impl AsRef<[u8]>) -> Result<()>;

    /// Creates a durable file with these bytes, as [`Self::create`] does.
    fn write(&self, path: impl AsRef<[u8]>, bytes: &[u8]) -> Result<()>;

    /// Moves a file in one step, replacing any at `to`.
    fn rename(&self, from: impl AsRef<[u8]>, to: impl AsRef<[u8]>) -> Result<()>;

    /// Gives a small file new bytes, durably, if it still has the `expected` ones or for `None`
    /// does not exist. Otherwise it fails with [`ErrorKind::AlreadyExists`].
    ///
    /// With rename or a conditional put that is one step. Without, the bytes are first written to
    /// `spare`, and left there for readers to fall back on while the file is removed and written
    /// anew. A file system also uses names that begin with `spare` and a dot. Removing those is
    /// always safe.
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
    // Locations

    fn with_backend(&self, backend: Arc<dyn Backend>) -> Self {
        Self {
            backend,
            ..self.clone()
        }
    }

    fn of_file(location: impl AsRef<OsStr>, options: &StorageOptions) -> Result<(Self, Vec<u8>)> {
        let location = &*url::plain_path(location.as_ref())?;
        let Some((folder, name)) = split_off_name(location) else {
            let whole = Self::with_options(location, options)?;
            return Err(Error::usage("it names no file").at(whole.to_string()));
        };
        Ok((Self::with_options(folder, options)?, name))
    }

    fn beside(&self, name: &str) -> Result<Self> {
        let (above, _) = Self::of_file(self.location(), self.options())?;
        let location = match above.local_path() {
            Some(path) => path.join(name).into(),
            None => OsString::from(url::join(&above.location.to_string_lossy(), name)),
        };
        Self::with_options(location, self.options())
    }

    fn named_by_manifest(&self, location: &str) -> Result<Self> {
        self.open_named(location)
    }

    fn location(&self) -> &OsStr {
        match self.backend.pinned_location() {
            Some(pinned) => pinned.as_ref(),
            None => &self.location,
        }
    }

    fn local_path(&self) -> Option<&Path> {
        self.backend.local_path()
    }

    fn options(&self) -> &StorageOptions {
        &self.options
    }

    fn options_by_key(&self) -> &BTreeMap<String, String> {
        self.options.by_key()
    }

    fn identity(&self) -> String {
        match self.local_path() {
            Some(path) => printable(path.as_os_str().as_encoded_bytes()),
            None => self.to_string(),
        }
    }

    fn pinned_identity(&self) -> String {
        match self.backend.pinned_location() {
            Some(pinned) => pinned.into(),
            None => self.identity(),
        }
    }

    fn describe(&self, path: impl AsRef<[u8]>) -> String {
        let path = path.as_ref();
        if path.is_empty() {
            return self.shown.to_string();
        }
        let folder = self.shown.trim_end_matches(std::path::is_separator);
        format!("{folder}/{}", printable(path))
    }

    fn contains(&self, other: &Self) -> bool {
        self.path_of(other).is_some()
    }

    fn path_of(&self, other: &Self) -> Option<Vec<u8>> {
        if let (Some(outer), Some(inner)) = (self.backend.address(), other.backend.address()) {
            return inner.strip_prefix(outer).map(Vec::from);
        }
        let outer = self.backend.real_path()?;
        let inner = other.backend.real_path()?;
        let mut path = Vec::new();
        for part in inner.strip_prefix(outer).ok()? {
            path.extend_from_slice(part.as_encoded_bytes());
            path.push(b'/');
        }
        Some(path)
    }

    // Properties

    fn is_remote(&self) -> bool {
        self.backend.is_remote()
    }

    fn concurrency(&self) -> usize {
        self.backend.concurrency()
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

    fn sign_in(&self) -> Result<Option<SignInReport>> {
        self.on("", |_| self.backend.sign_in())
    }

    // Listing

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

    fn examine(&self, path: impl AsRef<[u8]>) -> Result<Option<EntryKind>> {
        if_found(self.on(path, |path| self.backend.examine(path)))
    }

    // Reading

    fn open(&self, path: impl AsRef<[u8]>, bytes: u64) -> Result<Arc<dyn File>> {
        self.on(path, |path| {
            let file = self.backend.open(path, bytes, self.describe(path))?;
            Ok(Arc::from(file))
        })
    }

    fn read(&self, path: impl AsRef<[u8]>, max_bytes: u64) -> Result<Option<Vec<u8>>> {
        if_found(self.on(path, |path| self.backend.read(path, max_bytes)))
    }

    fn read_into(&self, path: impl AsRef<[u8]>, bytes: u64, out: &mut Vec<u8>) -> Result<()> {
        self.on(path, |path| self.backend.read_into(path, bytes, out))
    }

    // Writing

    fn unique_name(&self) -> String {
        self.backend.unique_name()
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
        let spare = spare.as_bytes();
        self.on(path, |path| {
            self.backend.replace(path, expected, bytes, spare)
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
    /// Runs an operation on a path, and names that path in its error.
    fn on<T>(
        &self,
        path: impl AsRef<[u8]>,
        operation: impl FnOnce(&[u8]) -> Result<T>,
    ) -> Result<T> {
        operation(path.as_ref()).map_err(|error| error.at(self.describe(path)))
    }
}

/// The folder of a path or URL, and the last name in it.
fn split_off_name(location: &OsStr) -> Option<(OsString, Vec<u8>)> {
    if let Some(url) = location.to_str()
        && url.contains("://")
    {
        let (folder, name) = url::split_last(url)?;
        return Some((folder.into(), name));
    }
    let path = Path::new(location);
    let name = path.file_name()?.as_encoded_bytes().to_vec();
    let folder = match path.parent() {
        Some(folder) if !folder.as_os_str().is_empty() => folder,
        _ => Path::new("."),
    };
    Some((folder.into(), name))
}
