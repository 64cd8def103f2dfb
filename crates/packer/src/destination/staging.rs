//! Files on their way into a dataset, and the receipts by which a later run keeps them.
//!
//! Where rename is cheap and sure, a file is written inside `.work`, and gets its name at the
//! commit. Elsewhere its name is reserved first, and it is written there once.

use std::cell::LazyCell;

use serde::Serialize;
use serde::de::DeserializeOwned;
use shardpack_format::content_hash;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result, parallel_map};
use shardpack_storage::{Sink, StoreExt, is_upload_conflict};

use super::numbers::Decided;
use super::output::{Output, Written, has_content};
use super::reserve::NewFile;
use super::run::{Role, Run};
use super::work::{inside, is_inside_work, staged_path};

/// How often a file is uploaded before a store that gives up each upload is given up in turn.
const MAX_UPLOADS: usize = 3;

/// A file that may be written now.
#[derive(Debug, Clone)]
pub(crate) struct Target {
    file: NewFile,
    placement: Placement,
}

#[derive(Debug, Clone)]
enum Placement {
    /// It is written inside the work folder, and renamed at the commit.
    Staged,
    /// It is written under this name.
    Reserved(String),
    /// The dataset has the file, and it is lost or damaged. The caller must make sure of the right
    /// bytes.
    Restored,
}

impl Run {
    /// Makes it possible to write these files.
    pub(crate) fn prepare(&self, files: Vec<NewFile>) -> Result<Vec<Target>> {
        let decided = LazyCell::new(|| self.began.manifest().map(Decided::by));
        let is_listed = |path: &str| decided.as_ref().is_some_and(|names| names.lists(path));
        let mut placements = Vec::with_capacity(files.len());
        let mut unplaced = Vec::new();
        for file in &files {
            let placement = if self.store().renames() {
                Some(Placement::Staged)
            } else if file.is_fixed && is_listed(&file.path) {
                Some(Placement::Restored)
            } else if let Some(path) = self.planned.get(&file.path, &file.digest) {
                Some(Placement::Reserved(path.clone()))
            } else {
                unplaced.push(file.clone());
                None
            };
            placements.push(placement);
        }
        let mut reserved = self
            .reserve(&unplaced)?
            .into_iter()
            .map(Placement::Reserved);
        let mut targets = Vec::with_capacity(files.len());
        for (file, placement) in files.into_iter().zip(placements) {
            let placement = placement.or_else(|| reserved.next());
            let placement = placement.expect("each file that lacked a name has got one");
            targets.push(Target { file, placement });
        }
        Ok(targets)
    }

    pub(crate) fn prepare_one(&self, file: NewFile) -> Result<Target> {
        Ok(self.prepare(vec![file])?.remove(0))
    }

    /// Begins a file that can be written only once. On an object store it fails late if the name is
    /// taken.
    pub(crate) fn create(&self, target: &Target) -> Result<Output> {
        let store = self.store();
        let path = &target.file.path;
        let location = match (&target.placement, &self.role) {
            (Placement::Reserved(reserved), _) => reserved.clone(),
            (Placement::Restored, _) => path.clone(),
            (Placement::Staged, Role::Job(_)) => staged_path(store),
            (Placement::Staged, Role::Writer { split }) => {
                inside(&format!("writing.{split}.{}.{path}", store.unique_name()))
            }
        };
        if is_inside_work(&location) {
            self.journal().staged.insert(location.clone(), None);
        } else {
            self.remember(std::slice::from_ref(&location));
        }
        let sink = self.open_sink(&location, &target.placement)?;
        Ok(Output::new(store, sink, &location, path))
    }

    fn open_sink(&self, location: &str, placement: &Placement) -> Result<Box<dyn Sink>> {
        let store = self.store();
        if matches!(placement, Placement::Restored) {
            return store.overwrite(location);
        }
        let is_reserved = matches!(placement, Placement::Reserved(_));
        match store.create(location) {
            // A blob mount has one writer, so this is what a dead run of the same job has left.
            Err(error) if error.kind() == ErrorKind::AlreadyExists && is_reserved => {
                self.check_held()?;
                store.overwrite(location)
            }
            created => created,
        }
    }

