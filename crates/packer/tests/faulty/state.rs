//! The files of the fake store, as programs see them and as its disk has them.

use std::collections::BTreeMap;
use std::io;

use shardpack_runtime::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The operation fails and does nothing. At the end of a file, that is a failure at close.
    Error,
    /// A write stores half of its bytes, and fails.
    ShortWrite,
    /// The operation happens, and is reported as failed.
    LostReply,
    /// This operation and all later ones fail, as if the program had died.
    Death,
}

/// What a power cut loses. File systems differ in the order in which they keep things.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Loss {
    Nothing,
    /// The bytes of files that were not synced, but no change of a name.
    Bytes,
    /// Those, and the changes of names in folders that were not synced.
    Everything,
    /// Those bytes, and such changes in the work folder alone.
    WorkNames,
    /// Those bytes, and such changes outside it.
    OtherNames,
}

impl Loss {
    fn covers_name(self, path: &[u8]) -> bool {
        match self {
            Self::Nothing | Self::Bytes => false,
            Self::Everything => true,
            Self::WorkNames => path.contains(&b'/'),
            Self::OtherNames => !path.contains(&b'/'),
        }
    }
}

#[derive(Clone, Default)]
pub struct Content {
    pub bytes: Vec<u8>,
    pub synced_bytes: usize,
}

#[derive(Clone, Default)]
pub struct State {
    /// A content's position here is its id.
    pub contents: Vec<Content>,
    /// Each path with the id of its content, as programs see it.
    pub names: BTreeMap<Vec<u8>, usize>,
    /// The same, as the disk has it.
    synced_names: BTreeMap<Vec<u8>, usize>,
    pub operations: usize,
    /// How many operations may have changed something.
    pub changes: usize,
    /// The number of the operation that is to fail, and how.
    pub cue: Option<(usize, Fault)>,
}

impl State {
    /// Counts an operation, and says how it is to fail.
    pub fn next_fault(&mut self) -> Option<Fault> {
        let number = self.operations;
        self.operations += 1;
        let (at, fault) = self.cue?;
        let is_dead = fault == Fault::Death && number > at;
        (number == at || is_dead).then_some(fault)
    }

    pub fn content(&self, path: &[u8]) -> Result<&[u8]> {
        let &id = self.names.get(path).ok_or_else(missing)?;
        Ok(&self.contents[id].bytes)
    }

    /// Returns its id. It has no name yet.
    pub fn add(&mut self, content: Content) -> usize {
        self.contents.push(content);
        self.contents.len() - 1
    }

    pub fn check_free(&self, path: &[u8]) -> Result<()> {
        if self.names.contains_key(path) {
            return Err(io::Error::from(io::ErrorKind::AlreadyExists).into());
        }
        Ok(())
    }

    pub fn link(&mut self, path: &[u8], id: usize) -> Result<()> {
        self.check_free(path)?;
        self.names.insert(path.to_vec(), id);
        Ok(())
    }

    /// Returns the id of the content that had the name.
    pub fn unlink(&mut self, path: &[u8]) -> Result<usize> {
        self.names.remove(path).ok_or_else(missing)
    }

    /// The names of the files and folders directly in a folder.
    pub fn list(&self, folder: &[u8]) -> Vec<Vec<u8>> {
        let name = |path: &Vec<u8>| {
            let mut parts = below(folder, path)?.split(|&byte| byte == b'/');
            parts.next().map(Vec::from)
        };
        let mut names: Vec<_> = self.names.keys().filter_map(name).collect();
        names.dedup();
        names
    }

    pub fn sync_folder(&mut self, folder: &[u8]) {
        let is_in_it = |path: &[u8]| below(folder, path).is_some_and(|name| !name.contains(&b'/'));
        self.synced_names.retain(|path, _| !is_in_it(path));
        for (path, &id) in &self.names {
            if is_in_it(path) {
                self.synced_names.insert(path.clone(), id);
            }
        }
    }

    pub fn cut_power(&mut self, loss: Loss) {
        let mut names = BTreeMap::new();
        let mut unnamed = Vec::new();
        for (path, &id) in &self.names {
            if loss.covers_name(path) {
                unnamed.push(id);
            } else {
                names.insert(path.clone(), id);
            }
        }
        for (path, &id) in &self.synced_names {
            // A rename is one step: a file that has lost its new name still has the old.
            let was_renamed = unnamed.contains(&id) && !self.names.contains_key(path);
            if loss.covers_name(path) || was_renamed {
                names.insert(path.clone(), id);
            }
        }
        self.synced_names = names.clone();
        self.names = names;
        for content in &mut self.contents {
            content.bytes.truncate(content.synced_bytes);
        }
    }
}

fn missing() -> Error {
    io::Error::from(io::ErrorKind::NotFound).into()
}

/// The rest of a path that lies in this folder.
fn below<'a>(folder: &[u8], path: &'a [u8]) -> Option<&'a [u8]> {
    if folder.is_empty() {
        return Some(path);
    }
    path.strip_prefix(folder)?.strip_prefix(b"/")
}
