//! An archive that has been listed, as the back end of a store.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use shardpack_runtime::{Progress, Result};
use shardpack_storage::{Backend, Entry, EntryKind, File, Filter};

use super::members::{Member, Members};
use super::stored::Stored;
use crate::paths::{folders, split_first, with_slash};

pub(super) struct Archive {
    pub(super) file: Arc<dyn File>,
    pub(super) bytes: u64,
    pub(super) is_remote: bool,
    pub(super) members: Members,
}

impl Archive {
    fn stored(&self, path: &[u8]) -> Result<&Stored> {
        match self.members.by_path.get(path) {
            Some(Member::File(stored)) => Ok(stored),
            _ => Err(io::Error::from(io::ErrorKind::NotFound).into()),
        }
    }
}

impl Backend for Archive {
    fn is_remote(&self) -> bool {
        self.is_remote
    }

    fn names(&self, folder: &[u8]) -> Result<Vec<Vec<u8>>> {
        let prefix = if folder.is_empty() {
            Vec::new()
        } else {
            with_slash(folder)
        };
        let mut names = BTreeSet::new();
        for path in self.members.by_path.keys() {
            if let Some(below) = path.strip_prefix(&*prefix) {
                names.insert(split_first(below).map_or(below, |(name, _)| name));
            }
        }
        Ok(names.into_iter().map(Vec::from).collect())
    }

    fn walk(&self, _: usize, wanted: Filter<'_>, _: &dyn Progress) -> Result<Vec<Entry>> {
        let kind_of_folder = |folder| {
            if wanted(folder) {
                EntryKind::Folder
            } else {
                EntryKind::Excluded
            }
        };
        let mut entries = BTreeMap::new();
        'members: for (path, member) in &self.members.by_path {
            // An archive need not list the folders that its files lie in.
            for (_, end) in folders(path) {
                let folder = &path[..end - 1];
                let kind = entries
                    .entry(folder)
                    .or_insert_with(|| kind_of_folder(folder));
                if *kind == EntryKind::Excluded {
                    continue 'members;
                }
            }
            let kind = match member {
                _ if !wanted(path) => EntryKind::Excluded,
                &Member::File(Stored { bytes, stamp, .. }) => EntryKind::File { bytes, stamp },
                Member::Unreadable(reason) => EntryKind::Unreadable(reason.clone()),
                Member::Folder | Member::Link(_) => EntryKind::Folder,
            };
            entries.insert(path.as_slice(), kind);
        }
        let to_entry = |(path, kind): (&[u8], EntryKind)| Entry {
            path: path.to_vec(),
            kind,
        };
        Ok(entries.into_iter().map(to_entry).collect())
    }

    fn size(&self, path: &[u8]) -> Result<u64> {
        Ok(self.stored(path)?.bytes)
    }

    fn open(&self, path: &[u8], _: u64, _: String) -> Result<Box<dyn File>> {
        Ok(Box::new(OpenMember {
            file: Arc::clone(&self.file),
            stored: self.stored(path)?.clone(),
        }))
    }

    fn read_into(&self, path: &[u8], _: u64, out: &mut Vec<u8>) -> Result<()> {
        let stored = self.stored(path)?;
        stored.read_into(&*self.file, stored.bytes, out)
    }
}

struct OpenMember {
    file: Arc<dyn File>,
    stored: Stored,
}

impl File for OpenMember {
    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let end = range.end.min(self.stored.bytes);
        let mut content = Vec::new();
        self.stored.read_into(&*self.file, end, &mut content)?;
        let wanted = content.get(range.start as usize..).unwrap_or_default();
        Ok(wanted.to_vec().into())
    }
}
