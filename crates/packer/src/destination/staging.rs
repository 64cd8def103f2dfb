//! Files on their way into a dataset, and the receipts by which a later run keeps them.
//!
//! Where rename is cheap and sure, a file is written inside `.work`, and gets its name at the commit.
//! Elsewhere its name is reserved first, and it is written there once.

use std::cell::LazyCell;

use serde::Serialize;
use serde::de::DeserializeOwned;
use shardpack_format::content_hash;
use shardpack_runtime::{Error, ErrorExt, ErrorKind, Result, parallel_map};
use shardpack_storage::{Sink, StoreExt};

use super::numbers::Decided;
use super::output::{Output, Written, has_content};
use super::reserve::NewFile;
use super::run::{Role, Run};
use super::work::{inside, is_inside_work, staged_path};

/// A file that may be written now.
#[derive(Debug, Clone)]
pub(crate) struct Target {
    wish: NewFile,
    way: Way,
}

#[derive(Debug, Clone)]
enum Way {
    Staged,
    Reserved(String),
    /// The dataset has the file, and it is lost or damaged. The caller must make sure of the right bytes.
    Restored,
}

impl Run {
    /// Makes it possible to write these files.
    pub(crate) fn prepare(&self, wishes: Vec<NewFile>) -> Result<Vec<Target>> {
        let decided = LazyCell::new(|| self.began.manifest().map(Decided::by));
        let known_way = |wish: &NewFile| {
            if self.store().renames() {
                Some(Way::Staged)
            } else if wish.is_fixed && decided.as_ref().is_some_and(|it| it.lists(&wish.path)) {
                Some(Way::Restored)
            } else {
                self.planned
                    .get(&wish.path, &wish.digest)
                    .cloned()
                    .map(Way::Reserved)
            }
        };
        let ways: Vec<Option<Way>> = wishes.iter().map(known_way).collect();
        let unknown = wishes.iter().zip(&ways).filter(|(_, way)| way.is_none());
        let unknown: Vec<NewFile> = unknown.map(|(wish, _)| wish.clone()).collect();
        let mut reserved = self.reserve(&unknown)?.into_iter().map(Way::Reserved);
        let ways = ways
            .into_iter()
            .filter_map(|way| way.or_else(|| reserved.next()));
        Ok(wishes
            .into_iter()
            .zip(ways)
            .map(|(wish, way)| Target { wish, way })
            .collect())
    }

    pub(crate) fn prepare_one(&self, wish: NewFile) -> Result<Target> {
        Ok(self.prepare(vec![wish])?.remove(0))
    }

    /// Begins a file that can be written only once. On an object store it fails late if the name is taken.
    pub(crate) fn create(&self, target: &Target) -> Result<Output> {
        let store = self.store();
        let location = match (&target.way, &self.role) {
            (Way::Reserved(path), _) => path.clone(),
            (Way::Restored, _) => target.wish.path.clone(),
            (Way::Staged, Role::Job(_)) => staged_path(store),
            (Way::Staged, Role::Writer { split }) => inside(&format!(
                "writing.{split}.{}.{}",
                store.unique_name(),
                target.wish.path
            )),
        };
        if is_inside_work(&location) {
            self.memory().staged.insert(location.clone(), None);
        } else {
            self.remember(std::slice::from_ref(&location));
        }
        let sink = self.open_sink(&location, &target.way)?;
        Ok(Output::new(store, sink, &location, &target.wish.path))
    }

    fn open_sink(&self, location: &str, way: &Way) -> Result<Box<dyn Sink>> {
        let store = self.store();
        if matches!(way, Way::Restored) {
            return store.overwrite(location);
        }
        match store.create(location) {
            // A blob mount has one writer, so this is what a dead run of the same job has left.
            Err(error)
                if error.kind() == ErrorKind::AlreadyExists && matches!(way, Way::Reserved(_)) =>
            {
                self.check_held()?;
                store.overwrite(location)
            }
            created => created,
        }
    }

    /// Writes a file with the bytes that `fill` gives, which it may have to do twice.
    pub(crate) fn write<T>(
        &self,
        target: &Target,
        fill: impl Fn(&mut Output) -> Result<T>,
    ) -> Result<(Written, T)> {
        self.remove_receipts(target)?;
        let mut target = target.clone();
        loop {
            let mut output = self.create(&target)?;
            output.survives_clash = true;
            let notes = fill(&mut output)?;
            self.check_held()?;
            let (file, clash) = output.end()?;
            let Some(clash) = clash else {
                return Ok((file, notes));
            };
            // Another run of this job was there first, and may yet commit its file. So that stays.
            if has_content(self.store(), &file.location, file.bytes, &file.blake3)? {
                return Ok((file, notes));
            } else if target.wish.is_fixed {
                return Err(clash
                    .with_kind(ErrorKind::Usage)
                    .remedy("move that file away"));
            }
            target =
                self.prepare_one(NewFile::new(&target.wish.path, self.store().unique_name()))?;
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
                path: target.wish.path.clone(),
                ..file
            };
            if is_usable(&notes)
                && let Some(found) = self.find(file, target.wish.is_fixed)?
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
        let moved_to = self
            .inherited
            .get(&file.path, &file.blake3)
            .filter(|_| self.store().renames());
        let moved_to = moved_to.filter(|&path| !is_fixed || *path == file.path);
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
        let checked = parallel_map(files, store.concurrency(), |file| {
            let moved_to = self.memory().staged.get(&file.location).cloned().flatten();
            for location in [&file.location].into_iter().chain(&moved_to) {
                if store.size(location)? == Some(file.bytes) {
                    return Ok(());
                }
            }
            let error = Error::usage("something else removed it before the writer could commit");
            Err(error
                .at(store.describe(&file.path))
                .remedy("write the split again"))
        });
        checked.map(drop)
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

    /// On a blob mount an old receipt would vouch for the file that is about to take its own one's place.
    fn remove_receipts(&self, target: &Target) -> Result<()> {
        let work = &self.began.work;
        let receipts = work.starting_with(&receipt_prefix(target));
        receipts.iter().try_for_each(|name| work.remove(name))?;
        if receipts.is_empty() {
            Ok(())
        } else {
            work.sync()
        }
    }
}

fn receipt_prefix(Target { wish, .. }: &Target) -> String {
    format!(
        "{:032x}.",
        content_hash(format!("{} {}", wish.path, wish.digest).as_bytes())
    )
}
