//! The blocking interface to a folder of a bucket or a web server.

use std::ops::Range;

use bytes::Bytes;
use object_store::PutMode;
use object_store::path::Path;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Progress, Result};

use super::client::{hub_read_only, read_only};
use super::config::Provider;
use super::folder::CloudFolder;
use super::operations::read::{self, Extent};
use super::operations::upload::Upload;
use super::operations::{get, list, put, unfinished_uploads};
use super::session::retry::retry;
use super::transport::Trace;
use crate::path::file_name;
use crate::{Backend, Entry, EntryKind, File, Filter, SignInReport, Sink, buffer};

impl CloudFolder {
    fn download(&self, key: Path, extent: Extent) -> Result<Vec<u8>> {
        self.run(|session| async move {
            let download = read::read(&session, &key, &extent).await?;
            Ok(download.content)
        })
    }

    fn upload(&self, path: &[u8], mode: PutMode, name: String) -> Result<Box<dyn Sink>> {
        self.check_writable()?;
        let key = self.key(path)?;
        Ok(Box::new(Upload::new(self.session(), key, mode, name)))
    }
}

impl Backend for CloudFolder {
    fn address(&self) -> Option<&str> {
        Some(&self.address)
    }

    fn pinned_location(&self) -> Option<&str> {
        Some(&self.settings.hub()?.pinned()?.location)
    }

    fn is_remote(&self) -> bool {
        true
    }

    fn writes_whole(&self) -> bool {
        true
    }

    fn check_writable(&self) -> Result<()> {
        match self.settings.provider {
            Provider::Web(_) => Err(read_only()),
            Provider::Hub(_) => Err(hub_read_only()),
            _ => Ok(()),
        }
    }

    fn sign_in(&self) -> Result<Option<SignInReport>> {
        self.run(|session| async move { session.sign_in_report().await.map(Some) })
    }

    fn names(&self, folder: &[u8]) -> Result<Vec<Vec<u8>>> {
        let entries = list::list(self, folder, list::Depth::Children, &())?;
        let mut names: Vec<_> = entries
            .iter()
            .filter(|entry| !matches!(entry.kind, EntryKind::Unreadable(_)))
            .map(|entry| file_name(&entry.path).to_vec())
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
        list::walk(self, threads, wanted, progress)
    }

    fn size(&self, path: &[u8]) -> Result<u64> {
        Ok(get::file_size(self, path)?.unwrap_or(0))
    }

    fn open(&self, path: &[u8], bytes: u64, name: String) -> Result<Box<dyn File>> {
        Ok(Box::new(Object {
            folder: self.clone(),
            key: self.key(path)?,
            bytes,
            name,
        }))
    }

    fn read(&self, path: &[u8], max_bytes: u64) -> Result<Vec<u8>> {
        self.download(self.key(path)?, Extent::Whole { max_bytes })
    }

    fn read_into(&self, path: &[u8], bytes: u64, out: &mut Vec<u8>) -> Result<()> {
        let content = self.download(self.key(path)?, Extent::range(0..bytes, bytes))?;
        // Sharing it gives the buffer back to the pool.
        out.extend_from_slice(&buffer::share(content));
        Ok(())
    }

    fn create(&self, path: &[u8], name: String) -> Result<Box<dyn Sink>> {
        self.upload(path, PutMode::Create, name)
    }

    fn overwrite(&self, path: &[u8], name: String) -> Result<Box<dyn Sink>> {
        self.upload(path, PutMode::Overwrite, name)
    }

    fn check_creatable(&self, path: &[u8]) -> Result<()> {
        self.check_writable()?;
        let key = self.key(path)?;
        self.run(|session| async move { put::check_absent(&session, &key).await })
    }

    fn rename(&self, _: &[u8], _: &[u8]) -> Result<()> {
        Err(Error::usage("an object store cannot rename"))
    }

    fn replace(&self, path: &[u8], expected: Option<&[u8]>, bytes: &[u8], _: &[u8]) -> Result<()> {
        self.check_writable()?;
        let key = self.key(path)?;
        let expected = expected.map(Vec::from);
        let content = Bytes::copy_from_slice(bytes);
        self.run(|session| async move { put::replace(&session, &key, expected, content).await })
    }

    fn remove(&self, path: &[u8]) -> Result<()> {
        self.check_writable()?;
        let key = self.key(path)?;
        self.run(|session| async move {
            let key = &key;
            retry(&session, &Trace::new(), |client| async move {
                client.delete(key).await
            })
            .await
        })
    }

    /// Only ADLS has folders that outlast their files.
    fn remove_folder(&self, folder: &[u8]) -> Result<()> {
        let is_container = self.key(folder)?.as_ref().is_empty();
        let is_azure = matches!(self.settings.provider, Provider::Azure(_));
        if is_container || !is_azure {
            return self.check_writable();
        }
        let is_folder = get::file_size(self, folder)?.is_none();
        if !is_folder || !self.names(folder)?.is_empty() {
            return Ok(());
        }
        match self.remove(folder) {
            Err(error) if error.kind() == ErrorKind::Interrupted => Err(error),
            _ => Ok(()),
        }
    }

    fn abort_uploads(&self, paths: &[&str]) -> Result<()> {
        let keys = paths
            .iter()
            .map(|path| self.key(path.as_bytes()))
            .collect::<Result<_>>()?;
        self.run(|session| async move { unfinished_uploads::abort_all(&session, keys).await })
    }
}

struct Object {
    folder: CloudFolder,
    key: Path,
    bytes: u64,
    name: String,
}

impl File for Object {
    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        if range.end > self.bytes {
            let cause = format!("it ends at byte {}, before byte {}", self.bytes, range.end);
            return Err(Error::data(cause).at(&self.name));
        }
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let extent = Extent::range(range, self.bytes);
        match self.folder.download(self.key.clone(), extent) {
            Ok(content) => Ok(buffer::share(content)),
            Err(error) => Err(error.at(&self.name)),
        }
    }
}