    /// Writes a file with the bytes that `fill` gives, which it may have to do more than once.
    pub(crate) fn write<T>(
        &self,
        target: &Target,
        fill: &dyn Fn(&mut Output) -> Result<T>,
    ) -> Result<(Written, T)> {
        self.remove_receipts(target)?;
        let mut target = target.clone();
        let mut uploads = 1;
        loop {
            let mut output = self.create(&target)?;
            output.survives_clash = true;
            let notes = fill(&mut output)?;
            self.check_held()?;
            let (file, clash) = match output.end() {
                Err(error) if is_upload_conflict(&error) && uploads < MAX_UPLOADS => {
                    uploads += 1;
                    continue;
                }
                ended => ended?,
            };
            let Some(clash) = clash else {
                return Ok((file, notes));
            };
            // Another run of this job was there first, and may yet commit its file. So that stays.
            if has_content(self.store(), &file.location, file.bytes, &file.blake3)? {
                return Ok((file, notes));
            }
            if target.file.is_fixed {
                let error = clash.with_kind(ErrorKind::Usage);
                return Err(error.remedy("move that file away"));
            }
            let unshared_digest = self.store().unique_name();
            target = self.prepare_one(NewFile::new(&target.file.path, unshared_digest))?;
        }
    }

    /// A file that an earlier run finished for the same digest, with what that run noted of it.
    pub(crate) fn receipt<T: DeserializeOwned>(
        &self,
        target: &Target,
        is_usable: impl Fn(&T) -> bool,
    ) -> Result<Option<(Written, T)>> {
        for name in self.began.work.starting_with(&receipt_prefix(target)) {
            let Some((file, notes)) = self.began.work.read::<(Written, T)>(name)? else {
                continue;
            };
            let file = Written {
                path: target.file.path.clone(),
                ..file
            };
            if is_usable(&notes)
                && let Some(found) = self.find(file, target.file.is_fixed)?
            {
                return Ok(Some((found, notes)));
            }
        }
        Ok(None)
    }

    /// Where a finished file is now, if it can still go into the dataset.
    fn find(&self, file: Written, is_fixed: bool) -> Result<Option<Written>> {
        if file.is_discarded() {
            return Ok(Some(file));
        }
        let is_open = is_inside_work(&file.location) || self.inherited.contains(&file.location);
        let written_at = is_open.then_some(&file.location);
        // Its run may have died in the middle of its commit.
        let mut moved_to = None;
        if self.store().renames() {
            let reserved = self.inherited.get(&file.path, &file.blake3);
            moved_to = reserved.filter(|&path| !is_fixed || *path == file.path);
        }
        for location in written_at.into_iter().chain(moved_to) {
            if self.store().size(location)? == Some(file.bytes) {
                return Ok(Some(Written {
                    location: location.clone(),
                    ..file
                }));
            }
        }
        Ok(None)
    }

    /// Fails if someone has removed a finished file, as when clearing the folder by hand.
    pub(crate) fn check_present(&self, files: &[&Written]) -> Result<()> {
        let store = self.store();
        parallel_map(files, store.concurrency(), |file| {
            let moved_to = self.name_of_staged(&file.location);
            for location in [&file.location].into_iter().chain(&moved_to) {
                if store.size(location)? == Some(file.bytes) {
                    return Ok(());
                }
            }
            let cause = "something else removed it before the writer could commit";
            let error = Error::usage(cause).at(store.describe(&file.path));
            Err(error.remedy("write the split again"))
        })?;
        Ok(())
    }

    /// Losing a receipt only costs writing its file again, so it is not worth a sync.
    pub(crate) fn put_receipt(
        &self,
        target: &Target,
        file: &Written,
        notes: &impl Serialize,
    ) -> Result<()> {
        let name = format!("{}{}.receipt", receipt_prefix(target), self.id);
        self.began.work.put(&name, &(file, notes), false)
    }

    /// On a blob mount an old receipt would vouch for the file that is about to take its own one's
    /// place.
    fn remove_receipts(&self, target: &Target) -> Result<()> {
        let work = &self.began.work;
        let receipts = work.starting_with(&receipt_prefix(target));
        if receipts.is_empty() {
            return Ok(());
        }
        for name in receipts {
            work.remove(name)?;
        }
        work.sync()
    }
}

fn receipt_prefix(target: &Target) -> String {
    let identity = format!("{} {}", target.file.path, target.file.digest);
    format!("{:032x}.", content_hash(identity.as_bytes()))
}
